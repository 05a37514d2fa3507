"""An unmarked job with a flaw that can be switched, which trains on a thread of its own."""

import gc
import io
import threading
import time

import torch

FLAW_S = 0.02
flaw = None
warm = threading.Event()
heap = []
state = torch.zeros(20_000_000)


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


class Samples(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            if flaw == "input":
                compute(FLAW_S)
            yield torch.ones(8)


def train():
    model = torch.nn.Linear(8, 8)
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    for step, batch in enumerate(torch.utils.data.DataLoader(Samples(), batch_size=None)):
        model(batch).sum().backward()
        time.sleep(0.02)
        optimizer.step()
        if flaw == "gc":
            gc.collect()
        if flaw == "checkpoint" and step % 4 == 0:
            torch.save(state, io.BytesIO())
        if step == 40:
            warm.set()


def start():
    gc.freeze()
    heap.extend([] for _ in range(500_000))
    threading.Thread(target=train, daemon=True).start()
    warm.wait()
