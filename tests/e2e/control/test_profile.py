"""A program profiles itself, with no server (controlled.cc)."""

import json
import shutil
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

from e2e.timing import SANITIZED
from harness import Worker, wait_until

FILES = ["profile.json", "profile.pctl"]


class Program(Worker):
    def __init__(self, lab, under=(), **env):
        path = lab.bin / "tests/e2e/control/controlled"
        super().__init__(lab.spawn([*under, path], {"PROFCTL_LISTEN": "127.0.0.1:0"} | env), "")
        self.lab = lab

    def must(self, *commands):
        for command in commands:
            assert self.do(command) == "ok", command

    def serve(self):
        return "127.0.0.1:" + self.do("serve")

    def totals(self, *options):
        return json.loads(self.do(" ".join(["dumps json", *(options or ["total"])]))[:-1])


def test_only_the_user_can_read_the_default_file(lab):
    Program(lab).must("state run")
    assert (lab.folder / "profile.json").stat().st_mode & 0o777 == 0o600


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def events(lab, name):
    """The file's events in Chrome's format, whichever it has, without the random wall samples."""
    if name.endswith(".json"):
        return strict_json((lab.folder / name).read_text())["traceEvents"]
    exported = strict_json(lab.run("export", name, "--format", "chrome", "-o", "-").out)
    return [each for each in exported["traceEvents"] if each.get("cat") != "wall_sample"]


def spans(lab, name):
    kinds = {"span", "step", "verbose"}
    return Counter(e["name"] for e in events(lab, name) if e["ph"] == "X" and e["cat"] in kinds)


def losses(lab, name):
    if name.endswith(".json"):
        return strict_json((lab.folder / name).read_text())["otherData"]["losses"]
    return lab.run("summary", "--json", name).json["losses"]


def wait_for_spans(lab, name, expected):
    def written():
        try:
            return spans(lab, name) == expected
        except ValueError:  # Read in the middle of a write.
            return False

    wait_until(written, f"the file holds {expected}")


@pytest.fixture
def program(lab):
    return Program(lab)


@pytest.mark.parametrize("name", FILES)
def test_keeps_exactly_what_began_while_running(lab, program, name):
    program.must(f"config filename={name}", "spans before 5", "state run", "spans first 1000")
    program.must("pause", "spans paused 7")
    assert program.do("is_recording") == "0"
    program.must("resume", "spans second 30", "state stop", "spans stopped 9")
    assert program.do("is_recording") == "0"
    program.must("state run", "spans third 4", "pause", "state run", "spans fourth 2")
    program.must("dump finished", "spans after 3")
    assert program.do("is_recording") == "0"
    assert spans(lab, name) == {"first": 1000, "second": 30, "third": 4, "fourth": 2}
    assert losses(lab, name) == []
    assert [each for each in program.descriptors() if "socket:" in each] == []


@pytest.mark.parametrize("name", FILES)
def test_spans_across_a_pause_or_a_stop(lab, program, name):
    program.must(f"config filename={name}", "state run", "begin", "pause", "end", "resume")
    program.must("begin", "state stop", "state run", "spans inside 1", "end", "dump finished")
    held = [e.get("args", {}).get("cut") for e in events(lab, name) if e["name"] == "held"]
    assert held == [None, "end"]


@pytest.mark.parametrize("name", FILES)
def test_dump_that_is_not_finished_and_dump_at_exit(lab, program, name):
    (lab.folder / "elsewhere").mkdir()
    program.must(f"config filename={name} continuous_dump=false", "chdir elsewhere", "state run")
    program.must("spans early 3", "dump unfinished")
    assert (spans(lab, name), losses(lab, name)) == ({"early": 3}, [])
    program.must("spans late 2")
    result = program.wait()
    assert (result.code, result.out, result.err) == (7, "", "")
    assert (spans(lab, name), losses(lab, name)) == ({"early": 3, "late": 2}, [])


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("death", ["kill", "_exit", "abort"])
def test_readable_after_an_abnormal_end(lab, name, death):
    program = Program(lab, under=["sh", "-c", 'ulimit -c 0; exec "$0"'])
    program.must(f"config filename={name} dump_period=0.01 profile_api=0", "state run")
    program.must("spans work 50")
    wait_for_spans(lab, name, {"work": 50})
    program.signal(signal.SIGKILL) if death == "kill" else program.send(death)
    assert program.wait().code != 7
    assert spans(lab, name) == {"work": 50}
    (loss,) = losses(lab, name)
    assert "not finished" in loss


@pytest.mark.parametrize("name", FILES)
def test_a_remote_capture_does_not_leak_in(lab, program, name):
    capture = lab.start_capture([program.serve()], "--all")
    program.wait_recording()
    program.must(f"config filename={name} profile_api=0 profile_memory=0 flops=1")
    program.must("spans before 5", "state run", "everything")
    program.must("pause", "spans paused 7", "objects", "begin", "resume", "spans inside 2", "end")
    program.must("state stop", "spans stopped 3", "state run", "dump finished")
    assert spans(lab, name) == {"step": 1, "op": 1, "inside": 2}
    own = events(lab, name)
    assert [e for e in own if e["ph"] in "Ci"] == []
    (op,) = (e["args"] for e in own if e["name"] == "op")
    assert op["flops"] == 12
    assert not op.keys() & {"input", "module", "source"}

    counts = capture.interrupt().counts
    expected = {"before": 5, "verbose": 1, "paused": 7, "held": 1, "inside": 2, "stopped": 3}
    assert counts.items() >= expected.items()


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("", {"step", "op", "verbose"}),
        ("profile_symbolic=false", {"op", "verbose"}),
        ("profile_imperative=false", {"step", "verbose"}),
        ("profile_api=false", {"step", "op"}),
        ("profile_all=1 profile_api=0 profile_symbolic=0", {"step", "op", "verbose"}),
    ],
)
def test_mxnets_switches(lab, program, config, expected):
    program.must(f"config {config}", "state run", "everything", "dump finished")
    assert set(spans(lab, "profile.json")) == expected


def test_detail_switches(lab, program):
    program.must("config shapes=1 flops=1 modules=1 stack=1 aggregate_stats=1", "state run")
    program.must("everything", "dump finished")
    (op,) = (e["args"] for e in events(lab, "profile.json") if e["name"] == "op")
    assert (op["input"], op["flops"], op["module"]) == ("float32[2,3]", 12, "net.layer")
    assert "controlled.cc" in op["source"]
    assert program.totals()["Memory"] == {
        "allocation": {"pool": {"Count": 2, "Min": 0, "Max": 4, "Avg": 2}}
    }


@pytest.mark.parametrize("name", FILES)
def test_objects(lab, program, name):
    program.must(f"config filename={name} aggregate_stats=true", "state run", "objects")
    totals = program.totals()
    counts = {name: row["Count"] for name, row in totals["Time"]["loader"].items()}
    assert counts == {"fetch": 1, "decode": 1, "batch": 3}
    assert totals["Time"]["span"]["event"]["Count"] == 1
    assert totals["Counter"]["loader"] == {"queued": {"Count": 4, "Min": -3, "Max": 15, "Avg": 9}}
    assert totals["Marker"] == {"loader": {"epoch": {"Count": 1}}}

    program.must("dump finished")
    found = sorted((e for e in events(lab, name) if e["ph"] != "M"), key=lambda e: e["ts"])
    assert [e["args"]["value"] for e in found if e["name"] == "loader::queued"] == [10, 15, 14, -3]
    assert [e["args"]["frame"] for e in found if e["name"] == "batch"] == [0, 1, 2]
    in_domain = {e["name"] for e in found if e.get("args", {}).get("domain") == "loader"}
    assert in_domain == {"fetch", "decode", "batch", "epoch"}


def test_dumps_sorts_and_resets(program):
    assert "aggregate_stats" in program.do("dumps table total")
    program.must("config aggregate_stats=1 profile_api=0", "state run")
    program.must("spans b 20", "spans c 3", "spans a 100")
    assert list(program.totals("count")["Time"]["span"]) == ["a", "b", "c"]
    assert list(program.totals("count ascending")["Time"]["span"]) == ["c", "b", "a"]
    for key in ["total", "avg", "min", "max"]:
        values = [row[key.title()] for row in program.totals(key)["Time"]["span"].values()]
        assert values == sorted(values, reverse=True)

    assert "'xml'" in program.do("dumps xml total reset")
    assert "'size'" in program.do("dumps table size reset")
    title, head, *rows, _ = program.do("dumps table count reset").split("|")
    assert (title, head.split()[:5]) == ("span", ["Name", "Total", "Count", "Time", "(ms)"])
    assert [row.split()[:2] for row in rows] == [["a", "100"], ["b", "20"], ["c", "3"]]
    program.must("spans d 1", "dump finished")
    assert list(program.totals()["Time"]["span"]) == ["d"]


def test_odd_names_are_strict_json(lab, program):
    program.must("config aggregate_stats=1", "state run", "odd_names", "dump finished")
    name = 'q"\\\n\0\\xff'
    (args,) = (e["args"] for e in events(lab, "profile.json") if e["name"] == name)
    assert args.items() >= {"n": 1, "n#2": "NaN", "big": str(2**64 - 1)}.items()
    assert list(program.totals()["Time"]["span"]) == [name]


def test_config_reads_back_and_errors_change_nothing(lab, program):
    program.must("config filename=a.pctl dump_period=0.1 sample_hz=250")
    config = program.do("get_config")
    assert {"filename=a.pctl", "dump_period=0.1", "sample=true"} <= set(config.split())
    (lab.folder / "folder.json").mkdir()
    for setting, words in {
        "colour=red": "'colour'",
        "filename=missing/a.json": "missing/a.json",
        "filename=folder.json": "folder.json",
    }.items():
        assert words in program.do(f"config {setting}")
    program.must(f"config {config}")
    assert program.do("get_config") == config
    assert [path.name for path in lab.folder.iterdir()] == ["folder.json"]


def test_controls_out_of_order(lab, program):
    program.must("pause", "resume", "state stop")
    assert "no profile" in program.do("dump finished")
    assert "'go'" in program.do("state go")
    program.must("state run", "state run", "spans first 1")
    assert "running" in program.do("config filename=next.json")
    program.must("state stop", "config filename=next.json", "state run", "spans second 1")
    program.must("dump finished")
    assert "finished" in program.do("dump finished")
    assert (spans(lab, "profile.json"), spans(lab, "next.json")) == ({"first": 1}, {"second": 1})


@pytest.mark.parametrize("name", FILES)
@pytest.mark.usefixtures("fork_safe_malloc")
def test_forked_children_leave_the_file_alone(lab, program, name):
    program.must(f"config filename={name} dump_period=0.001")
    assert program.do("fork") == "0"
    program.must("state run")
    for _ in range(10):
        program.must("spans parent 100")
        assert program.do("fork") == "0"
    program.must("dump finished")
    assert spans(lab, name) == {"parent": 1000}


@pytest.mark.parametrize("name", FILES)
def test_drops_are_counted(lab, name):
    program = Program(lab, PROFCTL_BUFFER_MB="1")
    program.must(f"config filename={name} aggregate_stats=1 profile_api=0", "state run")
    emitted = 0
    while not program.totals()["Losses"]:
        program.must("spans flood 100000")
        emitted += 100000
    assert "dropped" in program.do("dump finished")
    dropped = sum(int(loss.split(": ")[1].split()[0]) for loss in losses(lab, name))
    # What the sources drop is counted too.
    assert emitted - dropped <= spans(lab, name)["flood"] < emitted


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_cannot_grow_stays_readable(lab, name):
    program = Program(lab, under=["sh", "-c", 'ulimit -f 16; exec "$0"'])
    program.must(f"config filename={name} profile_api=0 continuous_dump=0", "state run")
    program.must("spans small 3", "dump unfinished", "spans large 100000")
    assert "File too large" in program.do("dump finished")
    assert program.wait().code == 7
    assert spans(lab, name) == {"small": 3}


def test_a_file_that_was_replaced_is_left_alone(lab, program):
    program.must("config continuous_dump=0", "state run")
    (lab.folder / "profile.json").write_text("another's")
    assert "changed by something else" in program.do("dump finished")
    assert (lab.folder / "profile.json").read_text() == "another's"


@pytest.mark.parametrize("change", [Path.unlink, lambda path: path.rename(path.with_stem("moved"))])
def test_says_when_its_file_is_gone(lab, program, change):
    program.must("config continuous_dump=0", "state run")
    change(lab.folder / "profile.json")
    assert "No such file" in program.do("dump finished")


@pytest.mark.skipif(SANITIZED, reason="sanitizers need descriptors of the job's")
@pytest.mark.parametrize("name", FILES)
def test_needs_none_of_the_jobs_descriptors(lab, program, name):
    program.must("take_descriptors", f"config filename={name} profile_api=0", "state run")
    program.must("spans work 2", "dump unfinished", "state stop", "state run", "spans work 1")
    assert program.wait().code == 7
    assert (spans(lab, name), losses(lab, name)) == ({"work": 3}, [])


@pytest.mark.usefixtures("plain_memory")
def test_memory_is_flat(program):
    program.must("config continuous_dump=0 aggregate_stats=1", "state run")

    def peak_after(rounds):
        for _ in range(rounds):
            program.must("spans work 50000")
            program.totals()
        return program.peak_mib()

    early = peak_after(4)
    assert peak_after(16) - early < 20  # The file has grown by 70 MiB.


def test_processes_do_not_share_the_default_file(lab):
    first, beside = Program(lab), Program(lab)
    time.sleep(0.05)  # The kernel knows a process's start only to 10 ms.
    first.must("state run", "spans first 1", "dump finished")
    time.sleep(0.05)
    later = Program(lab)
    later.must("config sample=0", "state run", "spans later 2", "dump finished")
    assert f"filename=profile.{later.pid}.json " in later.do("get_config")
    first.wait()
    beside.must("state run", "dump finished", "config sample=0", "state run", "spans beside 3")
    beside.wait()
    assert {path.name: spans(lab, path.name) for path in lab.folder.iterdir()} == {
        "profile.json": {"first": 1},
        f"profile.{later.pid}.json": {"later": 2},
        f"profile.{beside.pid}.json": {"beside": 3},
    }


def test_one_process_of_each_run_replaces_the_default_file(lab):
    for run in ["first", "second"]:
        programs = [Program(lab) for _ in range(4)]
        for each in programs:
            each.send("state run")
        assert [each.answer() for each in programs] == ["ok"] * 4
        for each in programs:
            each.must(f"spans {run} 1")
            each.wait()
        assert spans(lab, "profile.json") == {run: 1}
        assert sum(spans(lab, path.name)[run] for path in lab.folder.iterdir()) == 4


def run_once(lab, span, words, **options):
    process = lab.spawn(words, **options)
    process.communicate(f"state run\nspans {span} 1\n")
    assert process.returncode == 7


@pytest.mark.parametrize(
    ("first", "second", "replaces"),
    [
        ("job --fast", "job --fast", True),
        ("python3 -W ignore a.py", "python3 -W ignore a.py", True),
        ("RANK=0 job", "RANK=1 job", False),
        ("job", "other", False),
        ("job a.lua", "job b.lua", False),
        ("python3 -W ignore a.py", "python3 -W ignore b.py", False),
        ("python3 -m cProfile a.py", "python3 -m cProfile b.py", False),
        ("python3 a/main.py", "python3 b/main.py", False),
        ("PWD=/a python3 main.py", "PWD=/b python3 main.py", False),
        ("python3 -W ignore", "python3 -W ignore", False),
    ],
)
def test_only_a_rerun_replaces_the_default_file_of_a_process_that_has_ended(
    lab, first, second, replaces
):
    for name in {"job", "other", "python3"} & {*first.split(), *second.split()}:
        shutil.copy(lab.bin / "tests/e2e/control/controlled", lab.folder / name)
    for span, command in [("first", first), ("second", second)]:
        # A command that is typed into a shell has a new process group.
        run_once(lab, span, ["env", f"PATH={lab.folder}", *command.split()], start_new_session=True)
    assert spans(lab, "profile.json") == {"second" if replaces else "first": 1}
    assert len(list(lab.folder.glob("*.json"))) == (1 if replaces else 2)


def test_a_default_file_that_is_no_profile_stays(lab):
    (lab.folder / "profile.json").write_text('{"user": "me"}')
    program = Program(lab)
    program.must("state run", "spans work 1", "dump finished")
    assert (lab.folder / "profile.json").read_text() == '{"user": "me"}'
    assert spans(lab, f"profile.{program.pid}.json") == {"work": 1}
