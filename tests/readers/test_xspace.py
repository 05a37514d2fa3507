"""XSpaces from the export and from live agents, as JAX and TensorFlow read them."""

import itertools
import json
import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import ISOLATED, records, wait_until
from readers.captures import END_NS, WALL_NS, Event, Track, Worker, sample, tied_spans, walk

SCRIPT = Path(__file__).with_name("read_xspace.py")
SETTINGS = {"NO_GCE_CHECK": "true", "JAX_PLATFORMS": "cpu", "TF_CPP_MIN_LOG_LEVEL": "2"}

ARGS = [("n", -3), ("n", 2**63), ("ratio", 0.5), ("on", True), (b"k\xff", b"v\0\xfe")]
INSIDE = [
    Event("aten::mm", 2500, 2550, args=ARGS),
    Event("saved", 3000, kind="marker"),
    sample(3500, "main"),
    Event(b'nul\0"bad"\xff', 4000, 4001),
]
STEP = Event("step", 1000, 90_000, INSIDE, kind="step", args=[("step", 7)])
TIED = tied_spans(2, unit=350)
WORKERS = [
    Worker(0, [Track([STEP]), Track([Event("copy", 500)], "copies", tid=0)]),
    Worker(1, [Track(TIED), Track([Event("again", 1, 2)], "reused")], offset=10**10, dropped=12),
]
PLANES = [f"/device:CUSTOM:{n} rank {n} (host{n}, pid 41)" for n in range(2)]
RANK_0 = [
    ["main (tid 41)", "step", 1000, 89_000],
    ["main (tid 41)", "aten::mm", 2500, 50],
    ["main (tid 41)", "saved", 3000, 0],
    ["main (tid 41)", 'nul\\x00"bad"\\xff', 4000, 1],
    ["copies", "copy", 500, END_NS - 500],
]
PHASES = ["load_batch", "forward", "backward", "optimizer"]
IN_A_STEP = dict.fromkeys(["step", *PHASES, "loss", "all_reduce"], 1)
IN_A_STEP |= {"matmul": 5, "relu": 1, "relu_backward": 1}


@pytest.fixture(scope="module")
def run():
    """Runs read_xspace.py in a library's environment."""
    if not all(map(shutil.which, ["ip", "unshare", "nsenter"])):
        pytest.skip("needs ip, unshare and nsenter")
    if subprocess.run([*ISOLATED, "true"]).returncode != 0:
        pytest.skip("TensorFlow runs only in a network namespace, and this machine allows none")

    def run(library, *args, under=ISOLATED):
        variable = f"PROFCTL_TEST_{library.upper()}"
        prefix = os.environ.get(variable) or pytest.skip(f"{variable} is not set")
        words = [*under, Path(prefix, "bin/python"), "-I", SCRIPT, *args]
        env = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")} | SETTINGS
        out = subprocess.run(words, env=env, stdout=subprocess.PIPE, check=True, timeout=300).stdout
        return json.loads(re.search(rb"^RESULT (.*)", out, re.M)[1])

    return run


def with_gpu(write_capture):
    """Two workers, each with a thread, and a kernel on stream 7 of its device 1."""
    script = []
    for worker in range(2):
        script += [f"worker {worker} 0 {END_NS} 0 0"]
    for worker in range(2):
        script += [f"chunk {worker} {END_NS}", "track 1 41 x 0 0 0"]
        script += [f"begin 0 x{b'launch'.hex()} 100", "end 200"]
        script += [f"track {1 << 62 | 1 << 32 | 7} 0 x 0 0 0"]
        script += [f"begin 12 x{b'gemm'.hex()} 300 x{b'correlation'.hex()} i 5", "end 900", "seal"]
    path = write_capture([]).with_name("gpu.pctl")
    program = Path(os.environ["PROFCTL_TEST_BIN"], "tests/readers/write_capture")
    subprocess.run([program, path], input="\n".join(script) + "\n", text=True, check=True)
    return path


@pytest.fixture(scope="module")
def files(write_capture, export):
    capture = write_capture(WORKERS, unreachable=["down:7470"])
    gpu = with_gpu(write_capture)
    exports = {
        "all": [capture],
        "one": [capture, "--ranks", "0"],
        "gpus": [gpu],
        "one gpu": [gpu, "--ranks", "1"],
    }
    return {
        name: export(source, "xspace", *flags, suffix=".xplane.pb", partial=True)
        for name, (source, *flags) in exports.items()
    }


@pytest.fixture(scope="module")
def jax(run, files):
    return dict(zip(files, run("jax", "jax", *files.values()), strict=True))


@pytest.fixture(scope="module")
def viewer(run, files):
    return dict(zip(files, run("tensorflow", "tensorflow", *files.values()), strict=True))


def rows(plane):
    return [[line, *event[:3]] for line, events in plane["lines"] for event in events]


def test_each_worker_has_a_plane_that_says_who_it_is(jax):
    assert list(jax["all"]) == [*PLANES, "Task Environment"]
    assert list(jax["one"]) == ["/host:CPU", "Task Environment"]
    assert (
        jax["all"][PLANES[1]]["stats"].items()
        >= {"rank": 1, "host": "host1", "pid": 41, "dropped": 12}.items()
    )
    times = jax["all"]["Task Environment"]["stats"]
    assert times == {"profile_start_time": WALL_NS, "profile_stop_time": WALL_NS + END_NS}


def test_names_times_and_arguments(jax):
    assert rows(jax["all"][PLANES[0]]) == rows(jax["one"]["/host:CPU"]) == RANK_0
    stats = {e[0]: e[3] for _, events in jax["one"]["/host:CPU"]["lines"] for e in events}
    assert stats["step"] == {"_r": 1, "step_num": 7}
    assert stats["aten::mm"] == {
        "n": -3,
        "n#2": 2**63,
        "ratio": 0.5,
        "on": 1,
        "k\\xff": "v\\x00\\xfe",
    }
    assert stats["copy"] == {"cut": "end"}


def test_events_are_in_the_order_of_their_starts_with_outer_ones_first(jax):
    expected = [["main (tid 41)", e.name, e.start, e.end - e.start] for e, _ in walk(TIED)]
    assert rows(jax["all"][PLANES[1]]) == [*expected, ["reused (tid 41)", "again", 1, 1]]


def test_the_trace_viewer_shows_every_worker(jax, viewer):
    for name in ("all", "one", "gpus", "one gpu"):
        written = [
            # The converter adds its number to the name of a step.
            [plane, line, "step 7" if event == "step" else event, start * 1000, length * 1000]
            for plane, content in jax[name].items()
            for line, event, start, length in rows(content)
        ]
        assert sorted(viewer[name]["events"]) == sorted(written)


def test_losses_are_warnings(viewer):
    dropped, unreachable = viewer["all"]["warnings"]
    assert "rank 1: 12 events were dropped" in dropped
    assert "down:7470" in unreachable
    assert viewer["all"]["hosts"] == ["host0", "host1"]


def test_streams_are_on_gpu_planes(jax):
    assert list(jax["one gpu"]) == ["/host:CPU", "/device:GPU:1", "Task Environment"]
    for gpu in (
        jax["one gpu"]["/device:GPU:1"],
        jax["gpus"]["/device:GPU:3 rank 1 (host1, pid 41) GPU 1"],
    ):
        assert gpu["lines"] == [["Stream #7", [["gemm", 300, 600, {"correlation_id": 5}]]]]
        assert (gpu["stats"]["rank"], gpu["stats"]["device"]) == (1, 1)


def test_a_large_export_keeps_every_name(write_capture, export, run):
    """Too large for memory, and with more names than the writer remembers."""
    spans = [
        Event(f"{n % 30_000:0100}", n, n + 1, args=[("text", "x" * 200)]) for n in range(60_000)
    ]
    tracks = [Track(spans[n : n + 1000]) for n in range(0, len(spans), 1000)]
    path = export(write_capture([Worker(0, tracks)]), "xspace")
    assert path.stat().st_size > 16 << 20
    (space,) = run("jax", "jax", path)
    assert [row[1:3] for row in rows(space["/host:CPU"])] == [[e.name, e.start] for e in spans]


def test_more_than_two_gigabytes_is_refused(lab, write_capture):
    wide = Event("wide", 1, 2, args=[("text", "x" * 500_000)])
    data = write_capture([Worker(0, [Track([wide])])]).read_bytes()
    offsets = [offset for offset, _, _ in records(data)]
    start, end = max(itertools.pairwise(offsets), key=lambda pair: pair[1] - pair[0])
    lab.output.write_bytes(data[:start] + data[start:end] * 4400 + data[end:])
    result = lab.run("export", lab.output, "--format", "xspace", "-o", "big.xplane.pb")
    assert result.code != 0
    assert all(words in result.err for words in ["2 GB limit", "--ranks", "--from/--to"])
    assert list(lab.folder.iterdir()) == [lab.output]


def test_the_stock_client_captures_the_example(lab, run):
    train = lab.bin / "examples/data_parallel/train"
    host = lab.spawn([*ISOLATED, "sh", "-c", "echo ready; read line"])
    assert host.stdout.readline() == "ready\n"
    inside = ["nsenter", f"--target={host.pid}", "--user", "--net", "--preserve-credentials"]
    logs = [lab.folder / f"rank{rank}.log" for rank in range(2)]
    for rank, log in enumerate(logs):
        env = {"RANK": str(rank), "WORLD_SIZE": "2", "SLOW_RANK": "1", "PROFCTL_JOB": "xspace"}
        with log.open("w") as out:
            lab.spawn(
                [*inside, train], env | {"PROFCTL_LISTEN": f"127.0.0.1:{9000 + rank}"}, stdout=out
            )
    wait_until(lambda: all("loss" in log.read_text() for log in logs), "both ranks train")

    logdir = lab.folder / "logs"
    addresses = "127.0.0.1:9000,127.0.0.1:9001"
    text = run("tensorflow", "capture", addresses, logdir, "3000", under=inside)
    assert re.match(r"Time: .*\nWorker: rank 0 .*\nNow: .*step \d+.*\nSteps: \d+ begun", text)
    paths = sorted(logdir.glob("plugins/profile/*/*"))
    assert [path.name for path in paths] == [f"127.0.0.1_{port}.xplane.pb" for port in (9000, 9001)]

    for rank, space in enumerate(run("jax", "jax", *paths)):
        plane = space["/host:CPU"]
        assert (plane["stats"]["rank"], plane["stats"]["dropped"]) == (rank, 0)
        ((_, events),) = plane["lines"]
        steps = [i for i, event in enumerate(events) if event[0] == "step"]
        numbers = [events[i][3]["step_num"] for i in steps]
        assert len(numbers) > 1
        assert numbers == list(range(numbers[0], numbers[-1] + 1))
        whole = Counter(event[0] for event in events[steps[0] : steps[-1]])
        assert whole == {name: count * (len(steps) - 1) for name, count in IN_A_STEP.items()}
