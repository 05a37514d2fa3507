"""Two ranks over gloo, of which rank 1 comes late to every collective."""

from pathlib import Path

import pytest

from pytorch.ranks import awaited, identity, record, run_all, start_ranks

JOBS = Path(__file__).with_name("waiting_jobs.py")


@pytest.fixture(scope="module")
def job(make_installed, tmp_path_factory, torch_python, package_env, built_callback):
    lab = make_installed(tmp_path_factory.mktemp("job"))
    ranks = start_ranks(lab, torch_python, package_env, 2)
    run_all(
        ranks,
        f"""
        import os, runpy
        dist.init_process_group("gloo", "file://{lab.folder}/store", rank=rank, world_size=2)
        jobs = runpy.run_path({str(JOBS)!r})
        """,
    )
    yield lab, ranks
    run_all(ranks, "step = None; dist.destroy_process_group()")
    codes = [rank.wait().code for rank in ranks]
    lab.close()
    assert codes == [0, 0]


def called_ns(collective):
    return collective.start_ns - collective.args["queued_ns"]


def check_waits(result, events):
    """Each collective is named by a wait that ends after the calls that it depends on."""
    collectives = {
        (each.rank, identity(each)): each for each in events if each.kind == "collective"
    }
    waits = [each for each in events if each.kind == "wait"]
    named = [((wait.rank, each), wait) for wait in waits for each in awaited(wait)]
    assert {rank for rank, _ in collectives} == {"0", "1"}
    assert len(collectives) == sum(each.kind == "collective" for each in events)
    assert {key for key, _ in named} == set(collectives)
    assert {wait.args["awaits"] for wait in waits} == {"collective"}
    clock_error_ns = sum(clock["error_ns"] for clock in result.column("clock"))
    for (rank, key), wait in named:
        own, other = collectives[rank, key], str(1 - int(rank))
        theirs = collectives[other, (*key[:2], int(rank), not key[3]) if key[2:] else key]
        if own.name not in ("gloo:send", "gloo:broadcast"):
            assert wait.end_ns >= called_ns(theirs) - clock_error_ns, (wait, theirs)
        assert wait.end_ns >= called_ns(own)
    return waits


@pytest.mark.parametrize(
    ("name", "flags", "names"),
    [
        ("blocking", ["--no-kernel"], {"Work.wait"}),
        ("asynchronous", ["--no-kernel"], {"Work.wait", "Future.wait"}),
        ("compiled", ["--no-kernel"], {"Work.wait"}),
        ("tensor_parallel", [], {"Work.wait"}),
        ("fsdp2", [], {"Work.wait"}),
        ("pipeline", ["--no-kernel"], {"Work.wait"}),
        ("ddp", [], {"Work.wait", "DistributedDataParallel.wait"}),
        ("ddp", ["--no-kernel"], {"Work.wait", "DistributedDataParallel.wait"}),
        ("ddp_with_a_hook", [], {"Work.wait", "DistributedDataParallel.wait"}),
        ("ddp_with_reentrant_checkpoints", [], {"DistributedDataParallel.wait"}),
    ],
)
def test_every_collective_is_named_by_a_wait_that_outlasts_the_last_call(job, name, flags, names):
    lab, ranks = job
    run_all(ranks, f"step = jobs[{name!r}](); step(); step()")
    result, events = record(lab, ranks, "step(); step()", *flags)
    assert {wait.name for wait in check_waits(result, events)} == names


@pytest.mark.parametrize("name", ["asynchronous", "tensor_parallel", "fsdp2"])
def test_the_late_rank_is_blamed_and_the_one_that_waits_is_not(job, name):
    lab, ranks = job
    run_all(ranks, f"step = jobs[{name!r}](); step(); step()")
    result, _ = record(lab, ranks, "for number in range(8):\n  with profctl.step(number): step()")
    first = result.json["findings"][0]
    assert (first["kind"], first["ranks"], first["cause"]) == ("straggler", [1], "blocked")


def test_the_wait_of_ddp_leaves_out_the_copies_that_follow_it(job):
    lab, ranks = job
    run_all(ranks, "step = jobs['ddp'](); step(); step()")
    _, events = record(lab, ranks, "step()")
    for rank in "01":
        own = [each for each in events if each.rank == rank]
        waits = [each for each in own if each.name == "DistributedDataParallel.wait"]
        copies = [each for each in own if each.name.endswith("copy_bucket_to_grad")]
        assert {each.parent for each in waits} == {"backward"}
        assert copies[-1].start_ns >= waits[-1].end_ns


def test_a_work_that_is_waited_for_leaves_the_registry_of_c10d(job):
    code = """
        from torch.distributed import _functional_collectives as functional
        with functional.allow_inflight_collective_as_graph_input_ctx():
            dist.all_reduce(torch.ones(1), async_op=True).wait()
            assert torch._C._distributed_c10d._get_work_registry_size() == 0
        """
    record(*job, code, "--no-kernel")


def test_the_agent_hears_of_torch_profiler_from_its_warm_up_to_its_end(job):
    code = """
        from unittest.mock import patch
        schedule = torch.profiler.schedule(wait=1, warmup=1, active=1, repeat=1)
        with patch("profctl._library.report_torch_profiler") as report:
            result = []
            with torch.profiler.profile(schedule=schedule) as profile:
                for _ in range(4):
                    result.append(report.call_args and report.call_args.args[0])
                    profile.step()
            with torch.autograd.profiler.profile():
                result.append(report.call_args.args[0])
        """
    assert run_all(job[1], code) == [[None, True, True, False, True]] * 2


def test_a_future_may_be_unhashable(job):
    code = """
        class Own(torch.futures.Future):
            __hash__ = None
        future = Own()
        future.set_result(1)
        assert future.wait() == future.then(lambda done: 1).wait() == 1
        dist.barrier()
        """
    record(*job, code, "--no-kernel")


def test_compiled_code_can_call_every_patched_method_and_none_of_ours_is_compiled(job):
    code = """
        def calls(x, batches, event):
            future = dist.all_reduce(x, async_op=True).get_future()
            future.wait()
            future.then(lambda done: 1).wait()
            (dist.isend if rank else dist.irecv)(x, 1 - rank).wait()
            event.synchronize()
            return x + batches.__next__()
        from profctl._pytorch import patches, waits
        class Event:
            def synchronize(self): pass
        patches.Patches().switch(True, Event, "synchronize", waits._as_device_wait)
        batches = iter(torch.utils.data.DataLoader([1.0]))
        assert torch.compile(calls, backend="eager")(torch.ones(1), batches, Event()) == 3
        compiled = torch._dynamo.convert_frame.input_codes.seen
        assert not [each() for each in compiled if each() and "/profctl/_" in each().co_filename]
        """
    _, events = record(*job, code, "--no-kernel")
    assert {"Future.wait", "synchronize", "data_loading"} <= {each.name for each in events}


def test_the_checks_of_the_debug_mode_add_no_collectives_and_are_waits(job):
    lab, ranks = job
    run_all(
        ranks,
        """
        dist.set_debug_level(dist.DebugLevel.DETAIL)
        checked = dist.new_group()
        dist.set_debug_level(dist.DebugLevel.OFF)
        """,
    )
    code = "for _ in range(3): jobs['be_late'](); dist.all_reduce(torch.ones(4), group=checked)"
    result, events = record(lab, ranks, code, "--no-kernel")
    waits = check_waits(result, events)
    assert [
        (each.name, each.args["sequence"], each.args["bytes"])
        for each in events
        if each.kind == "collective" and each.rank == "0"
    ] == [("gloo:all_reduce", number, 16) for number in range(3)]
    assert {wait.name for wait in waits} == {"TORCH_DISTRIBUTED_DEBUG", "Work.wait"}

    # These collectives have no ranges of gloo's, so only their Work can end them.
    code = """
        polled = dist.all_reduce(torch.ones(4), group=checked, async_op=True)
        while not polled.is_completed(): time.sleep(0.001)
        dist.all_reduce(torch.ones(4), group=checked)
        """
    _, events = record(lab, ranks, code, "--no-kernel")
    first, second = (each for each in events if (each.kind, each.rank) == ("collective", "0"))
    assert first.end_ns <= second.start_ns


def test_transfers_from_cpp_shift_no_numbers_and_are_said_to_be_missing(job):
    lab, ranks = job
    run_all(
        ranks,
        """
        ops, name = torch.ops._c10d_functional, dist.group.WORLD.group_name
        ops.wait_tensor((ops.isend if rank else ops.irecv)(torch.ones(1), 1 - rank, 0, name))
        """,
    )
    _, before = record(lab, ranks, "dist.barrier()")
    code = """
        ops.wait_tensor((ops.isend if rank else ops.irecv)(torch.ones(1), 1 - rank, 0, name))
        dist.barrier()
        """
    result, after = record(lab, ranks, code)
    first, second = (
        {each.args["sequence"] for each in events if each.kind == "collective"}
        for events in (before, after)
    )
    assert second == {first.pop() + 1}
    assert [awaited(each) for each in after if each.kind == "wait"].count([]) == 2
    assert "some sends and receives are missing" in str(result.column("sources"))


def test_reads_of_a_device_and_synchronizing_are_waits(job):
    """The lazy device stands in for a GPU, and a function of ours for CUDA's."""
    lab, ranks = job
    ranks[0].run("""
        import torch._lazy.ts_backend
        torch._lazy.ts_backend.init()
        on_device = torch._from_functional_tensor(torch.ones(2, device="lazy"))
        on_host = torch.ones(2)
        torch._C._accelerator_synchronizeDevice = lambda index: None
        """)
    code = """
        on_host.sum().item(), on_host.nonzero(), on_host.clone().copy_(on_host)
        on_host.copy_(on_device, non_blocking=True), on_device.copy_(on_device)
        assert on_device.sum().item() == 2
        on_host.copy_(on_device), on_device.copy_(on_host)
        torch.accelerator.synchronize(0)
        """
    _, events = record(lab, ranks[:1], code, "--no-kernel")
    assert [(each.name, each.args) for each in events if each.kind == "wait"] == [
        (name, {"awaits": "device"}) for name in ["item", "copy", "copy", "synchronize"]
    ]


def test_the_parts_of_a_split_have_names_of_their_own(job):
    """c10d splits only an accelerator's groups, and older versions give all parts one name."""
    lab, ranks = job
    run_all(
        ranks,
        """
        from unittest.mock import patch
        with (
            patch("torch.accelerator.is_available", lambda: True),
            patch("torch.accelerator.current_accelerator", lambda: torch.device("cpu")),
            patch("torch.distributed.distributed_c10d._hash_ranks_to_str", lambda ranks: "same"),
        ):
            dist.group.WORLD.bound_device_id = torch.device("cpu", 0)
            part = dist.split_group(split_ranks=[[0], [1]])
        """,
    )
    _, events = record(lab, ranks, "dist.all_reduce(torch.ones(1), group=part)", "--no-kernel")
    assert {
        (each.rank, each.kind, each.args["group"]) for each in events if "group" in each.args
    } == {(rank, kind, f"same@{rank}") for rank in "01" for kind in ["collective", "wait"]}
