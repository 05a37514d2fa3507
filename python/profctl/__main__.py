"""`python -m profctl` is the `profctl` command."""

from profctl._command import main

if __name__ == "__main__":
    main()
