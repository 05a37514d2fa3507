"""NCCL's profiler plugin, fed the calls of real jobs."""

import shutil
import statistics
import sys
import time
from collections import Counter

import pytest

from harness import wait_until
from harness.hangs import hang_of, snapshot, snapshot_of_hang

IDLE, TIMING = "6", "70"  # The masks: Coll and P2p, and KernelCh too.
WORLD, PAIR = "nccl-6c5d0eb2eaa6969d", "nccl-3aa86305c6f2012c"  # The groups of `mixed`.
INIT = "1 tid=1 init context=1 commId=ab nranks=2 rank=0"


def logged_ns(log):
    """Each all-reduce's time from its earliest channel's start to its latest one's end."""
    sequences, times = {}, {}
    for line in log:
        fields = dict(word.split("=") for word in line.split()[3:])
        if "seqNumber" in fields:
            sequences[fields["handle"]] = int(fields["seqNumber"])
        elif fields.get("type") == "64":
            sequences[fields["handle"]] = sequences[fields["parent"]]
        if int(fields.get("pTimer", 0)):
            times.setdefault(sequences[fields["handle"]], []).append(int(fields["pTimer"]))
    return {sequence: max(each) - min(each) for sequence, each in times.items()}


def send(number, channels, ended):
    """The calls of a send of which `ended` channels run, for 20 us."""
    handle, ns = 10 * number, 1000 * number
    launch = f"func=Send count=3 datatype=ncclBfloat16 peer=1 nChannels={channels}"
    yield f"{ns} tid=1 start context=1 handle={handle} type=4 parent=0 {launch}"
    for each in range(handle + 1, handle + 1 + ended):
        yield f"{ns} tid=1 start context=1 handle={each} type=64 parent={handle} pTimer={ns}"
        yield f"{ns + 20_000} tid=1 state handle={each} state=22 pTimer={ns + 20_000}"


def group(number, *peers):
    """The calls of a group of sends, in the `number`th millisecond. It launches halfway through."""
    handle, ns = 100 * number, 1_000_000 * number
    start = "tid=1 start context=1 handle="
    calls = list(enumerate(peers, handle + 2))
    yield f"{ns} {start}{handle} type=256 parent=0"
    yield from (f"{ns} {start}{call} type=1024 parent={handle}" for call, _ in calls)
    ns += 500_000
    yield f"{ns} {start}{handle + 1} type=1 parent=0"
    for call, peer in calls:
        launch = f"func=Send count=3 datatype=ncclInt8 peer={peer} nChannels=1"
        yield f"{ns} {start}{call + 10} type=4 parent={call} {launch}"
        yield f"{ns} {start}{call + 20} type=64 parent={call + 10} pTimer={ns}"
        yield f"{ns} tid=1 state handle={call + 20} state=22 pTimer={ns + 1}"
    yield from (f"{ns} tid=1 stop handle={each}" for each in (handle + 1, handle))


def mask_after(job, start_ms, end_ms):
    job.play(int(start_ms * 1e6), int(end_ms * 1e6))
    return job.ranks[0].do("mask")


def start_groups(replay, version, *peers):
    """A job with a group of sends to each of `peers`, whose communicator has been made."""
    groups = [line for number, each in enumerate(peers, 1) for line in group(number, *each)]
    job = replay([INIT, *groups], version)
    assert mask_after(job, 0, 1) == IDLE
    return job


def end(job, capture):
    result = capture.interrupt()
    job.ranks[0].wait_recording(False)
    return job.source(result)


def test_the_mask_changes_only_at_the_end_of_a_group(replay):
    job = start_groups(replay, 5, *[(1, 1)] * 3)
    assert mask_after(job, 1, 1.2) == IDLE
    capture = job.lab.recording(job.ranks)
    assert job.ranks[0].do("mask") == IDLE
    assert mask_after(job, 1.2, 3.2) == TIMING
    assert end(job, capture) == {"name": "nccl", "method": "plugin", "note": ""}
    assert [run.args["sequence"] for run in job.runs(0)] == [2, 3]
    assert job.ranks[0].do("mask") == TIMING
    assert mask_after(job, 3.2, 4) == IDLE


def test_a_send_to_the_rank_itself_ends_gpu_times_for_good(replay):
    job = start_groups(replay, 5, [1], [1], [0, 1], [1], [1])
    capture = job.lab.recording(job.ranks)
    assert [mask_after(job, n, n + 1) for n in (1, 2, 3, 4)] == [TIMING, TIMING, IDLE, IDLE]
    assert "all-to-all" in end(job, capture)["note"]
    assert [run.args["sequence"] for run in job.runs(0)] == [1]
    capture = job.lab.recording(job.ranks)
    assert mask_after(job, 5, 6) == IDLE
    assert end(job, capture)["method"] == "none"


def test_version_4_is_not_timed_since_there_may_be_a_graph(replay):
    job = start_groups(replay, 4, [1])
    capture = job.lab.recording(job.ranks)
    assert mask_after(job, 1, 2) == IDLE
    source = end(job, capture)
    assert source["method"] == "none" and "NCCL 2.27" in source["note"]


def test_the_mask_stays_once_threads_that_send_have_been_in_groups_at_once(replay):
    beside = [
        "1100000 tid=1 start context=1 handle=7 type=256 parent=0",
        "1200000 tid=1 stop handle=7",
    ]
    calls = sorted([*group(1, 1), *beside, *group(2, 1)], key=lambda line: int(line.split()[0]))
    job = replay([INIT, *calls])
    assert mask_after(job, 0, 2) == IDLE
    capture = job.lab.recording(job.ranks)
    assert mask_after(job, 2, 3) == IDLE
    assert "several threads" in end(job, capture)["note"]


def test_version_4_that_is_timed_from_the_start_stays_so_while_graphs_are_hidden(replay):
    job = replay([INIT, *group(1, 1)], 4)
    capture = job.lab.recording(job.ranks)
    assert mask_after(job, 0, 1) == TIMING
    end(job, capture)
    assert mask_after(job, 1, 2) == TIMING


@pytest.mark.parametrize("version", [4, 5])
def test_each_collective_has_its_logged_time_and_arguments(replay, version):
    job = replay("ddp_healthy", version)
    result = job.capture(steps=True)
    assert (result.code, result.column("steps")) == (0, [30, 30]), result.err
    assert job.source(result) == {"name": "nccl", "method": "plugin", "note": ""}
    for rank, log in enumerate(job.logs):
        runs = job.runs(rank)
        found = {run.args["sequence"]: run.end_ns - run.start_ns for run in runs}
        # The clock model may stretch a worker's times a little.
        assert len(runs) == len(found)
        assert found == pytest.approx(logged_ns(log), rel=1e-3, abs=5000)
        assert {(run.name, run.args["group_size"], run.cut) for run in runs} == {
            ("AllReduce", 2, False)
        }
        assert {run.args["bytes"] for run in runs} == {4 * 262144, 4 * 265856, 4 * 394880}
        assert set(runs[0].args) == {"group", "group_size", "sequence", "bytes", "queued_ns"}
        assert 0 < result.column("collective_ns")[rank] <= sum(found.values())
    assert job.runs(0)[0].args["group"] == job.runs(1)[0].args["group"]
    assert {op["name"]: op["on_gpu"] for op in result.json["ops"]}["AllReduce"]


@pytest.mark.serial
@pytest.mark.parametrize(
    ("log", "host_ms", "gpu_ms"), [("ddp_slow_loader", 41, 42), ("ddp_slow_gpu", 0, 29)]
)
def test_the_times_show_how_late_a_rank_is_on_the_host_and_on_the_gpu(replay, log, host_ms, gpu_ms):
    job = replay(log)
    job.capture()
    firsts = [[run for run in job.runs(rank) if run.args["sequence"] % 3 == 1] for rank in (0, 1)]

    def lateness_ms(moment):
        pairs = zip(*firsts, strict=True)
        return statistics.median(moment(late) - moment(early) for early, late in pairs) / 1e6

    assert lateness_ms(lambda run: run.start_ns) == pytest.approx(gpu_ms, abs=3)
    called_ms = lateness_ms(lambda run: run.start_ns - run.args["queued_ns"])
    assert called_ms == pytest.approx(host_ms, abs=3)


@pytest.mark.serial
@pytest.mark.parametrize(
    ("log", "cost_ms", "on_gpu"),
    [("ddp_healthy", 0, False), ("ddp_slow_loader", 39, False), ("ddp_slow_gpu", 29, True)],
)
def test_the_verdict_gives_the_rank_the_side_and_the_price(replay, log, cost_ms, on_gpu):
    findings = replay(log).capture(steps=True).json["findings"]
    assert [finding["ranks"] for finding in findings] == ([[1]] if cost_ms else [])
    for finding in findings:
        assert ("on the GPU" in finding["message"]) == on_gpu
        assert finding["cost_ns_per_step"] / 1e6 == pytest.approx(cost_ms, rel=0.15)


def test_groups_transfers_and_graphs_and_no_run_that_never_ended(replay):
    job = replay("mixed")
    result = job.capture()
    assert result.code == 0, result.err
    runs = job.runs(0)
    assert Counter((run.name, run.args["group"]) for run in runs) == {
        ("AllReduce", WORLD): 9,  # Three are the graph's. The tenth is still running.
        ("AllReduce", PAIR): 6,
        **{(name, WORLD): 6 for name in ["AllGather", "Broadcast", "Send", "Recv"]},
    }
    for name, peer in [("Send", 1), ("Recv", 2)]:
        keys = ["peer", "group_rank", "sequence"]
        found = [[run.args[key] for key in keys] for run in runs if run.name == name]
        assert found == [[peer, 0, sequence] for sequence in range(6)]
    assert "goes on timing" in job.source(result)["note"]
    assert job.ranks[0].do("mask") == TIMING
    (entered, *_) = snapshot(job.lab, job.ranks).column("last_collectives")
    assert {each["group"]: each["number"] for each in entered} == {WORLD: 21, PAIR: 5}


def test_gpu_times_are_on_only_while_recording_and_transfers_are_numbered_throughout(replay):
    job = replay("mixed")
    # Every rank is idle just before rank 1 begins a round.
    third, fifth = (job.time_of(f"seqNumber={n} func=AllReduce", 1) - 20_000_000 for n in (2, 4))
    job.play(end=third)
    assert job.ranks[0].do("mask") == IDLE
    job.capture(start=third, end=fifth)
    assert [run.args["sequence"] for run in job.runs(1) if run.name == "Send"] == [2, 3]
    job.ranks[0].wait_recording(False)
    job.play(start=fifth, end=job.time_of("graphCaptured=1") - 500_000)
    assert job.ranks[0].do("mask") == IDLE


def test_a_graph_that_was_captured_before_keeps_gpu_times_off_and_the_capture_says_so(replay):
    job = replay("mixed")
    job.play()
    capture = job.lab.recording(job.ranks)
    assert job.ranks[0].do("mask") == IDLE
    result = capture.interrupt()
    assert job.source(result)["method"] == "none"
    assert "a CUDA graph holds some" in job.lab.run("summary", job.lab.output).out


@pytest.mark.parametrize("version", [4, 5])
def test_the_rank_that_skipped_an_all_reduce_is_named_with_no_other_marks(replay, version):
    job = replay("mixed", version)
    job.capture()
    snapshotted = snapshot_of_hang(job.lab, job.ranks)
    # A capture has no stacks to rule out a pause, so it waits 4 s where a snapshot waits 2.
    time.sleep(2)
    for result in [snapshotted, job.lab.capture(job.ranks)]:
        found = hang_of(result)
        assert (found["hang"], found["ranks"]) == ("never_arrived", [1])
        assert found["waiting_ranks"] == [0, 2]
        assert "`nccl:AllReduce`" in found["message"]


def test_a_rank_outside_a_group_is_not_awaited_and_a_frameworks_marks_replace_the_plugins(replay):
    job = replay("mixed")
    job.play(end=job.time_of("graphCaptured=1") - 500_000)
    result = job.lab.capture(job.ranks, "--duration", "2.5")
    assert (result.json["findings"], result.json["verdict"]["status"]) == ([], "undecided")

    def entered():
        (first, *_) = snapshot(job.lab, job.ranks).column("last_collectives")
        return {each["group"] for each in first}

    assert entered() == {WORLD, PAIR}
    job.ranks[0].do("mark nccl:all_reduce")
    assert entered() == {"0"}


def test_a_send_on_fewer_channels_than_announced_ends_and_those_with_none_are_counted(replay):
    silent = [line for number in range(2, 5000) for line in send(number, 1, 0)]
    job = replay([INIT, *send(1, 4, 2), *silent, "9000000 tid=1 finalize context=1"], 4)
    capture = job.lab.recording(job.ranks)
    job.play(end=2000 + 20_000)
    wait_until(lambda: job.runs(0), "the send has arrived")
    job.play(start=2000 + 20_000)
    result = capture.interrupt()
    assert [(run.name, run.args["bytes"]) for run in job.runs(0)] == [("Send", 6)]
    assert "no usable GPU times for 902 collectives" in job.source(result)["note"]


def test_the_flight_recorder_has_the_runs(replay):
    job = replay("ddp_healthy", PROFCTL_FLIGHT_RECORDER="1")
    job.play()
    assert snapshot(job.lab, job.ranks).code == 0
    assert len(job.runs(1)) == len(logged_ns(job.logs[1]))


def test_profctl_run_installs_it(replay, lab):
    job = replay("ddp_healthy.rank0", under=[lab.command, "run", "-o", lab.output, "--"])
    job.play()
    assert job.ranks[0].wait().code == 0
    assert len(job.runs(0)) == len(logged_ns(job.logs[0]))


@pytest.mark.parametrize("how", ["variable", "settings file", "default name"])
def test_a_jobs_own_choice_of_plugin_is_kept_and_the_capture_says_so(replay, lab, how):
    library = lab.bin / "tests/agent/gpu/stand_in_nvml.so"
    env = {"LD_LIBRARY_PATH": str(lab.folder)}
    if how == "variable":
        env["NCCL_PROFILER_PLUGIN"] = "none"
    elif how == "settings file":
        (lab.folder / ".nccl.conf").write_text("NCCL_DEBUG=WARN\nNCCL_PROFILER_PLUGIN=theirs\n")
    else:
        shutil.copyfile(library, lab.folder / "libnccl-profiler.so")
    job = replay([INIT], **env)
    job.play()
    assert job.ranks[0].do("plugin") == "none"
    assert job.source(lab.capture(job.ranks)) is None
    assert (
        job.ranks[0].do(f"load {shutil.copyfile(library, lab.folder / 'libnccl.so.2')}") == "done"
    )
    assert "the job chooses" in job.source(lab.capture(job.ranks))["note"]


def test_nccl_that_is_used_without_the_plugin_is_noted_and_nccl_that_is_only_loaded_is_not(
    replay, lab
):
    job = replay([INIT])
    library = shutil.copyfile(
        lab.bin / "tests/agent/gpu/stand_in_nvml.so", lab.folder / "libnccl.so.2"
    )
    assert job.ranks[0].do(f"load {library}") == "done"
    assert job.source(lab.capture(job.ranks)) is None
    job.ranks[0].do("mark nccl:all_reduce")
    assert "before the first communicator" in job.source(lab.capture(job.ranks))["note"]


def test_the_variable_comes_after_the_jobs_own_as_setproctitle_needs(installed):
    code = """if True:
        import ctypes, itertools
        environ = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
        ours = list(itertools.takewhile(bool, environ))
        given = open("/proc/self/environ", "rb").read().split(b"\\0")[:-1]
        assert ours[0] == given[0], ours
        assert sum(each.startswith(b"NCCL_PROFILER_PLUGIN=") for each in ours) == 1
        """
    result = installed.run("run", "--", sys.executable, "-c", code, env={"HOME": "/nonexistent"})
    assert result.code == 0, result.err


def test_under_run_a_python_becomes_a_worker_when_nccl_loads_the_plugin(installed):
    code = "import ctypes, os; ctypes.CDLL(os.environ['NCCL_PROFILER_PLUGIN']).ncclProfiler_v5"
    words = ["run", "-o", installed.output, "--", "env", sys.executable, "-c", code]
    result = installed.run(*words, env={"HOME": str(installed.folder)})
    assert result.code == 0, result.err
    assert installed.run("summary", "--json", installed.output).column("status") == ["ok"]
