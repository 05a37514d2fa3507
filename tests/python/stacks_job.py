"""The job of test_stacks.py. It serves, and starts each activity that is named on its input."""

import ctypes
import itertools
import os
import sys
import threading
import time

import profctl
from profctl import _library

FIRST, SECOND = threading.Lock(), threading.Lock()


def start(work, *args):
    thread = threading.Thread(target=work, args=args, daemon=True)
    thread.start()
    return thread.native_id


def load_batch():
    pipe, _ = os.pipe()
    os.read(pipe, 1)  # in load_batch


def train_step():
    load_batch()  # in train_step


def take_both(one, other, both_hold):
    with one:
        both_hold.wait()
        other.acquire()  # in take_both


def recurse(depth):
    return recurse(depth - 1) if depth else load_batch()


def own_thread():
    _library.name_thread("profctl-follow")
    train_step()


def blocks():
    both_hold = threading.Barrier(2)
    sys.setrecursionlimit(5000)
    threading.stack_size(64 << 20)
    return [
        start(train_step),
        start(take_both, FIRST, SECOND, both_hold),
        start(take_both, SECOND, FIRST, both_hold),
        start(recurse, 3000),
        start(own_thread),
    ]


def spin_in_python():
    count = 0
    while True:
        count += 1  # in spin_in_python


def spin_in_c():
    sum(itertools.repeat(0))  # in spin_in_c


def sleep_with_gil():
    ctypes.PyDLL(None).sleep(3600)  # in sleep_with_gil


def churn():
    while True:
        source = "def brief(n): return brief(n - 1) if n else sum(range(999))\nbrief(30)"
        thread = threading.Thread(target=exec, args=(source, {}), daemon=True)
        thread.start()
        thread.join()


def churns():
    return [start(train_step), start(churn), start(churn)]


def naps():
    """Through ctypes, because Python's own calls try again after EINTR."""
    library = ctypes.CDLL(None)
    while True:
        end = time.perf_counter() + 0.003
        while time.perf_counter() < end:
            pass
        if library.usleep(20) != 0 or library.poll(None, 0, 1) != 0:
            os._exit(9)


def main():
    print(profctl.serve().port, flush=True)
    for line in sys.stdin:
        name = line.strip()
        print(
            int(profctl.is_recording()) if name == "is_recording" else globals()[name](), flush=True
        )


if __name__ == "__main__":
    main()
