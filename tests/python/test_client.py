"""profctl.capture, profctl.snapshot and profctl.load, against the C++ test worker."""

import os
import signal
import sys
from pathlib import Path

import pytest

from harness import Running

PRELUDE = """
import json, os, sys, warnings
import profctl

def show(*values):
    print(json.dumps(values))

def raised(call, *args, **keywords):
    try:
        call(*args, **keywords)
    except Exception as error:
        return type(error).__name__, str(error)

def show_events(capture, **choice):
    show({name: list(column) for name, column in capture.events(**choice).items()})
"""

# As recorded, and as they come back where that differs.
NAMES = [
    *(b"a,b", b'say "hi"', b'"', b"two\nlines", b"cr\r\nlf", b"\r", b"semi;colon", b"\ttab"),
    *(b"=1+1", b"-x", b"+", b"@", b"'quoted", b"''", b'=",\n', b" padded ", "µs\u2028".encode()),
    *(b" \n=1", b"\x1b[2J\x7f\xc2\x9b", b"\\u001b", b"=\\u001b", b"\\\x1b\\\\u"),
]
SPELLED = {b"bad\xff": "bad\\xff", b"nul\0": "nul\\x00"}


def start(lab, env, script, *args):
    return Running(lab.spawn([sys.executable, "-c", PRELUDE + script, *args], env))


@pytest.fixture
def python(installed, package_env):
    """Runs a script that must succeed."""

    def run(script, *args):
        result = start(installed, package_env, script, *args).wait()
        assert result.code == 0, result.err
        return result

    return run


@pytest.fixture(scope="module")
def recorded(make_installed, tmp_path_factory):
    """A file in which rank 0 has one event of each kind, and rank 1 awkward names."""
    lab = make_installed(tmp_path_factory.mktemp("recorded"))
    try:
        workers = [lab.worker(0), lab.worker(1), lab.worker()]
        capture = lab.recording(workers)
        workers[0].do("one_of_each")
        for name in [*NAMES, *SPELLED]:
            workers[1].do(f"named {name.hex()}")
        workers[2].do("spans 20000")
        assert capture.interrupt().code == 0
    finally:
        lab.close()
    return lab.output


def rows_of(result, kinds=None):
    (columns,) = result.json
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return [
        row
        for row in rows
        if (row["kind"] in kinds if kinds else row["kind"] not in ("off_cpu", "wall_sample"))
    ]


def test_load_gives_the_commands_summary(python, installed, recorded):
    (installed.folder / "-a file").symlink_to(recorded)
    result = python("""
capture = profctl.load("-a file", group_by="rank", sort="count")
os.chdir("/")
show(str(capture.path), capture.complete, capture.summary, len(capture.events()["name"]))
""")
    path = installed.folder / "-a file"
    summary = installed.run("summary", "--json", "--group-by", "rank", "--sort", "count", path)
    assert result.json[:3] == [str(path), True, summary.json]
    assert result.json[3] > 20000
    assert result.err == ""


def test_events_have_kinds_nesting_and_typed_arguments(python, installed, recorded):
    rows = rows_of(python("show_events(profctl.load(sys.argv[1]), ranks=0)", recorded))
    named = {row["name"]: row for row in rows}
    assert {row["rank"] for row in rows} == {0}
    typed = named["typed"]
    assert (typed["kind"], typed["depth"], typed["parent"]) == ("span", 2, "phase")
    assert typed["args"] == {"int": -3, "uint": 4, "double": 0.5, "bool": True, "text": "five"}
    assert (named["loss"]["kind"], named["loss"]["args"]) == ("counter", {"value": 1.25})
    assert named["phase"]["args"] == {}
    assert named["request"]["thread"] != typed["thread"]

    ops = installed.run("summary", "--json", recorded).json["ops"]
    (op,) = (op for op in ops if op["name"] == "typed")
    assert (typed["duration_ns"], typed["self_ns"]) == (op["total_ns"], op["self_ns"])


def test_names_survive(python, recorded):
    rows = rows_of(python("show_events(profctl.load(sys.argv[1]), ranks=[1])", recorded))
    assert [row["name"] for row in rows] == [*(name.decode() for name in NAMES), *SPELLED.values()]
    for row in rows[:-1]:  # JSON has a spelling of its own for a NUL.
        assert row["args"] == {row["name"]: row["name"]}


def test_choosing_ranks_and_times(python, recorded):
    both = rows_of(python("show_events(profctl.load(sys.argv[1]), ranks='0-1')", recorded))
    assert {row["rank"] for row in both} == {0, 1}
    first, last = [row for row in both if row["rank"] == 1][3:6:2]
    start, end = first["start_ns"], last["start_ns"] + last["duration_ns"]
    choice = f"ranks=range(1, 2), start={start / 1e9}, end='{end + 1}ns'"
    rows = rows_of(python(f"show_events(profctl.load(sys.argv[1]), {choice})", recorded))
    assert [row["name"].encode() for row in rows] == NAMES[3:6]
    assert rows[0]["start_ns"] == start


def test_columns_are_compact(python, recorded):
    count, unknown_ranks, size = python(
        """
import tracemalloc
capture = profctl.load(sys.argv[1])
capture.events(ranks=0)
tracemalloc.start()
events = capture.events()
size, _ = tracemalloc.get_traced_memory()
show(len(events["name"]), events["rank"].count(-1), size)
""",
        recorded,
    ).json
    assert unknown_ranks >= 20000
    assert size / count < 150  # An object for each cell would take over 700 bytes.


@pytest.mark.serial
def test_capture_passes_its_keywords_on(python, installed):
    workers = [installed.worker(rank, PROFCTL_JOB="--all") for rank in range(2)]
    for worker in workers:
        worker.do("steps 2000 0")
    result = python(
        """
steps = profctl.capture(sys.argv[1:], num_steps=3, job="--all", timeout="30s", kernel=False,
                        output="-$(o) \\udcff.pctl", sample_hz=10, sort="max")
timed = profctl.capture(",".join(sys.argv[1:]), 0.2, timeout=30, step=False, extended=True)
show(steps.path.name, steps.summary, str(timed.path), timed.summary)
""",
        *(worker.address for worker in workers),
    )
    name, steps, path, timed = result.json
    assert name == "-$(o) \udcff.pctl"
    assert {str(file) for file in installed.folder.iterdir()} == {
        f"{installed.folder}/{name}",
        path,
    }
    assert [worker["steps"] for worker in steps["workers"]] == [3, 3]
    assert "work" not in {op["name"] for op in steps["ops"]}
    assert steps["sort"] == "max"
    assert (timed["complete"], [op["name"] for op in timed["ops"]]) == (True, ["work"])
    assert all(worker["process_counters"] for worker in timed["workers"])
    assert result.err == ""


def test_snapshot_fetches_the_past(python, installed):
    worker = installed.worker(0, PROFCTL_FLIGHT_RECORDER="1")
    worker.do("spans 5")
    script = """
past = profctl.snapshot(sys.argv[1], "1h", output="past.pctl", timeout=30)
show(past.path.name, past.events()["name"].count("work"), raised(profctl.snapshot, "host", -1))
"""
    name, spans, error = python(script, worker.address).json
    assert (name, spans) == ("past.pctl", 5)
    assert error[0] == "ValueError" and "--last" in error[1]


@pytest.mark.parametrize("command", ["capture", "snapshot"])
def test_there_is_a_keyword_for_every_flag(python, installed, command):
    words = installed.run(command, "--help").out.replace(",", " ").replace("{", " ").split()
    flags = {word[2:].replace("-", "_") for word in words if word.startswith("--")}
    (keywords,) = python(
        f"import inspect; show([*inspect.signature(profctl.{command}).parameters])"
    ).json
    assert set(keywords) == flags - {"help", "json", "top", "tables", "no_step", "no_kernel"}


def test_a_partial_capture_is_marked_and_warned_of(python, installed, new_host):
    worker = installed.worker(0)
    worker.do("steps 2000 0")
    missing = f"{new_host()}:7470"
    result = python(
        """
capture = profctl.capture(sys.argv[1:], num_steps=3, timeout=30)
loaded = [profctl.load(capture.path) for _ in range(2)]
allowed = profctl.load(capture.path, allow_partial=True)
show([each.complete for each in [capture, *loaded, allowed]], "work" in capture.events()["name"])
""",
        worker.address,
        missing,
    )
    assert result.json == [[False] * 4, True]
    warned = [line for line in result.err.splitlines() if "RuntimeWarning" in line]
    assert len(warned) == 3
    assert all(line.startswith("<string>:") and missing in line for line in warned)


def test_a_file_that_changes_after_loading(python, installed, recorded):
    (installed.folder / "copy").write_bytes(recorded.read_bytes())
    cut, gone = python("""
warnings.simplefilter("error")
capture = profctl.load("copy")
os.truncate("copy", os.path.getsize("copy") - 5)
cut = raised(capture.events)
os.remove("copy")
show(cut, raised(capture.events))
""").json
    assert cut[0] == "RuntimeWarning"
    assert "is partial" in cut[1]
    assert gone[0] == "Error"
    assert "No such file" in gone[1]


def test_failures_and_bad_usage(python, installed, recorded, new_host):
    (installed.folder / "text").write_text("not a capture, though long enough to be one")
    nobody = f"{new_host()}:7470"
    cases = {
        "profctl.capture, nobody, 0.1": ("Error", nobody),
        "profctl.load, 'absent'": ("Error", "No such file"),
        "profctl.load, 'text'": ("Error", "text"),
        "profctl.load, ''": ("ValueError", "empty"),
        "profctl.load, 'text', sort='--help'": ("ValueError", "--sort"),
        "profctl.capture, nobody, -1": ("ValueError", "is negative"),
        "profctl.capture, nobody, ''": ("ValueError", "is not a duration"),
        "profctl.capture, nobody, '--help'": ("ValueError", "is not a duration"),
        "profctl.capture, nobody, True": ("ValueError", "duration takes a value"),
        "profctl.capture, nobody, num_steps=0": ("ValueError", "--num-steps"),
        "profctl.capture, [], 1": ("ValueError", "workers is empty"),
        "profctl.capture, b'host', 1": ("ValueError", "bytes"),
        "events, ranks=9": ("ValueError", "no rank 9"),
        "events, ranks=[]": ("ValueError", "not a list of ranks"),
        "events, start=2, end=1": ("ValueError", "must be before"),
    }
    script = "nobody, events = sys.argv[1], profctl.load(sys.argv[2]).events\n"
    script += f"show({', '.join(f'raised({call})' for call in cases)})"
    result = python(script, nobody, recorded)
    for (call, (kind, words)), error in zip(cases.items(), result.json, strict=True):
        assert error[0] == kind and words in error[1], (call, error)
    assert result.err == ""


def test_an_interrupt_leaves_a_whole_file(installed, package_env):
    worker = installed.worker(0)
    script = "profctl.capture(sys.argv[1], '1h', output='out.pctl', timeout=30)"
    caller = start(installed, package_env, script, worker.address)
    worker.wait_recording()
    worker.do("spans 5")
    result = caller.interrupt()
    assert result.code == -signal.SIGINT
    assert "KeyboardInterrupt" in result.err
    summary = installed.run("summary", "--json", installed.output)
    assert (summary.code, summary.json["interrupted"], summary.counts) == (0, True, {"work": 5})


def test_a_command_that_is_killed_is_an_error(installed, package_env):
    worker = installed.worker(0)
    script = "show(raised(profctl.capture, sys.argv[1], '1h', timeout=30))"
    caller = start(installed, package_env, script, worker.address)
    worker.wait_recording()
    (child,) = Path(f"/proc/{caller.pid}/task/{caller.pid}/children").read_text().split()
    os.kill(int(child), signal.SIGKILL)
    assert caller.wait().json == [["Error", "profctl capture was ended by signal 9"]]


def test_python_m_in_an_installed_tree(installed, package_env):
    command = installed.spawn([sys.executable, "-m", "profctl", "--version"], package_env)
    assert Running(command).wait() == installed.run("--version")


def test_a_host_file_and_ranks_choose_the_workers(installed, python):
    lines = "".join(f"{installed.worker(rank).address} slots=1\n" for rank in range(3))
    (installed.folder / "-").write_text(lines)
    result = python("""
found = profctl.snapshot(hostfile="-", ranks=[0, 2], timeout=30, allow_partial=True)
show(
    [worker["rank"] for worker in found.summary["workers"]],
    raised(profctl.capture, slurm_job=1, k8s="app=train"),
    raised(profctl.capture, hostfile="-", namespace="a"),
)""")
    ranks, both, stray = result.json
    assert ranks == [0, 2]
    assert (both[0], "--slurm-job and --k8s" in both[1]) == ("ValueError", True)
    assert stray == ["ValueError", "--namespace needs --k8s"]


@pytest.mark.parametrize("call", ["capture, sys.argv[1], 0.1", "snapshot, sys.argv[1]"])
def test_a_file_of_another_kind_needs_force(installed, python, call):
    path = installed.folder / "mine"
    path.write_text("print(1)")
    address = installed.worker(0).address
    script = f"show(raised(profctl.{call}, output='mine', timeout=30, force=%s))"
    ((kind, message),) = python(script % False, address).json
    assert (kind, "--force" in message, path.read_text()) == ("ValueError", True, "print(1)")
    assert python(script % True, address).json == [None]
    assert path.read_bytes().startswith(b"\x89PCTL")
