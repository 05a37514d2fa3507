"""An unmarked job with a flaw that can be switched, which trains on a thread of its own."""

import gc
import io
import multiprocessing
import threading
import time

import torch

FLAW_S = 0.02
flaw = None
warm = threading.Event()
heap = []
is_stuck = multiprocessing.RawValue("b")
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


def tokenize():
    time.sleep(2 * FLAW_S)
    while is_stuck.value:
        time.sleep(0.01)
    return 0


class Documents(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            yield tokenize()


def evaluate(model):
    model.eval()
    with torch.no_grad():
        model(torch.ones(8), cost_s=10 * FLAW_S)
    model.train()


class Model(torch.nn.Linear):
    def forward(self, batch, cost_s=0):
        compute(cost_s)
        return super().forward(batch)


def train():
    model = Model(8, 8)
    teacher = Model(8, 8).eval()
    documents = iter(torch.utils.data.DataLoader(Documents(), num_workers=1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    for step, batch in enumerate(torch.utils.data.DataLoader(Samples(), batch_size=None)):
        model(batch).sum().backward()
        compute(0.02)
        with torch.no_grad():
            teacher(batch)
        optimizer.step()
        if flaw == "workers":
            next(documents)
        if flaw == "evaluation" and step % 12 == 0:
            evaluate(model)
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
