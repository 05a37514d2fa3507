"""A training job with one flaw at a time, which can be mended in the way that its advice says.

The order's ACTION is `flawed` or `mended`, its PLACE the kind of advice, its SECONDS the flaw's
size from 0 to 1, and its TURN the step from which it holds. Each flaw is a generator that takes a
step whenever it is resumed. Nothing here marks a span.
"""

import contextlib
import gc
import json
import multiprocessing
import os
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe

from bench.diagnosis.ranks.faults import Faults
from bench.diagnosis.ranks.parts import SAMPLES, Block

WIDTH, TOKENS, BATCH = 192, 96, 8
RECORD = {"step": 1, "losses": [index / 7 for index in range(200)]}
Steps = Generator[None]


def _model(blocks: int, width: int = WIDTH) -> nn.Module:
    return nn.Sequential(*(Block(width, lambda activation: activation) for _ in range(blocks)))


def _trainer(model: nn.Module, width: int = WIDTH) -> Callable[[], None]:
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    batch = torch.randn(BATCH, TOKENS, width)

    def train() -> None:
        optimizer.zero_grad()
        nn.functional.mse_loss(model(batch), batch).backward()
        optimizer.step()

    return train


def _between(size: float, least: float, most: float) -> float:
    return least + size * (most - least)


def tokenize(rounds: int) -> int:
    return sum(len(json.dumps(RECORD).split(",")) for _ in range(rounds))


class Documents(torch.utils.data.Dataset):
    def __init__(self, rounds: int) -> None:
        self._rounds = rounds

    def __len__(self) -> int:
        return SAMPLES

    def __getitem__(self, _index: int) -> int:
        return tokenize(self._rounds)


def slow_input(flawed: bool, size: float) -> Steps:
    train, documents = _trainer(_model(2)), Documents(round(_between(size, 24, 48)))
    for _ in torch.utils.data.DataLoader(documents, BATCH, num_workers=0 if flawed else 1):
        train()
        yield


def collections(flawed: bool, size: float) -> Steps:
    train = _trainer(_model(2))
    heap: list[list[None]] = [[] for _ in range(round(_between(size, 600_000, 1_500_000)))]
    if not flawed:
        gc.freeze()
    while heap:
        train()
        gc.collect()
        yield


def checkpoints(flawed: bool, size: float) -> Steps:
    train, state = _trainer(_model(2)), torch.randn(round(_between(size, 12e6, 24e6)))
    staged = torch.zeros_like(state).share_memory_()
    forks = multiprocessing.get_context("fork")
    trainer, saver = forks.Pipe()

    def save_on_request() -> None:
        trainer.close()
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                saver.send("ready")
                torch.save(staged, saver.recv())

    forks.Process(target=save_on_request, daemon=True).start()
    with trainer:
        while True:
            if flawed:
                torch.save(state, "checkpoint")
            else:
                trainer.recv()
                staged.copy_(state)
                trainer.send("checkpoint")
            for _ in range(4):
                train()
                yield


def serialize_metrics(stop: Callable[[], bool], busy_s: float) -> None:
    parent = os.getppid()
    while not stop() and os.getppid() == parent:
        end = time.thread_time() + busy_s
        while time.thread_time() < end:
            json.dumps(RECORD)
        time.sleep(0.01)


def gil(flawed: bool, size: float) -> Steps:
    train, forks = _trainer(_model(2)), multiprocessing.get_context("fork")
    stop = forks.Event()
    start = threading.Thread if flawed else forks.Process
    logger = start(target=serialize_metrics, args=(stop.is_set, _between(size, 0.01, 0.03)))
    logger.start()
    try:
        while True:
            train()
            yield
    finally:
        stop.set()
        logger.join()


def blocking_call(flawed: bool, size: float) -> Steps:
    train, (client, server) = _trainer(_model(2)), socket.socketpair()

    def serve() -> None:
        while server.recv(1):
            time.sleep(_between(size, 0.008, 0.02))
            server.send(b"k")

    def push_metrics() -> None:
        client.send(b"m")
        client.recv(1)

    threading.Thread(target=serve).start()
    with client, ThreadPoolExecutor(1) as pusher:
        while True:
            train()
            if flawed:
                push_metrics()
            else:
                pusher.submit(push_metrics)
            yield


def cpu_contention(flawed: bool, size: float) -> Steps:
    train, cores = _trainer(_model(2)), sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[:1])
    niceness = round(_between(size, 4, 0))
    words = f"setpriv --pdeathsig=KILL taskset -c {cores[0 if flawed else 1]} nice -n {niceness}"
    with subprocess.Popen([*words.split(), "sh", "-c", "while :; do :; done"]) as neighbour:
        try:
            while True:
                train()
                yield
        finally:
            neighbour.kill()
            os.sched_setaffinity(0, cores)


def exposed_communication(flawed: bool, size: float) -> Steps:
    if dist.get_rank() == 0:
        link = f"tbf rate {round(_between(size, 5000, 3500))}mbit burst 128k latency 1s"
        subprocess.run(f"tc qdisc replace dev lo root {link}".split(), check=True)
    width = WIDTH // 2
    model = nn.parallel.DistributedDataParallel(_model(12, width), bucket_cap_mb=100)
    if not flawed:
        model.register_comm_hook(None, fp16_compress_hook)
    train = _trainer(model, width)
    while True:
        train()
        yield


def pipeline_bubble(flawed: bool, size: float) -> Steps:
    model, stages = _model(2), dist.get_world_size()
    stage = PipelineStage(model, dist.get_rank(), stages, torch.device("cpu"))
    microbatches = round(_between(size, 2, 1)) if flawed else 4 * stages
    schedule = ScheduleGPipe(stage, microbatches, loss_fn=nn.functional.mse_loss)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    batch = torch.randn(2 * BATCH, TOKENS, WIDTH)
    while True:
        optimizer.zero_grad()
        schedule.step(*[batch] * stage.is_first, target=batch if stage.is_last else None)
        optimizer.step()
        yield


def _sound() -> Steps:
    model = _model(1)
    train = _trainer(nn.parallel.DistributedDataParallel(model))
    while True:
        train()
        yield


FLAWS = {
    "input": slow_input,
    "gc": collections,
    "checkpoint": checkpoints,
    "gil": gil,
    "blocking_call": blocking_call,
    "cpu_contention": cpu_contention,
    "exposed_communication": exposed_communication,
    "pipeline_bubble": pipeline_bubble,
}


def main() -> None:
    dist.init_process_group("gloo")
    faults, steps = Faults(), _sound()
    while True:
        with contextlib.closing(steps):
            due = None
            while not due:
                next(steps)
                faults.end_step()
                due = faults.due_order()
        action, kind, size = due
        # The last flaw's heap may be frozen.
        gc.unfreeze()
        gc.collect()
        gc.freeze()
        steps = FLAWS[kind](action == "flawed", size)


if __name__ == "__main__":
    main()
