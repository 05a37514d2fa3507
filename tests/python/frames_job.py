"""The job of test_frames.py. It serves, and runs each load that is named on its input."""

import asyncio
import atexit
import contextlib
import ctypes
import functools
import hashlib
import itertools
import json
import os
import sys
import threading
import time
import traceback

from profctl import _stacks


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(5000):
            pass


class Model:
    def seventy(self):
        spin(0.42)


def twenty():
    spin(0.12)


def ten():
    spin(0.06)


def split():
    Model().seventy()
    twenty()
    ten()


def naps():
    time.sleep(0.004)


def bursts():
    """The CPU time is all in `spin`, though most of the wall time is in `naps`."""
    for _ in range(100):
        spin(0.002)
        naps()


def yields():
    while True:
        yield left_leaf()


def left_leaf():
    pass


def right_leaf():
    pass


def left(generator):
    next(generator)


def right():
    right_leaf()


def flickers():
    """The stack changes many times while it is being read."""
    generator = yields()
    end = time.thread_time() + 0.3
    while time.thread_time() < end:
        for _ in range(1000):
            left(generator)
            right()


def sleeps(until):
    until.wait()


def hashes():
    """In C, and without the GIL."""
    data = bytes(1 << 20)
    end = time.thread_time() + 0.1
    while time.thread_time() < end:
        hashlib.sha256(data)


def spins():
    spin(0.1)


def threads():
    done = threading.Event()
    sleeper = threading.Thread(target=sleeps, args=[done])
    busy = [threading.Thread(target=each) for each in (hashes, spins)]
    for thread in [sleeper, *busy]:
        thread.start()
    for thread in busy:
        thread.join()
    done.set()


def produces():
    yield spin(0.05)


def delegates():
    yield from produces()


async def awaited():
    await asyncio.sleep(0)
    spin(0.05)


async def awaits():
    await awaited()


def resumes():
    list(delegates())
    asyncio.run(awaits())


def recurses(depth):
    return recurses(depth - 1) if depth else spin(0.05)


def shallow():
    recurses(100)


def deep():
    recurses(900)


class Built:
    def __init__(self, work):
        work()


def größe_计算():  # noqa: N802, RUF100
    scope = {"spin": spin}
    exec(compile("def 𠮷():\n spin(0.05)", "/nowhere/é\n\udcff😀.py", "exec"), scope)
    scope["𠮷"]()


def churns():
    """Each function takes the addresses that the last one had, and is gone within a millisecond."""
    end = time.thread_time() + 0.3
    for n in itertools.takewhile(lambda _: time.thread_time() < end, itertools.count(10000)):
        source = f"def f{n}():\n for _ in range(9000): pass\ndef g{n}(): f{n}()\ng{n}()"
        scope = {}
        exec(compile(source, f"made{n}.py", "exec"), scope)
        scope.clear()


def forks():
    done = threading.Event()
    thread = threading.Thread(target=lambda: [write() for _ in iter(done.is_set, True)])
    thread.start()
    statuses = set()
    for _ in range(10):
        if (child := os.fork()) == 0:
            works = "forks" in write()
            _stacks.disable()
            os._exit(0 if works and not write() else 1)
        statuses.add(os.waitpid(child, 0)[1])
    done.set()
    thread.join()
    spin(0.05)
    return sorted(statuses)


def exits():
    def forever():
        while True:
            write()
            hashlib.sha256(bytes(1 << 16))

    class Late:
        def __del__(self, now=time.thread_time):
            end = now() + 0.05
            while now() < end:
                pass

    writer()
    for _ in range(3):
        threading.Thread(target=forever, daemon=True).start()
    sys.late = Late()
    spin(0.05)
    sys.exit(7)


@functools.cache
def writer():
    """Kept, as the operator callback keeps it: it is still called after `disable`."""
    signature = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_char_p, ctypes.c_size_t)
    return signature(_stacks.stack_writer())


def write(room=1 << 16):
    """ctypes lets go of the GIL for the call."""
    out = ctypes.create_string_buffer(room)
    size = writer()(out, room)
    return out[:size].decode()


def compares():
    """Pairs of what the stack writer and traceback say, from many kinds of place."""
    pairs = []

    def look(*_):
        written, frames = write(), traceback.extract_stack()
        lines = [f"{each.filename}:{each.lineno} {each.name}" for each in reversed(frames)]
        pairs.append((written.splitlines()[1:], lines))

    def generator():
        yield look()

    def delegating():
        yield from generator()

    async def coroutine():
        look()

    @contextlib.contextmanager
    def manager():
        try:
            yield
        finally:
            look()

    class Name(str):
        pass

    for _ in range(20):  # Until the interpreter has specialised the calls.
        Built(look)
        list(map(look, [1]))
        list(delegating())
        with manager():
            [look() for _ in range(1)]
    asyncio.run(coroutine())
    thread = threading.Thread(target=look)
    thread.start()
    thread.join()
    # Lines that jump far, and back. The tables differ, and take each other's addresses.
    for gap in [0, 1, 2, 3, 130, 300, 5000, 4, 5]:
        source = "def é计𠮷():" + "\n" * gap + "\n look(" + "\n" * gap + "look())\né计𠮷()"
        exec(compile(source, "/dossier/é€😀.py", "exec"), {"look": look})
    exec(compile("look()", "", "exec").replace(co_filename=Name("/sub/class.py")), {"look": look})
    return pairs


def cuts():
    return [write(room) for room in [1 << 16, *range(400)]]


def unknown_thread():
    """What the writer returns as the start of a thread: `out` is null, and must not be used."""
    libc = ctypes.CDLL(None)
    thread, result = ctypes.c_ulong(), ctypes.c_size_t(1)
    start = ctypes.c_void_p(_stacks.stack_writer())
    assert libc.pthread_create(ctypes.byref(thread), None, start, None) == 0
    libc.pthread_join(thread, ctypes.byref(result))
    return result.value


def enable():
    _stacks.enable()


def enable_on_thread():
    thread = threading.Thread(target=_stacks.enable)
    thread.start()
    thread.join()


def hide_extension():
    sys.modules["profctl._frames"] = None
    vars(sys.modules["profctl"]).pop("_frames", None)


def main():
    # Through the C interface, so that the test decides when frames are enabled.
    library = ctypes.CDLL(sys.argv[1])
    library.profctl_serve.restype = ctypes.c_void_p
    atexit.register(_stacks.disable)
    print(library.profctl_server_port(ctypes.c_void_p(library.profctl_serve(None))), flush=True)
    kinds = ctypes.c_uint32.in_dll(library, "profctl_recorded_kinds")
    for line in sys.stdin:
        name = line.strip()
        answer = int(kinds.value != 0) if name == "is_recording" else globals()[name]()
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
