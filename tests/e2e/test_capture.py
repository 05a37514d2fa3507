"""What a capture of healthy workers holds and prints."""

import json
import os
import pty
import signal

import pytest

from e2e.timing import LONG_TIMEOUT, SANITIZED, punctual_capture
from harness import wait_until


def chrome_events(lab, *flags):
    exported = lab.run("export", lab.output, "--format", "chrome", "-o", "-", *flags)
    return json.loads(exported.out)["traceEvents"]


def spans_named(events, name):
    return [event for event in events if event["ph"] == "X" and event["name"] == name]


def test_every_span_of_every_worker_is_in_the_file(lab):
    workers = [lab.worker(rank) for rank in (2, 0, 1)]
    capture = lab.recording(workers)
    for worker, count in zip(workers, (300_000, 1, 5000), strict=True):
        worker.do(f"spans {count}")
    result = capture.interrupt()

    assert (result.code, result.err) == (0, "")
    assert result.json["schema"] == 1
    assert result.json["complete"] is True
    assert result.json["findings"] == []
    assert result.column("rank") == [0, 1, 2]
    assert result.column("spans") == [1, 5000, 300_000]
    assert result.column("dropped") == result.column("samples") == [0, 0, 0]
    assert result.column("status") == ["ok"] * 3
    assert result.column("pid") == [workers[i].pid for i in (1, 2, 0)]
    assert result.column("address") == [workers[i].address for i in (1, 2, 0)]
    assert set(result.column("host")) == {os.uname().nodename}
    (op,) = result.json["ops"]
    assert (op["name"], op["count"], op["self_ns"]) == ("work", 305_001, op["total_ns"])
    assert op["min_ns"] <= op["p50_ns"] <= op["p99_ns"] <= op["max_ns"] <= op["total_ns"]
    assert lab.run("summary", "--json", lab.output).json == result.json


@pytest.mark.serial
def test_a_timed_capture_ends_by_itself_and_no_worker_starts_or_ends_early(lab):
    workers = [lab.worker(rank, args=[rank * 5 * 10**9, 0]) for rank in range(3)]
    for worker in workers:
        worker.do("steps 2000 0")
    result = punctual_capture(lab, workers, "--duration", "400ms")

    assert result.code == 0
    assert result.json["interrupted"] is False
    # Each was told the same moment in its own clock. Had the offsets of 5 s been left out, or
    # applied backwards, the windows would not meet.
    assert max(result.column("start_ns")) < min(result.column("end_ns"))
    assert min(result.column("steps")) > 0
    assert [worker.do("is_recording") for worker in workers] == ["0"] * 3


def test_each_kind_of_event_arrives_with_its_arguments(lab):
    worker = lab.worker(0)
    capture = lab.recording([worker])
    worker.do("one_of_each")
    result = capture.interrupt()

    names = ["step", "phase", "typed", "dynamic", "all_reduce", "send", "request"]
    assert result.counts == dict.fromkeys(names, 1)
    assert (result.column("steps"), result.column("instants")) == ([1], [2])
    events = {event["name"]: event for event in chrome_events(lab)}
    assert events["typed"]["args"] == {
        "int": -3,
        "uint": 4,
        "double": 0.5,
        "bool": True,
        "text": "five",
    }
    assert events["step"]["args"] == {"step": 7}
    assert events["all_reduce"]["args"] == {"group": "dp", "sequence": 0}
    assert events["send"]["args"] == {"group": "pp", "sequence": 0, "peer": 3}
    assert list(events["loss"]["args"].values()) == [1.25]
    assert events["checkpoint"]["args"] == {"path": "/a"}
    assert events["request"]["args"] == {"id": 9}
    assert events["request"]["tid"] != events["typed"]["tid"] == events["step"]["tid"]


@pytest.mark.parametrize(
    ("flag", "names"),
    [
        ("--no-kernel", {"step", "phase", "all_reduce", "send"}),
        ("--no-step", {"typed", "dynamic", "request"}),
    ],
)
def test_categories_can_be_switched_off(lab, flag, names):
    worker = lab.worker(0)
    capture = lab.recording([worker], flag)
    worker.do("one_of_each")
    assert set(capture.interrupt().counts) == names


def test_a_source_that_a_worker_lacks_is_named_and_makes_the_capture_partial(lab):
    (lab.folder / "libcuda.so.1").touch()  # It hides any real driver.
    worker = lab.worker(0, LD_LIBRARY_PATH=str(lab.folder))
    worker.do("steps 2000 0")
    result = lab.capture([worker], "--gpu", "--num-steps", 1, "--duration", 60)
    assert result.code == 3
    [[source]] = result.column("unavailable")
    assert source["name"] == "use_gpu_profiler"
    assert f"use_gpu_profiler is unavailable: {source['reason']}" in result.err
    assert lab.capture([worker], "--all", "--num-steps", 1, "--duration", 60).code == 0


def test_num_steps_keeps_the_same_steps_on_every_rank(lab):
    workers = [lab.worker(rank) for rank in range(3)]
    for lag, worker in enumerate(workers):
        worker.do(f"steps 3000 {10 * lag}")
    result = lab.start_capture(workers, "--num-steps", 7).wait()

    assert (result.code, result.json["interrupted"]) == (0, False)
    assert result.column("steps") == [7, 7, 7]
    assert result.counts == {"step": 21, "work": 63}
    kept = [
        [step["args"]["step"] for step in spans_named(chrome_events(lab, "--ranks", rank), "step")]
        for rank in range(3)
    ]
    assert kept[0] == kept[1] == kept[2] == list(range(kept[0][0], kept[0][0] + 7))


def test_skipped_steps_pass_before_those_that_are_kept(lab):
    worker = lab.worker(0)
    worker.do("steps 3000 0")

    def last_step():
        return lab.run("status", "--json", "-w", worker.address).column("last_step")[0]

    wait_until(last_step, "it takes steps")
    before = last_step()["number"]
    result = lab.start_capture([worker], "--skip-steps", 300, "--num-steps", 3).wait()
    assert (result.code, result.counts) == (0, {"step": 3, "work": 9})
    kept = [step["args"]["step"] for step in spans_named(chrome_events(lab), "step")]
    assert min(kept) > before + 300
    refused = lab.capture([worker], "--skip-steps", 4)
    assert (refused.code, "needs --num-steps" in refused.err) == (2, True)


def test_fewer_steps_than_asked_make_the_capture_partial(lab):
    worker = lab.worker(0)
    worker.do("steps 2000 0")
    result = lab.capture([worker], "--num-steps", 100_000, "--duration", 0.3)
    assert result.code == 3
    assert f"only {result.column('steps')[0]} of the 100000 steps" in result.err


def test_an_idle_job_is_no_success_and_says_where_it_stands(lab):
    worker = lab.worker(0)
    worker.do("hang_in_collective 12 812")
    capture = lab.start(
        "capture", "-w", worker.address, "-d", "1h", *LONG_TIMEOUT, "-o", lab.output
    )
    worker.wait_recording()
    result = capture.interrupt()

    assert result.code == 3
    assert "nothing was recorded" in result.err
    assert "rank 0 was idle" in result.out
    assert "in step 12" in result.out
    assert "in all_reduce #812" in result.out
    assert lab.run("export", lab.output, "--format", "csv", "-o", "-").code == 3
    allowed = lab.run("summary", "--json", "--allow-partial", lab.output)
    assert (allowed.code, allowed.json["complete"]) == (0, False)
    (collective,) = allowed.column("last_collectives")[0]
    assert (collective["group"], collective["number"], collective["inside"]) == ("dp", 812, True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_capture_early_and_keeps_a_whole_file(lab, number):
    worker = lab.worker(0)
    capture = lab.recording([worker])
    worker.do("spans 10")
    capture.signal(number)

    assert capture.wait().code == 0
    summary = lab.run("summary", "--json", lab.output)
    assert (summary.code, summary.counts, summary.json["interrupted"]) == (0, {"work": 10}, True)
    assert worker.do("is_recording") == "0"


def test_spans_that_cross_the_edges_never_misnest(lab):
    worker = lab.worker(0)
    worker.do("begin before")
    capture = lab.recording([worker])
    for command in ["begin inside_before", "end", "end", "begin open", "spans 2", "begin inner"]:
        worker.do(command)
    first = capture.interrupt()
    cuts = {op["name"]: (op["count"], op["cut"]) for op in first.json["ops"]}
    assert cuts == {"inside_before": (1, 0), "open": (1, 1), "work": (2, 0), "inner": (1, 1)}

    worker.do("end")
    capture = lab.recording([worker])
    for command in ["spans 1", "end", "begin after", "end"]:
        worker.do(command)
    assert capture.interrupt().counts == {"open": 1, "work": 1, "after": 1}
    spans = {event["name"]: event for event in chrome_events(lab) if event["ph"] == "X"}
    outer, work, after = spans["open"], spans["work"], spans["after"]
    assert outer["ts"] == 0
    assert "cut" in outer["args"]
    assert work["ts"] + work["dur"] < outer["dur"] < after["ts"]


@pytest.mark.parametrize("ending", ["exit", "stay"])
def test_five_thousand_threads_lose_nothing(lab, ending):
    threads = 500 if SANITIZED else 5000
    worker = lab.worker(0)
    capture = lab.recording([worker])
    worker.do(f"threads {threads} 20 {ending}")
    result = capture.interrupt()
    assert (result.code, result.counts) == (0, {"thread": threads, "work": 20 * threads})
    assert len({span["tid"] for span in spans_named(chrome_events(lab), "thread")}) == threads


HOSTILE = [b'"quoted",\\', b"line\nbreak\r", b"nul\0inside", b"bad\xff\xc0", b"\x1b[2Jclear"]


def test_any_bytes_are_a_name_and_stay_text(lab):
    worker = lab.worker(0, PROFCTL_JOB="job\x1b[31m")
    capture = lab.recording([worker])
    for name in HOSTILE:
        worker.do(f"named {name.hex()}")
    result = capture.interrupt()

    assert set(result.counts) == {name.decode(errors="backslashreplace") for name in HOSTILE}
    assert {e["name"] for e in chrome_events(lab) if e["ph"] == "X"} == set(result.counts)
    printed = lab.run("summary", lab.output).out
    printed += lab.run("status", *LONG_TIMEOUT, "-w", worker.address).out
    assert all(line.isprintable() for line in printed.split("\n"))
    assert r"line\x0abreak" in printed


def test_a_huge_argument_is_cut_and_marked(lab):
    worker = lab.worker(0)
    capture = lab.recording([worker])
    worker.do("huge 50000000")
    assert capture.interrupt().code == 0
    blob = spans_named(chrome_events(lab), "huge")[0]["args"]["blob"]
    assert blob.endswith("xxx...[cut from 50000000 bytes]")
    assert len(blob) <= 1024


def test_the_summary_shows_workers_steps_and_ops_and_the_next_command(lab):
    worker = lab.worker(3)
    worker.do("steps 2000 0")
    flags = ["--num-steps", 5, *LONG_TIMEOUT, "-o", "my job.pctl"]
    result = lab.run("capture", "-w", worker.address, *flags)

    assert (result.code, result.err) == (0, "")
    rows = [line.split() for line in result.out.splitlines()]
    assert ["3", worker.address, "ok", "20", "0", "5"] in [row[:6] for row in rows]
    assert ["work", "15"] in [row[:2] for row in rows]
    path = f"{lab.command.parent}:{os.environ['PATH']}"
    assert lab.spawn(["sh", "-c", result.out.splitlines()[-1]], {"PATH": path}).wait() == 0
    assert (lab.folder / "my job.pftrace").stat().st_size > 0


def test_without_an_output_each_capture_gets_a_new_file(lab):
    worker = lab.worker(0)
    command = ["capture", "-w", worker.address, "-d", "1ms", *LONG_TIMEOUT, "--json"]
    files = {lab.run(*command).json["file"] for _ in range(2)}
    assert files == {path.name for path in lab.folder.iterdir()}
    assert len(files) == 2


def test_a_terminal_gets_a_progress_line_that_is_erased(lab):
    worker = lab.worker(0)
    terminal, child_side = pty.openpty()
    capture = lab.recording([worker], stderr=child_side, env={"TERM": "xterm"})
    worker.do("spans 1234")
    shown = b""
    while b"1,234 events" not in shown:
        shown += os.read(terminal, 4096)
    assert capture.interrupt().code == 0
    while not shown.endswith(b"\r\x1b[K"):
        shown += os.read(terminal, 4096)
    os.close(child_side)
    os.close(terminal)
    assert b"\rRecording: " in shown
    assert b"\n" not in shown


def test_status_tells_who_workers_are_and_changes_after_serving_began(lab):
    worker = lab.worker(PROFCTL_JOB="nightly")
    assert lab.run("status", "--json", *LONG_TIMEOUT, "-w", worker.address).column("rank") == [-1]
    worker.do("identify 5 stage1")
    worker.do("one_of_each")
    status = lab.run("status", "--json", *LONG_TIMEOUT, "-w", worker.address)

    assert status.code == 0
    (shown,) = status.json["workers"]
    assert (shown["rank"], shown["world_size"], shown["role"]) == (5, 8, "stage1")
    assert (shown["job"], shown["status"], shown["pid"]) == ("nightly", "ok", worker.pid)
    assert (shown["last_step"]["number"], shown["last_step"]["inside"]) == (7, False)
    lab.recording([worker])
    busy = lab.run("status", "--json", *LONG_TIMEOUT, "-w", worker.address)
    assert (busy.code, busy.column("status")) == (0, ["busy"])
