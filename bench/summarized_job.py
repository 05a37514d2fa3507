"""Trains in steps of about 10 ms, with step summaries on and off by turns.

It runs in the PyTorch environment, and prints each pair of turns' median steps as JSON.
"""

import itertools
import json
import random
import statistics
import time
from pathlib import Path

import torch
import torch.distributed as dist

import profctl
from profctl import _library, _worker

PAIRS = 400
TURN = 9
STEP_NS = 10_000_000


def main() -> None:
    profctl.build_pytorch_callback()
    profctl.serve("127.0.0.1:0")
    dist.init_process_group("gloo", f"file://{Path.cwd()}/store", rank=0, world_size=1)
    layer = torch.nn.Linear(256, 256)
    model = torch.nn.parallel.DistributedDataParallel(layer)
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    samples = torch.utils.data.TensorDataset(torch.randn(4096, 256))
    loader = torch.utils.data.DataLoader(samples, batch_size=16)
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    square, products = torch.randn(384, 384), 0

    def step_ns() -> int:
        """Less the products, which fill the step and the caches, and whose noise is far larger."""
        start = time.perf_counter_ns()
        loss = model(*next(batches)).sum()
        paused = time.perf_counter_ns()
        for _ in range(products):
            square @ square
        start += time.perf_counter_ns() - paused
        loss.backward()
        optimizer.step()
        return time.perf_counter_ns() - start

    def turn_ns(on: bool) -> float:
        _library.keep_summaries(on)
        assert _worker._state.hooks is not None
        _worker._state.hooks._apply()
        step_ns()
        return statistics.median(step_ns() for _ in range(TURN))

    def whole_ns() -> float:
        start = time.perf_counter_ns()
        turn_ns(on=False)
        return (time.perf_counter_ns() - start) / (TURN + 1)

    while whole_ns() < STEP_NS or whole_ns() < STEP_NS:
        products += 1
    pairs = []
    for _ in range(PAIRS):
        turns = {on: turn_ns(on) for on in random.sample([True, False], 2)}
        pairs.append([turns[True], turns[False]])
    print(json.dumps(pairs))


if __name__ == "__main__":
    main()
