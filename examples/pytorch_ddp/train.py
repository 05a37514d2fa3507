"""A small DDP job that knows nothing of profctl.

profctl run -- torchrun --nproc-per-node 4 train.py --slow-rank 2
profctl capture --workers localhost --duration 5 --shapes --memory
"""

import argparse
import itertools
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

FEATURES, CLASSES = 64, 10


def make_data() -> TensorDataset:
    """Points whose class is a linear function of them, so that there is something to learn."""
    generator = torch.Generator().manual_seed(0)
    points = torch.randn(8192, FEATURES, generator=generator)
    rule = torch.randn(FEATURES, CLASSES, generator=generator)
    return TensorDataset(points, (points @ rule).argmax(dim=1))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--steps", type=int, default=100_000, help="how many to train for")
    parser.add_argument("--slow-rank", type=int, help="this rank sleeps 20 ms in each step")
    args = parser.parse_args()

    dist.init_process_group("gloo")
    rank = dist.get_rank()
    torch.manual_seed(0)
    model = DistributedDataParallel(
        nn.Sequential(
            nn.Linear(FEATURES, 256),
            nn.ReLU(),
            nn.Linear(256, 256),
            nn.ReLU(),
            nn.Linear(256, CLASSES),
        )
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    data = make_data()
    loader = DataLoader(
        data, 64, sampler=DistributedSampler(data), num_workers=1, persistent_workers=True
    )

    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    for step, (points, classes) in zip(range(args.steps), batches, strict=False):
        with torch.profiler.record_function("augment"):
            noisy = points + 0.01 * torch.randn_like(points)
            if rank == args.slow_rank:
                time.sleep(0.02)
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(noisy), classes)
        loss.backward()
        optimizer.step()
        if rank == 0 and step % 200 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
