"""A job whose steps wait in the way that its argument says. It prints its port."""

import asyncio
import ctypes
import functools
import multiprocessing
import sys
import threading
import time

# These stand for PyTorch's files, which not every interpreter under test has.
LOADER = "/site-packages/torch/utils/data/dataloader.py"
FETCHER = "/site-packages/torch/utils/data/_utils/fetch.py"
PR_SET_NAME = 15


def library_function(path, name):
    """A function in that file which calls its argument."""
    scope = {}
    exec(compile(f"def {name}(inner): return inner()", path, "exec"), scope)
    return scope[name]


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def push_metrics():
    post = library_function("/site-packages/client/http.py", "post")
    post(functools.partial(time.sleep, 0.02))  # the blocked line


def serialize():
    while True:
        sum(range(10_000))  # the holding line


def tokenize():
    time.sleep(0.03)  # the loading line


def load(requests):
    ctypes.CDLL(None).prctl(PR_SET_NAME, b"pt_data_worker")
    fetch = library_function(FETCHER, "fetch")
    while requests.poll(10):
        requests.recv()
        fetch(tokenize)
        requests.send(None)


def parse():
    compute(0.001)


def render():
    compute(0.005)


def serve_request():
    parse()
    render()


def write_log():
    time.sleep(0.01)  # the other blocked line


def waiter(mode):
    if mode == "blocked":
        return push_metrics
    if mode == "twice":
        return lambda: [push_metrics(), write_log()]
    if mode == "lock":
        return lambda: threading.Event().wait(0.02)
    if mode == "async":
        return lambda: asyncio.run(asyncio.sleep(0.02))
    if mode == "gil":
        threading.Thread(target=serialize, daemon=True).start()
        return lambda: [time.sleep(0.0005) for _ in range(4)]
    if mode == "threads":
        return lambda: [(t := threading.Thread(target=serve_request)).start() or t.join()]
    context = multiprocessing.get_context(mode)
    requests, theirs = context.Pipe()
    context.Process(target=load, args=(theirs,), daemon=True).start()
    get_data = library_function(LOADER, "_try_get_data")

    def next_batch():
        import profctl

        with profctl.span("load_batch"):
            requests.send(None)
            get_data(requests.recv)

    return next_batch


def train(wait):
    import profctl

    while True:
        with profctl.step():
            compute(0.001)
            wait()


def main():
    import profctl

    wait = waiter(sys.argv[1])
    wait()
    server = profctl.serve("127.0.0.1:0")
    threading.Thread(target=train, args=(wait,), daemon=True).start()
    print(server.port, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
