"""A DDP job that trains on a thread of its own, and hangs in one way after another."""

import os
import threading
import time

import torch
import torch.distributed as dist
from torch.profiler import record_function

fault = None
warm = threading.Event()
reading, writing = os.pipe()
cache_lock = threading.Lock()
cache_lock.acquire()


def read_shard():
    os.read(reading, 1)


def lock_cache():
    cache_lock.acquire()


def spin_on_flag():
    while fault == "spin":
        pass


def plant(name):
    """Ends the fault before it, where that can be done."""
    global fault
    before, fault = fault, name
    if before == "read":
        os.write(writing, b"x")
    if before == "lock":
        cache_lock.release()


def train(model, optimizer, pairs):
    rank = dist.get_rank()
    for step in range(10**9):
        now = fault
        with record_function("load_batch"):
            {"read": read_shard, "lock": lock_cache, "spin": spin_on_flag}.get(now, int)()
            time.sleep(3 if now == "slow" else 0.005)
        model(torch.ones(8)).sum().backward()
        if now == "mismatch":
            dist.broadcast(torch.ones(1), src=0)
        if now == "cycle":
            dist.all_reduce(torch.ones(1), group=pairs[rank])
        if now == "receive":
            dist.recv(torch.ones(1), src=0)
        dist.all_reduce(torch.ones(1))
        optimizer.step()
        if step == 5:
            warm.set()


def train_and_stay(*args):
    """gloo raises when a peer's connection closes. A rank on another host would go on waiting."""
    try:
        train(*args)
    except RuntimeError:
        threading.Event().wait()


def start(store, rank, world):
    """Returns once the slow first steps are over."""
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=world)
    pairs = [dist.new_group([each, (each + 1) % world]) for each in range(world)]
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    threading.Thread(target=train_and_stay, args=(model, optimizer, pairs), daemon=True).start()
    warm.wait()
