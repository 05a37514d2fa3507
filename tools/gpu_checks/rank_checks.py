"""Checks the verdict on two ranks of DDP that share one GPU over NCCL, with planted faults."""

import contextlib
import json
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools.gpu_checks.jobs import (
    STEP_LIMIT_S,
    Check,
    Installation,
    Job,
    JobEndedError,
    clean_env,
    running,
)

CULPRIT = 1
# A price may be off by this share. A finding on a healthy job may cost this share of a step, since
# ranks that take turns on one GPU do hold each other up a little.
TOLERANCE = 0.15
CAPTURE_S = 2.5
HANG_S = 6

# The job does not mention profctl. A line sets its fault and whether it waits for the GPU in each
# step, and is answered with the mean step in nanoseconds once that has settled.
RANK_JOB = """
import json, os, sys, threading, time
import torch
import torch.distributed as dist

FAULT_S, SETTLE_S, MEASURE_S = 0.03, 2, 2
device = torch.device(sys.argv[1])
on_gpu = device.type == "cuda"
dist.init_process_group("nccl" if on_gpu else "gloo")
is_culprit = dist.get_rank() == int(sys.argv[2])
layers = [torch.nn.Linear(512, 512) for _ in range(4)]
model = torch.nn.parallel.DistributedDataParallel(
    torch.nn.Sequential(*layers).to(device), bucket_cap_mb=1
)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
batch = torch.randn(32, 512, device=device)
state = {"fault": "none", "syncs": True, "steps": 0}
exchanges = sys.argv[3] == "all-to-all"

class Batches(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            if is_culprit and state["fault"] in ("loader", "hang"):
                time.sleep(FAULT_S if state["fault"] == "loader" else 3600)
            yield 0

def answer():
    while state["steps"] < 10:
        time.sleep(0.1)
    print(os.environ["PROFCTL_LISTEN"].rpartition(":")[2], flush=True)
    for line in sys.stdin:
        state.update(json.loads(line))
        if state["fault"] == "end":
            continue
        time.sleep(SETTLE_S)
        before, start = state["steps"], time.monotonic_ns()
        time.sleep(MEASURE_S)
        print((time.monotonic_ns() - start) / max(state["steps"] - before, 1), flush=True)
    os._exit(0)

threading.Thread(target=answer).start()
try:
    for _ in torch.utils.data.DataLoader(Batches(), batch_size=None):
        if is_culprit and state["fault"] == "gpu":
            torch.cuda._sleep(int(FAULT_S * 1.7e9))  # In cycles, at about 1.7 GHz.
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if state["syncs"]:
            loss.item()
        state["steps"] += 1
        if exchanges:
            dist.all_to_all_single(torch.empty_like(batch), batch)
            ends = torch.tensor(float(state["fault"] == "end"), device=device)
            dist.all_reduce(ends)
            if ends.item():
                dist.destroy_process_group()
                print(0, flush=True)
                break
except BaseException:
    sys.excepthook(*sys.exc_info())
    os._exit(1)
"""

# NCCL refuses two ranks on one GPU, unless each seems to be on a host of its own.
SHARED_GPU = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_RAS_ENABLE": "0"}


@dataclass
class Fault:
    title: str
    name: str
    syncs: bool = True


# Each job without a fault comes before those whose true price is measured from it.
FAULTS = [
    Fault("no fault", "none"),
    Fault("slow loader", "loader"),
    Fault("slow GPU", "gpu"),
    Fault("no fault and no sync", "none", syncs=False),
    Fault("slow GPU and no sync", "gpu", syncs=False),
]


def describe(summary: dict[str, Any]) -> str:
    messages = [finding["message"] for finding in summary["findings"]]
    return " ".join([f"{summary['verdict']['status']}.", *messages, *summary["verdict"]["caveats"]])


def judge_healthy(name: str, summary: dict[str, Any]) -> Check:
    limit_ns = TOLERANCE * summary["verdict"]["mean_step_ns"]
    small = all(finding["cost_ns_per_step"] <= limit_ns for finding in summary["findings"])
    decided = summary["verdict"]["status"] in ("healthy", "slow")
    return Check(name, decided and small, describe(summary))


def judge_slow(name: str, summary: dict[str, Any], on_gpu: bool, true_ns: float) -> Check:
    right = any(
        finding["ranks"] == [CULPRIT]
        and ("on the GPU" in finding["message"]) == on_gpu
        and abs(finding["cost_ns_per_step"] - true_ns) <= TOLERANCE * true_ns
        for finding in summary["findings"][:1]
    )
    return Check(name, right, f"the true price is {true_ns / 1e6:.1f} ms; {describe(summary)}")


def judge_hang(name: str, summary: dict[str, Any]) -> Check:
    culprits = [finding["ranks"] for finding in summary["findings"] if finding["hang"]]
    return Check(name, culprits == [[CULPRIT]], describe(summary))


def judge_sources(summary: dict[str, Any]) -> Check:
    lists = [worker["sources"] for worker in summary["workers"]]
    methods = [{source["name"]: source["method"] for source in each} for each in lists]
    works = all((each.get("nccl"), each.get("nvml")) == ("plugin", "nvml") for each in methods)
    return Check("two ranks, NCCL's plugin and NVML", bool(methods) and works, json.dumps(lists))


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


def set_fault(ranks: Sequence[Job], fault: Fault) -> float:
    """Returns the job's step time with it."""
    for rank in ranks:
        rank.send(json.dumps({"fault": fault.name, "syncs": fault.syncs}))
    return float(max(rank.answer() for rank in ranks))


def summarise(ranks: Sequence[Job], *words: str) -> dict[str, Any]:
    addresses = ",".join(f"127.0.0.1:{rank.port}" for rank in ranks)
    path = ranks[0].folder / "ranks.pctl"
    command = [str(ranks[0].command), *words, "--json", "--workers", addresses, "-o", str(path)]
    done = subprocess.run(
        command, capture_output=True, text=True, env=clean_env(), timeout=STEP_LIMIT_S
    )
    if not done.stdout:
        raise JobEndedError(done.stderr)
    summary: dict[str, Any] = json.loads(done.stdout)
    return summary


def check_faults(ranks: Sequence[Job], on_gpu: bool) -> Iterator[Check]:
    capture = ["capture", "--duration", str(CAPTURE_S)]
    faults = [fault for fault in FAULTS if on_gpu or (fault.syncs and fault.name != "gpu")]
    # CUPTI slows a process for good, so the default captures all come first.
    modes = [[], ["--gpu"]] if on_gpu else [[]]
    for flags in modes:
        # A first capture may be partial, because CUPTI starts late.
        first = summarise(ranks, *capture, *flags)
        if on_gpu and not flags:
            yield judge_sources(first)
        healthy_ns = 0.0
        for fault in faults:
            step_ns = set_fault(ranks, fault)
            name = " ".join([f"two ranks, {fault.title}, capture", *flags])
            summary = summarise(ranks, *capture, *flags)
            if fault.name == "none":
                healthy_ns = step_ns
                yield judge_healthy(name, summary)
            else:
                yield judge_slow(name, summary, fault.name == "gpu", step_ns - healthy_ns)
    set_fault(ranks, Fault("hang", "hang"))
    time.sleep(HANG_S)
    for words in [["snapshot"], *([*capture, *flags] for flags in modes)]:
        name = " ".join(["two ranks, hang,", words[0], *words[len(capture) :]])
        yield judge_hang(name, summarise(ranks, *words))


def check_all_to_all(ranks: Sequence[Job], on_gpu: bool) -> Iterator[Check]:
    summary = summarise(ranks, "capture", "--duration", str(CAPTURE_S))
    sources = json.dumps([worker["sources"] for worker in summary["workers"]])
    if on_gpu:
        yield Check("two ranks, all-to-all, the note", "all-to-all" in sources, sources)
    # The ranks answer once they have destroyed their group.
    yield Check("two ranks, all-to-all, the end", set_fault(ranks, Fault("end", "end")) == 0, "")


def check_ranks(
    installation: Installation, folder: Path, python: str, device: str = "cuda"
) -> Iterator[Check]:
    """With the device "cpu" the ranks use gloo, and the GPU's faults are left out."""
    # Without this, the first captures would come while the callback is still being built.
    build = [python, "-c", "import profctl; profctl.build_pytorch_callback()"]
    subprocess.run(build, env=clean_env() | installation.python_env(), capture_output=True)
    script = folder / "ranks.py"
    script.write_text(RANK_JOB)
    words = [installation.tree / "bin/profctl", "run", "--", python, script, device, CULPRIT]
    for job, check in [("ddp", check_faults), ("all-to-all", check_all_to_all)]:
        with two_ranks([*words, job], installation, folder / job) as ranks:
            yield from check(ranks, device == "cuda")


@contextlib.contextmanager
def two_ranks(words: list[Any], installation: Installation, folder: Path) -> Iterator[list[Job]]:
    master, *ports = free_ports(3)
    with contextlib.ExitStack() as stack:
        ranks = []
        for rank, port in enumerate(ports):
            env = SHARED_GPU | {"GLOO_SOCKET_IFNAME": "lo", "NCCL_HOSTID": f"rank{rank}"}
            env |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(master), "OMP_NUM_THREADS": "1"}
            env |= {"RANK": str(rank), "WORLD_SIZE": "2", "PROFCTL_LISTEN": f"127.0.0.1:{port}"}
            own = folder / f"rank{rank}"
            own.mkdir(parents=True)
            ranks.append(stack.enter_context(running(words, installation.tree, own, **env)))
        for job in ranks:
            job.wait_for_port()
        yield ranks
