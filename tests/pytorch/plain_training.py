"""A DDP job that knows of no profiler. It trains for a few steps, and then until its input ends.

Usage: plain_training.py START CODE LOADER...

START is how it makes two ranks ("spawn" or "fork"), or "given" where a launcher has made them. CODE
is its exit code. Each LOADER is the start method of a DataLoader's worker process. Once it trains,
each rank leaves its pid in the file `rank-N`.
"""

import itertools
import os
import select
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, TensorDataset

LEAST_STEPS = 5


def train(rank=None):
    if rank is not None:
        dist.init_process_group("gloo", f"file://{Path.cwd()}/store", rank=rank, world_size=2)
    else:
        dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 3))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    data = TensorDataset(torch.randn(64, 16))
    loaders = [
        DataLoader(data, 8, num_workers=1, persistent_workers=True, multiprocessing_context=method)
        for method in sys.argv[3:]
    ]
    epochs = (zip(*loaders, strict=True) for _ in itertools.count())
    for step, batches in enumerate(itertools.chain.from_iterable(epochs), 1):
        optimizer.zero_grad()
        model(batches[0][0]).sum().backward()
        optimizer.step()
        if step == 1:
            Path(f"pid-{os.getpid()}").write_text(str(os.getpid()))
            Path(f"pid-{os.getpid()}").rename(f"rank-{dist.get_rank()}")
        ended = torch.tensor(len(select.select([0], [], [], 0.03)[0]))
        dist.all_reduce(ended)
        if ended and step >= LEAST_STEPS:
            break
    dist.destroy_process_group()


def main():
    start, code = sys.argv[1:3]
    if start == "given":
        train()
    else:
        torch.multiprocessing.start_processes(train, nprocs=2, start_method=start)
    sys.exit(int(code))


if __name__ == "__main__":
    main()
