# The linters and formatters of `./dev lint`.
channels: [conda-forge, nodefaults]
dependencies:
  - clang-tools=22.1.0
  - clang-format=22.1.0
  - clang-22=22.1 # Has the compiler's own headers, which clang-tidy needs.
  - buildifier=8.5.1
  - buf=1.66.0
  - ruff=0.16.9
  - mypy=2.3.0
  - shellcheck=0.11.0
  - biome=2.4.10
