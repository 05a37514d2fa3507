"""Three ranks over gloo."""

import collections
import itertools

import pytest

from harness import Interpreter, read_events, wait_until
from pytorch.hooks import recording_with_hooks
from pytorch.ranks import run_all

WORLD = 3
WAITS = ["Work.wait", "DistributedDataParallel.wait", "monitored_barrier"]


@pytest.fixture(scope="module")
def job(make_installed, tmp_path_factory, torch_python, package_env, built_callback):
    lab = make_installed(tmp_path_factory.mktemp("job"))
    ranks = [Interpreter(lab, torch_python, package_env) for _ in range(WORLD)]
    for number, rank in enumerate(ranks):
        # The first imports profctl after torch, and the others before.
        rank.send(f"import {'profctl, torch' if number else 'torch, profctl'}; rank = {number}")
    for rank in ranks:
        rank.result()
    run_all(
        ranks,
        f"""
        import torch.distributed as dist
        dist.init_process_group("gloo", "file://{lab.folder}/store", rank=rank, world_size={WORLD})
        pair, other = dist.new_group([1, 2]), dist.new_group()
        model = torch.nn.parallel.DistributedDataParallel(
            torch.nn.Sequential(*[torch.nn.Linear(64, 64) for _ in range(4)]), bucket_cap_mb=0.0158)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        sizes = iter(range(1, 1000))
        def train(steps):
            "The size of each tensor of our own tells its collective from any other."
            for _ in range(steps):
                model(torch.ones(2, 64)).sum().backward()
                late = dist.all_reduce(torch.ones(next(sizes)), group=other, async_op=True)
                tensor = torch.ones(next(sizes))
                if rank > 0: dist.broadcast(tensor, 1, group=pair)
                tensor = torch.ones(next(sizes))
                if rank == 0: dist.send(tensor, 2)
                if rank == 2: dist.recv(tensor, 0)
                late.wait()
                dist.monitored_barrier()
                optimizer.step()
        train(2)
        """,
    )
    # Each is hooked at another point of the job.
    for rank in ranks:
        rank.serve()
        run_all(ranks, "train(1)")
    yield lab, ranks
    run_all(ranks, "dist.destroy_process_group()")
    codes = [rank.wait().code for rank in ranks]
    lab.close()
    assert codes == [0] * WORLD


@pytest.mark.parametrize("flags", [(), ("--no-kernel",)])
def test_numbers_agree_between_ranks_that_are_switched_on_at_different_moments(job, flags):
    lab, ranks = job
    captures = []
    for number, rank in enumerate(ranks):
        captures.append(recording_with_hooks(lab, rank, "-o", f"{number}.pctl", *flags))
        run_all(ranks, "train(1)")
    run_all(ranks, "train(2); dist.barrier()")
    results = [capture.interrupt() for capture in captures]
    assert [(result.code, *result.column("rank")) for result in results] == [
        (0, n) for n in range(WORLD)
    ]
    events = [read_events(lab, lab.folder / f"{number}.pctl") for number in range(WORLD)]

    seen = collections.defaultdict(dict)
    for number, event in ((n, each) for n in range(WORLD) for each in events[n]):
        if event.kind == "collective":
            key = event.args["group"], "peer" in event.args, event.args["sequence"]
            assert number not in seen[key]
            seen[key][number] = event
    for (group, is_transfer, _), parts in seen.items():
        assert len({(part.args["bytes"], part.args["group_size"]) for part in parts.values()}) == 1
        assert is_transfer or len({part.name for part in parts.values()}) == 1
        # The last rank to be switched on has none that another member lacks.
        if 2 in parts:
            assert set(parts) == ({0, 2} if is_transfer else {1, 2} if group == "1" else {0, 1, 2})

    last = collections.Counter(
        (event.name, event.args["group"], event.args["group_size"], event.args.get("peer"))
        for event in events[2]
        if event.kind == "collective"
    )
    assert last == {
        ("gloo:all_reduce", "0", 3, None): 3 * 4,  # Four buckets a step.
        ("gloo:all_reduce", "2", 3, None): 3,
        ("gloo:broadcast", "1", 2, None): 3,
        ("gloo:recv", "0", 3, 0): 3,
        ("gloo:barrier", "0", 3, None): 1,
    }
    numbers = sorted(
        sequence for group, is_transfer, sequence in seen if (group, is_transfer) == ("0", False)
    )
    assert all(b - a == 1 for a, b in itertools.pairwise(numbers))
    last_steps = {
        max(event.args["step"] for event in each if event.kind == "step") for each in events
    }
    assert len(last_steps) == 1


def test_a_rank_says_which_collective_it_waits_in_while_nothing_records(job):
    lab, ranks = job

    def waiting():
        (collectives,) = lab.run("status", "--json", "-w", ranks[0].address).column(
            "last_collectives"
        )
        return [(each["name"], each["group"]) for each in collectives if each["inside"]]

    ranks[0].send("dist.barrier(other)")
    wait_until(lambda: waiting() == [("gloo:barrier", "2")], "rank 0 is in the barrier")
    run_all(ranks[1:], "dist.barrier(other)")
    ranks[0].result()
    wait_until(lambda: not waiting(), "rank 0 has left it")


def test_names_and_counts_equal_those_of_torch_profiler_under_ddp(job):
    lab, ranks = job
    capture = recording_with_hooks(lab, ranks[0])
    ranks[0].send("""
        import collections
        with torch.profiler.profile() as theirs:
            train(2); dist.barrier()
        result = collections.Counter(e.name() for e in theirs.profiler.kineto_results.events())
        """)
    run_all(ranks[1:], "train(2); dist.barrier()")
    theirs = ranks[0].result()
    ours = capture.interrupt().counts
    for own in ["step", "forward", "backward", "optimizer", "gc", *WAITS]:
        ours.pop(own, None)
    assert ours == theirs
    assert ours["gloo:all_reduce"] == 10


def test_groups_that_are_made_anew_have_new_names(job):
    lab, ranks = job
    capture = recording_with_hooks(lab, ranks[0])
    run_all(
        ranks,
        f"""
        dist.barrier(); dist.destroy_process_group()
        dist.init_process_group("gloo", "file://{lab.folder}/again", rank=rank, world_size={WORLD})
        dist.barrier()
        """,
    )
    assert capture.interrupt().code == 0
    before, after = [event.args for event in read_events(lab) if event.kind == "collective"]
    assert (before["group"], after["group"], after["sequence"]) == ("0", "0#2", 0)
