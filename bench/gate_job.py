"""One of two ranks that compute, then exchange a byte. It prints its port, and trains for ever.

gate_job.py SOCKET ROUNDS
"""

import hashlib
import socket
import sys

import profctl


def main() -> None:
    other = socket.socket(fileno=int(sys.argv[1]))
    rounds = int(sys.argv[2])
    print(profctl.serve().port, flush=True)
    while True:
        with profctl.step():
            with profctl.span("forward"):
                hashlib.pbkdf2_hmac("sha256", b"weights", b"batch", rounds)
            with profctl.collective("all_reduce"):
                other.sendall(b"x")
                if not other.recv(1):
                    return


if __name__ == "__main__":
    main()
