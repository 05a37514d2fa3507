"""A DDP job that mostly sleeps, and trains on a thread of its own while faults are switched."""

import gc
import itertools
import threading
import time

import torch
import torch.distributed as dist
from torch.profiler import record_function

FAULT_S = 0.05
fault = None
warm = threading.Event()

# What the collector has to walk.
heap = []


# Work is measured in CPU time, so that it is the same on any machine.
def usual_path(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in itertools.repeat(None, 20_000):
            pass


def slow_path():
    end = time.thread_time() + FAULT_S
    while time.thread_time() < end:
        for _ in itertools.repeat(None, 20_000):
            pass


class Files(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            with record_function("read_file"):
                if fault == "sleep":
                    time.sleep(FAULT_S)
            yield torch.ones(8)


class Net(torch.nn.Linear):
    def forward(self, batch):
        with record_function("augment"):
            usual_path(0.016 if fault == "large_batch" else 0.001)
            if fault == "work":
                slow_path()
        if fault == "operator":
            square, end = torch.ones(384, 384), time.thread_time() + FAULT_S
            while time.thread_time() < end:
                torch.mm(square, square)
        with record_function("wait_for_device"):
            time.sleep(0.01)
        return super().forward(batch)


def train(model, optimizer):
    # OpenMP starts with the first product, and would then undo the pinning of this thread.
    torch.mm(torch.ones(384, 384), torch.ones(384, 384))
    for step, batch in enumerate(torch.utils.data.DataLoader(Files())):
        loss = model(batch).sum()
        if fault == "gc" and step % 2 == 0:
            gc.collect()
        loss.backward()
        optimizer.step()
        if step == 3:
            warm.set()


def start(store, rank, world_size):
    """Returns the training thread's id, once the slow first steps are over."""
    # A pause then depends on this heap alone, and not on what has been imported.
    gc.freeze()
    heap.extend([] for _ in range(1_000_000))
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=world_size)
    model = torch.nn.parallel.DistributedDataParallel(Net(8, 8))
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    thread = threading.Thread(target=train, args=(model, optimizer), daemon=True)
    thread.start()
    warm.wait()
    return thread.native_id
