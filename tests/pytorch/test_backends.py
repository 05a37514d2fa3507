"""Backends other than gloo. One process plays rank 1 of 4, since none of them moves any data."""

from pathlib import Path

import pytest

from harness import Interpreter, wait_until
from pytorch.ranks import awaited, identity, record

BACKEND = Path(__file__).with_name("queueing_backend.py")


@pytest.fixture(scope="module")
def job(make_installed, tmp_path_factory, torch_python, package_env, built_callback):
    lab = make_installed(tmp_path_factory.mktemp("job"))
    python = Interpreter(lab, torch_python, package_env)
    python.run(f"""
        import profctl, runpy, torch, torch.distributed as dist
        connected = runpy.run_path({str(BACKEND)!r})["connected"]
        dist.init_process_group("queueing", store=dist.HashStore(), rank=1, world_size=4)
        older = dist.new_group(backend="uncounted")
        tensor = torch.ones(4)
        """)
    python.serve()
    yield lab, python
    python.run("dist.destroy_process_group()")
    code = python.wait().code
    lab.close()
    assert code == 0


def collectives_and_waits(job, code, *flags):
    lab, python = job
    _, events = record(lab, [python], code, *flags)
    return [[each for each in events if each.kind == kind] for kind in ("collective", "wait")]


@pytest.mark.parametrize("flags", [(), ("--no-kernel",)])
def test_each_call_is_one_collective_whatever_ranges_the_backend_opens(job, flags):
    code = """
        dist.all_reduce(tensor)
        work = dist.all_gather([torch.ones(size) for size in (1, 4, 2, 3)], tensor, async_op=True)
        dist.broadcast(tensor, 0)
        work.wait()
        """
    collectives, waits = collectives_and_waits(job, code, *flags)
    first = collectives[0].args["sequence"]
    assert [
        (each.name, each.args["sequence"] - first, each.args["bytes"], "async" in each.args)
        for each in collectives
    ] == [
        ("nccl2:all_reduce", 0, 16, False),
        ("nccl2:all_gather", 1, 16, True),
        ("nccl2:broadcast", 2, 16, False),
    ]
    assert [awaited(each) for each in waits] == [[identity(collectives[i])] for i in (0, 2, 1)]
    assert collectives[1].end_ns <= collectives[2].start_ns


def test_the_wait_for_a_batch_names_all_of_its_sends_and_receives(job):
    code = """
        batch = [dist.P2POp(op, tensor, 2) for op in [dist.isend, dist.irecv] * 10]
        for work in dist.batch_isend_irecv(batch): work.wait()
        """
    collectives, waits = collectives_and_waits(job, code, "--no-kernel")
    expected = [("0", number, 2, sends) for number in range(10) for sends in (True, False)]
    assert [identity(each) for each in collectives] == expected
    assert {each.name for each in collectives} == {"nccl2:send", "nccl2:recv"}
    assert [each for wait in waits for each in awaited(wait)] == expected
    # They are launched together.
    assert min(each.end_ns for each in collectives) >= collectives[-1].start_ns


def test_a_batch_of_collectives_takes_one_number(job):
    code = """
        with dist._coalescing_manager(device=tensor.device):
            for root in range(3): dist.broadcast(tensor, root)
        dist.all_reduce(tensor)
        """
    (batch, after), waits = collectives_and_waits(job, code, "--no-kernel")
    assert after.args["sequence"] == batch.args["sequence"] + 1
    assert [awaited(each) for each in waits] == [[identity(batch)], [identity(after)]]


def test_a_rank_that_hangs_before_any_range_says_which_collective_it_is_in(job):
    lab, python = job

    def inside():
        (last,) = lab.run("status", "--json", "-w", python.address).column("last_collectives")
        return [(each["name"], each["group"], each["number"]) for each in last if each["inside"]]

    name = python.run("""
        import threading
        connected.clear()
        group = dist.new_group()
        hanging = threading.Thread(target=dist.all_reduce, args=[tensor], kwargs={"group": group})
        hanging.start()
        result = group.group_name
        """)
    try:
        wait_until(lambda: inside() == [("nccl2:all_reduce", name, 0)], "it is in the collective")
    finally:
        python.run("connected.set(); hanging.join()")
    assert not inside()


def test_a_backend_that_keeps_no_count_is_counted_or_said_to_be_missing(job):
    lab, python = job
    python.run("newer = dist.new_group(backend='uncounted')")
    code = """
        import threading
        from unittest.mock import patch
        described, describe = threading.Event(), profctl._library.describe_framework
        def noticed(*args): describe(*args); described.set()
        with patch("profctl._library.describe_framework", noticed):
            for group in [newer, older, newer]: dist.all_reduce(tensor, group=group)
            assert described.wait(30)
        """
    result, events = record(lab, [python], code)
    assert [(each.name, each.args["sequence"]) for each in events if each.kind == "collective"] == [
        ("uncounted:all_reduce", 0),
        ("uncounted:all_reduce", 1),
    ]
    assert [len(awaited(each)) for each in events if each.kind == "wait"] == [1, 0, 1]
    assert "keeps no count" in str(result.column("sources"))
