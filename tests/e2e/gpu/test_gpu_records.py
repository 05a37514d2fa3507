"""What becomes of CUPTI's records. tests/agent/gpu/stand_in_commands.cc has the commands."""

import pytest

from harness import wait_until

# From cupti_runtime_cbid.h and cupti_driver_cbid.h.
LAUNCH, GRAPH_LAUNCH, GET_DEVICE, DRIVER_LAUNCH = 211, 311, 17, 307


def kernel(name, start, end, more=""):
    return f"kernel name={name} start={start} end={end} stream=7 {more}"


@pytest.mark.parametrize("major", [12, 13])
def test_every_kind_of_record_arrives_with_its_arguments_on_the_workers_clock(start_job, major):
    job = start_job(major=major)
    result = job.capture(
        f"driver id={DRIVER_LAUNCH} start=110 end=190 correlation=5",
        f"runtime id={LAUNCH} start=100 end=200 correlation=5",
        f"runtime id={GET_DEVICE} start=210 end=220 correlation=6",
        "runtime id=9999 start=230 end=240 correlation=7",
        "future",
        kernel("_Z5scaleIfEvPT_i", 300, 1300, "device=1 correlation=5"),
        kernel("f", 1400, 1500),
        "copy direction=1 bytes=5000000000 start=2000 end=2100 stream=8 correlation=8",
        "peer_copy bytes=64 start=2200 end=2300 stream=8",
        "set bytes=16 start=2400 end=2500 stream=8",
    )
    assert (result.code, result.column("dropped")) == (0, [0]), result.err
    assert job.source(result) == {"name": "gpu", "method": "cupti", "note": ""}
    launch, inner, _, scale, _, copy, peer, memset = events = job.events()
    assert [event.name for event in events] == [
        *["cudaLaunchKernel", "cuLaunchKernel", "runtime call 9999"],
        *["void scale<float>(float*, int)", "f", "Memcpy HtoD", "Memcpy PtoP", "Memset"],
    ]
    assert (inner.parent, inner.thread) == (launch.name, launch.thread)
    assert str(job.worker.pid) in launch.thread
    assert launch.args["correlation"] == 5
    assert scale.args == {
        **{"correlation": 5, "device": 1, "stream": 7, "grid": "128,2,3", "block": "32,4,5"},
        "launched_by": "command",
    }
    assert "GPU 1 stream 7" in scale.thread
    assert scale.end_ns - scale.start_ns == pytest.approx(1000, abs=2)
    assert [event.args["bytes"] for event in (copy, peer, memset)] == [5_000_000_000, 64, 16]
    assert job.events("span")[-1].holds(memset)
    assert job.do()["silenced"] == 1
    job.wait_until_released()


def test_a_graphs_nodes_share_its_launch_and_may_overlap_in_each_capture(start_job):
    job = start_job()
    for _ in range(2):
        result = job.capture(
            f"runtime id={GRAPH_LAUNCH} start=100 end=200 correlation=9",
            kernel("a", 300, 900, "graph=4 correlation=9"),
            kernel("b", 400, 500, "graph=4 correlation=9"),
            kernel("c", 900, 950, "graph=4 correlation=9"),
        )
        assert result.code == 0, result.err
        a, b, c = nodes = job.events("gpu_kernel")
        assert {(node.args["graph"], node.args["launched_by"]) for node in nodes} == {
            (4, "command")
        }
        assert a.thread == c.thread != b.thread
        assert not b.parent


def test_work_whose_id_an_older_cupti_got_wrong_is_linked_to_no_call(start_job):
    job = start_job(major=12)
    job.capture(
        f"runtime id={LAUNCH} start=100 end=200 correlation=5",
        f"runtime id={GRAPH_LAUNCH} start=300 end=400 correlation=6",
        f"runtime id={GRAPH_LAUNCH} start=500 end=600 correlation=7",
        f"runtime id={GRAPH_LAUNCH} start=700 end=800 correlation=7",
        f"runtime id={GRAPH_LAUNCH} start=900000 end=900100 correlation=8",
        kernel("plain", 1000, 1100, "correlation=5"),
        kernel("node", 1200, 1300, "graph=4 correlation=6"),
        kernel("plain_with_a_graphs_id", 1400, 1500, "correlation=6"),
        kernel("node_with_a_plain_id", 1600, 1700, "graph=4 correlation=5"),
        kernel("node_of_two_launches", 1800, 1900, "graph=4 correlation=7"),
        kernel("node_before_its_launch", 2000, 2100, "graph=4 correlation=8"),
    )
    kernels = job.events("gpu_kernel")
    assert len(kernels) == 6
    assert [each.name for each in kernels if "launched_by" in each.args] == ["plain", "node"]


def test_reordered_buffers_are_sorted_and_only_late_ones_take_another_lane(start_job):
    job = start_job()
    capture = job.recording()
    job.do("mark", kernel("late", 100_000, 200_000), "keep")
    earlier, later = kernel("first", 300_000, 400_000), kernel("second", 500_000, 600_000)
    job.do(earlier, "hold", later, "hold", "release")
    wait_until(lambda: len(job.events()) == 2, "the kernels arrive during the capture")
    job.do("return_kept", kernel("last", 700_000, 800_000), "hold")
    assert capture.interrupt().code == 0
    late, first, second, last = events = job.events()
    assert [event.name for event in events] == ["late", "first", "second", "last"]
    assert first.thread == second.thread == last.thread != late.thread


def test_nvtx_ranges_nest_overlap_and_are_cut_at_the_end(start_job):
    job = start_job()
    result = job.capture(
        "pop id=99 at=50",
        *["push id=1 name=outer at=100", "push id=2 name=inner at=200", "hold"],
        *["pop id=2 at=300", "instant id=3 name=moment at=350", "push id=4 name=across at=400"],
        *["pop id=1 at=500", "pop id=4 at=600", "push id=5 name=open at=700"],
        *["hold", "release"],
    )
    assert result.code == 0, result.err
    outer, inner, moment, across, still_open = events = job.events()
    assert [event.name for event in events] == ["outer", "inner", "moment", "across", "open"]
    assert inner.parent == moment.parent == "outer"
    assert outer.thread != across.thread
    assert all(str(job.worker.pid) in event.thread for event in events)
    assert [event for event in events if event.cut] == [still_open]


def test_each_kind_of_loss_is_counted_and_named(start_job):
    job = start_job()
    result = job.capture(
        *["drop count=40", kernel("kept", 100, 200), "keep", kernel("fine", 300, 400)],
        *["invalid", kernel("unread", 500, 600)],
    )
    assert (result.code, result.column("dropped"), job.names()) == (3, [42], ["fine"])
    assert job.source(result)["note"].split("; ") == [
        "records that CUPTI dropped for want of buffers: 40",
        "buffers that could not be read to their end: 1",
        "buffers that CUPTI did not give back: 1",
    ]
    job.do("return_kept")

    result = job.capture("kernel name=timeless count=2", kernel("backwards", 200, 100))
    assert (result.code, result.column("dropped"), job.names()) == (3, [3], [])
    assert job.source(result)["note"].startswith("records without times")
    assert job.capture(kernel("fine", 1, 2)).code == 0


def test_work_that_is_unfinished_at_the_end_is_cut_or_counted_and_queued_work_is_neither(start_job):
    job = start_job()
    queued = "kernel name=queued stream=7 correlation=2 count=5"
    result = job.capture("kernel name=running stream=7 correlation=1 start=100", queued, "hold")
    assert (result.code, result.column("dropped")) == (0, [0]), result.err
    assert [(event.name, event.cut) for event in job.events()] == [("running", True)]

    result = job.capture(queued, "hold")
    assert (result.code, result.column("dropped")) == (3, [1])
    assert "had not finished" in job.source(result)["note"]


@pytest.mark.parametrize("major", [12, 13])
def test_buffers_stay_within_the_cap_and_what_does_not_fit_is_counted(start_job, major):
    job = start_job(major=major, PROFCTL_BUFFER_MB="4")
    result = job.capture(kernel("k", 100, 105, "count=20000 every=10 hold=1"))
    (dropped,) = result.column("dropped")
    assert result.code == 3
    assert 0 < dropped == 20000 - result.counts["k"]
    state = job.do()
    assert state["lent_bytes"] == 0
    if major == 13:
        assert state["refusals"] == dropped
        assert state["peak_bytes"] <= (4 << 20) / 8
    else:
        assert "found no room" in job.source(result)["note"]
        assert result.counts["k"] * 200 <= (4 << 20) / 8


def test_a_flood_that_fits_arrives_whole(start_job):
    job = start_job()
    result = job.capture(kernel("k", 100, 105, "count=20000 every=10"))
    assert (result.code, result.counts["k"]) == (0, 20000), result.err


def test_a_snapshot_during_a_capture_forces_no_flush(lab, start_job):
    job = start_job(PROFCTL_FLIGHT_RECORDER="1")
    capture = job.recording()
    before = job.do("mark", kernel("k", 100, 200), "hold")
    snapshot = lab.run(
        "snapshot", "--workers", job.worker.address, "--timeout", 30, "-o", "past.pctl"
    )
    assert snapshot.code == 0, snapshot.err
    after = job.do()
    assert (after["forced_flushes"], after["kinds"]) == (before["forced_flushes"], 7)
    assert capture.interrupt().code == 0
    assert job.names() == ["k"]
