"""`profctl run`, mostly on a program that knows nothing of profctl (plain.c)."""

import os
import shutil
import signal
import struct
import sys
from pathlib import Path

import pytest

from harness import Worker, wait_until
from harness.users import OWNER

pytestmark = pytest.mark.skipif(
    bool(os.environ.get("PROFCTL_TEST_SANITIZER")),
    reason="an agent built with a sanitizer cannot be loaded into a program built without",
)


class Runs:
    def __init__(self, lab, host):
        self.lab = lab
        self.host = host
        self.plain = lab.bin / "tests/e2e/control/plain"
        self.temporary = lab.folder / "tmp"
        self.temporary.mkdir()
        self.env = {"PROFCTL_LISTEN": host, "TMPDIR": str(self.temporary)}

    def start(self, *args, **env):
        return Worker(self.lab.spawn([self.lab.command, "run", *args], self.env | env), self.host)

    def whole(self, *args, **env):
        return self.lab.run("run", *args, env=self.env | env)

    def workers(self):
        status = self.lab.run("status", "--json", "--timeout", "30", "--workers", self.host)
        return [worker["pid"] for worker in status.json["workers"] if worker["status"] == "ok"]

    def summary(self):
        return self.lab.run("summary", "--json", self.lab.output)

    def script(self, name, text):
        path = self.lab.folder / name
        path.write_text(text)
        path.chmod(0o755)
        return path


@pytest.fixture
def runs(lab, new_host):
    return Runs(lab, new_host())


def has_agent(pid):
    return "libprofctl.so" in Path(f"/proc/{pid}/maps").read_text()


def test_an_unmodified_program_is_captured(lab, runs):
    run = runs.start("--", runs.plain)
    capture = lab.start_capture([runs.host], "--sample")

    def sampled():
        assert run.do("spin") == "ok"
        return lab.output.exists() and any(runs.summary().column("samples"))

    wait_until(sampled, "there are samples")
    assert capture.interrupt().column("pid") == [int(run.greeting)]
    result = run.wait()
    assert (result.code, result.out, result.err) == (0, "", "")
    assert list(runs.temporary.iterdir()) == []


def test_a_whole_run_with_no_cuda_says_why_it_has_no_gpu_events(lab, runs):
    run = runs.start("-o", lab.output, "--gpu", "--sample", "--", runs.plain)
    assert run.do("spin") == "ok"
    assert run.wait().code == 0
    if Path("/dev/nvidiactl").exists():
        pytest.skip("this machine has a GPU driver")
    [[source]] = runs.summary().column("unavailable")
    assert source["name"] == "use_gpu_profiler"


def test_captures_the_whole_run(lab, runs):
    run = runs.start("-o", lab.output, "--", runs.plain)
    assert run.do("spin") == "ok"
    result = run.wait()
    assert (result.code, result.out) == (0, "")
    assert "profctl summary" in result.err
    summary = runs.summary()
    assert (summary.code, summary.column("pid")) == (0, [int(run.greeting)])
    assert summary.column("samples")[0] > 0
    assert summary.json["duration_ns"] >= 300e6
    assert "Spin" in lab.run("export", lab.output, "--format", "chrome", "-o", "-").out
    assert {path.name for path in lab.folder.iterdir()} == {"tmp", lab.output.name}


def test_source_flags_alone_name_a_file(lab, runs):
    assert runs.whole("--extended", "--", runs.plain).code == 0
    (path,) = lab.folder.glob("profctl-*.pctl")
    assert lab.run("summary", "--json", path).column("status") == ["ok"]


def test_several_processes_make_one_file(lab, runs):
    line = f"RANK=0 {runs.plain} </dev/null & RANK=1 {runs.plain} </dev/null; wait; exit 5"
    result = runs.whole("-o", lab.output, "--match", "x", "--match", "pl*", "--", "sh", "-c", line)
    assert result.code == 5
    summary = runs.summary()
    assert (summary.column("rank"), summary.column("status")) == ([0, 1], ["ok", "ok"])
    assert sorted(summary.column("pid")) == sorted(map(int, result.out.split()))


@pytest.mark.parametrize(("way", "profiles"), [("fork", 1), ("exec", 3)])
def test_warns_of_busy_children_that_the_file_lacks(lab, runs, way, profiles):
    run = runs.start("-o", lab.output, "--", runs.plain)
    assert [run.do(way) for _ in range(2)] == ["ok", "ok"]
    result = run.wait()
    assert (result.code, "children that a worker forked" in result.err) == (0, way == "fork")
    assert runs.summary().column("status") == ["ok"] * profiles


def test_pprof_of_a_capture_without_samples_says_how_to_get_them(lab, runs):
    for flag in ["--extended", "--sample"]:
        assert runs.whole("-o", lab.output, flag, "--", runs.plain, "spin").code == 0
        result = lab.run("export", lab.output, "--format", "pprof", "-o", "out.pb")
        assert (result.code, "capture with --sample" in result.err) == (0, flag != "--sample")


def test_a_killed_program_leaves_a_valid_file(lab, runs):
    run = runs.start("-o", lab.output, "--kernel", "--", lab.bin / "tests/e2e/control/linked")
    assert run.do("spans work 40") == "ok"
    (part,) = lab.folder.glob("out.pctl.parts-*/*.pctl")
    lab.wait_for_spans([40], part)
    os.kill(*runs.workers(), signal.SIGKILL)
    result = run.wait()
    assert result.code == -signal.SIGKILL
    assert "not finished" in result.err
    summary = runs.summary()
    assert (summary.code, summary.counts, summary.column("status")) == (3, {"work": 40}, ["lost"])


@pytest.mark.parametrize("name", ["controlled", "linked"])
def test_a_program_that_serves_has_one_server(lab, runs, name):
    run = runs.start("-o", lab.output, "--kernel", "--", lab.bin / "tests/e2e/control" / name)
    (pid,) = runs.workers()
    assert has_agent(pid) == (name == "linked")
    assert run.do("serve") == "7470"
    assert runs.workers() == [pid]
    # Its own profile and its forks are apart from the whole run's.
    for command in ["spans early 2", "config filename=own.pctl", "state run", "spans late 3"]:
        assert run.do(command) == "ok"
    assert run.do("fork") == "0"
    assert run.wait().code == 7
    assert runs.summary().counts == {"early": 2, "late": 3}
    assert lab.run("summary", "--json", "own.pctl").counts == {"late": 3}


@pytest.mark.parametrize("name", ["controlled", "linked"])
def test_a_program_that_uses_profctl_needs_no_match(lab, runs, name):
    run = runs.start("--", "sh", "-c", f"{lab.bin}/tests/e2e/control/{name}; exit $?")
    assert len(runs.workers()) == 1
    result = run.wait()
    assert (result.code, result.err) == (7, "")


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("change", [f"setuid {OWNER}", "chroot tmp"])
def test_a_whole_run_outlasts_a_change_of_user_or_root(lab, runs, change):
    run = runs.start("--kernel", "-o", lab.output, "--", lab.bin / "tests/e2e/control/linked")
    assert [run.do(each) for each in ["spans before 2", change, "spans after 3"]] == ["ok"] * 3
    result = run.wait()
    assert (result.code, "warning" in result.err) == (7, False)
    assert runs.summary().counts.items() >= {"before": 2, "after": 3}.items()


def test_a_failure_is_reported_without_a_descriptor_of_the_jobs(lab, runs):
    run = runs.start("--kernel", "-o", lab.output, "--", lab.bin / "tests/e2e/control/linked")
    assert run.do("take_descriptors") == "ok"
    (part,) = lab.folder.glob("*.parts-*/*.pctl")
    part.chmod(0o400)
    assert f"cannot finish its profile: cannot write {part}" in run.wait().err


def test_a_program_becomes_a_worker_when_it_loads_profctl(lab, runs):
    run = runs.start("--match", "other", "--", runs.plain)
    assert not has_agent(run.greeting)
    assert runs.workers() == []
    assert run.do(str(lab.bin / "server/libprofctl.so")) == "ok"
    wait_until(lambda: runs.workers() == [int(run.greeting)], "it serves")
    assert run.wait().err == ""


def test_shells_take_no_port(runs):
    script = runs.script("job.sh", f"#!/bin/sh\nenv {runs.plain}\nexit 3\n")
    run = runs.start("--", script)
    assert runs.workers() == []
    result = run.wait()
    assert result.code == 3
    assert "nothing was profiled" in result.err
    assert "--match" in result.err

    run = runs.start("--match", "*", "--", script)
    assert runs.workers() == [int(run.greeting)]
    assert run.wait().code == 3


def test_a_script_that_stands_in_for_a_program(runs):
    run = runs.start("--", runs.script("plain", f"#!/bin/sh\nexec {runs.plain}\n"))
    assert runs.workers() == [int(run.greeting)]
    assert run.wait().err == ""


def test_a_program_that_closes_every_descriptor(lab, runs):
    program = """
import os
os.closerange(3, 1000)
files = [open(f"file{i}", "w") for i in range(30)]
for file in files:
    file.write("its own")
    file.close()"""
    assert runs.whole("-o", lab.output, "--", sys.executable, "-c", program).code == 0
    assert {path.read_text() for path in lab.folder.glob("file*")} == {"its own"}
    assert runs.summary().column("status") == ["ok"]


def test_a_closed_standard_stream_stays_closed(runs):
    line = "exec test -e /proc/self/fd/0 <&-"
    result = runs.whole("--match", "test", "--", "sh", "-c", line)
    assert (result.code, result.err) == (1, "")


def test_python_scripts_are_workers_and_launchers_are_not(runs):
    head = f"#!/usr/bin/env {sys.executable}\nimport os, subprocess, sys\n"
    train = runs.script("train.py", head + "print(os.getpid(), flush=True); sys.stdin.read()\n")
    launcher = runs.script("torchrun", head + "subprocess.run([sys.executable, sys.argv[1]])\n")
    for args in [
        ["--", train],
        ["--match", "python*", "--", launcher, train],
        ["--match", "train.py", "--", launcher, train],
    ]:
        run = runs.start(*args)
        assert runs.workers() == [int(run.greeting)]
        assert run.wait().code == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1])
def test_passes_on_signals(runs, number):
    program = f"""
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [{number}])
print(0, flush=True)
raise SystemExit(40 + signal.sigwait([{number}]))"""
    run = runs.start("--", sys.executable, "-c", program)
    run.signal(number)
    assert run.wait().code == 40 + number


def test_dies_as_the_program_does(runs):
    run = runs.start("--", runs.plain)
    run.signal(signal.SIGTERM)
    assert run.process.wait(60) == -signal.SIGTERM


def test_the_program_does_not_outlive_a_kill(runs):
    run = runs.start("--", runs.plain)
    run.kill()
    wait_until(lambda: runs.workers() == [], "the program has gone")


def test_the_program_gets_its_words_and_its_environment(lab, runs):
    words = ["--", "-o", "[a,b]", "", "--help"]
    assert runs.whole("--", "printf", "<%s>", *words).out == "".join(f"<{w}>" for w in words)
    line = "echo $LD_PRELOAD $GRPC_DNS_RESOLVER; exec grep -E '^Sig(Blk|Ign)' /proc/self/status"
    preloads, *masks = runs.whole("--", "sh", "-c", line, LD_PRELOAD="libm.so.6").out.splitlines()
    assert [Path(each).name for each in preloads.split(":")] == [
        "libm.so.6",
        "libprofctl_preload.so",
    ]
    assert masks == lab.spawn(["sh", "-c", line]).communicate()[0].splitlines()[1:]


def test_commands_that_cannot_be_run(lab, runs):
    (lab.folder / "text").touch()
    for command, code in {"no-such-command": 127, "./missing": 127, "./text": 126}.items():
        result = runs.whole("-o", lab.output, "--", command)
        assert result.code == code
        assert f"cannot run {command}" in result.err
    assert {path.name for path in lab.folder.iterdir()} == {"tmp", "text"}


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        ([], 2, "-- COMMAND"),
        (["--"], 2, "-- COMMAND"),
        (["--match", "", "--", "touch", "ran"], 2, "--match"),
        (["--sample-hz", "1001", "--", "touch", "ran"], 2, "--sample-hz"),
        (["-o", "missing/out.pctl", "--", "touch", "ran"], 1, "missing/out.pctl"),
    ],
)
def test_bad_input_runs_nothing(lab, runs, args, code, words):
    result = runs.whole(*args)
    assert (result.code, words in result.err) == (code, True)
    assert not (lab.folder / "ran").exists()


def test_says_why_a_worker_cannot_serve(lab, runs):
    result = runs.whole("-o", lab.output, "--", runs.plain, PROFCTL_LISTEN="127.0.0.1:99999")
    assert result.code == 0
    assert "plain cannot serve" in result.err
    assert runs.summary().column("status") == ["ok"]


def test_a_static_program(lab, runs):
    # An ELF header, one segment, and exit(0) for x86-64.
    code = bytes.fromhex("b83c000000 31ff 0f05")
    base, size = 0x400000, 120 + len(code)
    fields = [2, 62, 1, base + 120, 64, 0, 0, 64, 56, 1]
    header = struct.pack("<16sHHIQQQIHHH6x", b"\x7fELF\2\1\1", *fields)
    segment = struct.pack("<IIQQQQQQ", 1, 5, 0, base, base, size, size, 0x1000)
    program = runs.script("static", "")
    program.write_bytes(header + segment + code)
    result = runs.whole("--", program)
    assert result.code == 0
    assert "statically linked" in result.err
    assert "nothing was profiled" in result.err

    lab.output.write_text("earlier")
    assert runs.whole("-o", lab.output, "--force", "--", program).code == 1
    assert lab.output.read_text() == "earlier"


def test_says_when_the_stub_is_missing(lab, runs):
    lab.command = shutil.copy(lab.command, runs.temporary)
    result = runs.whole("--", runs.plain)
    assert (result.code, "libprofctl_preload.so" in result.err) == (1, True)


def test_exit_from_a_signal_handler_inside_malloc_keeps_its_code(lab, runs):
    # About every other run is interrupted with the heap locked.
    for _ in range(4):
        assert runs.whole("-o", lab.output, "--", runs.plain, "exit_in_handler").code == 5


def test_a_main_that_ends_with_pthread_exit_ends_the_process(lab, runs):
    assert runs.whole("-o", lab.output, "--", runs.plain, "pthread_exit").code == 0
    assert runs.summary().column("status") == ["ok"]


def test_a_program_may_take_any_low_descriptor(lab, runs):
    program = """
import os
own = os.open("own", os.O_WRONLY | os.O_CREAT)
for number in range(own + 1, 200):
    os.dup2(own, number)"""
    assert runs.whole("--", sys.executable, "-c", program).code == 0
    assert (lab.folder / "own").read_bytes() == b""


def test_the_time_of_short_lived_threads_is_not_lost(lab, runs):
    program = """
import sys, threading, time
def spin():
    while time.thread_time() < 0.004: pass
for _ in range(250):
    thread = threading.Thread(target=spin)
    thread.start()
    thread.join()
print(0, flush=True)
sys.stdin.read()"""
    run = runs.start("-o", lab.output, "--", sys.executable, "-c", program)
    (part,) = lab.folder.glob("out.pctl.parts-*/*.pctl")
    # The sampler looks for ended threads less often where that is slow.
    wait_until(
        lambda: sum(lab.run("summary", "--json", part).column("samples")) >= 70,
        "most of the 99 samples for that second of CPU are there",
    )
    assert run.wait().code == 0
    assert runs.summary().column("samples")[0] >= 70
