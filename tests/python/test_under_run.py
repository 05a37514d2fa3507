"""Which Python processes become workers under `profctl run`. A stand-in plays torch."""

import json
import sys

import pytest

from harness import Worker

# Describes its process, and then waits for its input to end.
REPORT = """
import json, os, sys
def report():
    return {
        "pid": os.getpid(),
        "package": getattr(sys.modules.get("profctl"), "__file__", None),
        "custom": getattr(sys.modules.get("sitecustomize"), "NAME", None),
        "boot": [entry for entry in sys.path if entry.endswith("_boot")],
        "threads": len(os.listdir("/proc/self/task")),
    }
def hold():
    print(json.dumps(report()), flush=True)
    os.read(0, 1)
"""


class Jobs:
    def __init__(self, lab, host):
        self.lab = lab
        self.host = host
        self.package = lab.command.resolve().parent.parent / "lib/profctl/python/profctl"

    def write(self, name, text=""):
        path = self.lab.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
        return path

    def with_torch(self):
        return str(self.write("site/torch/__init__.py").parent.parent)

    def start(self, *args, body="hold()", **env):
        self.write("job.py", f"#!{sys.executable}{REPORT}{body}\n")
        process = self.lab.spawn(
            [self.lab.command, "run", *args], {"PROFCTL_LISTEN": self.host, "PYTHONPATH": ""} | env
        )
        run = Worker(process, self.host)
        return run, json.loads(run.greeting)

    def workers(self):
        status = self.lab.run("status", "--json", "--timeout", "30", "--workers", self.host)
        return sorted(each["pid"] for each in status.json["workers"] if each["status"] == "ok")


@pytest.fixture
def jobs(installed, new_host):
    return Jobs(installed, new_host())


def ends_quietly(run):
    result = run.wait()
    return (result.code, result.out, result.err) == (0, "", "")


@pytest.mark.parametrize("command", [[sys.executable, "job.py"], ["./job.py"]])
def test_without_torch_a_script_is_a_worker_from_its_start(jobs, command):
    run, job = jobs.start("--", *command)
    assert jobs.workers() == [job["pid"]]
    assert (job["package"], job["boot"]) == (str(jobs.package / "__init__.py"), [])
    assert ends_quietly(run)


def test_with_torch_a_script_that_never_trains_is_told_to_match(jobs):
    site = jobs.with_torch()
    run, job = jobs.start("--", sys.executable, "job.py", PYTHONPATH=site)
    assert (jobs.workers(), job["package"], job["threads"]) == ([], None, 1)
    result = run.wait()
    assert result.code == 0
    assert "optimizer step" in result.err
    assert "--match job.py" in result.err

    run, job = jobs.start("--match", "job.py", "--", sys.executable, "job.py", PYTHONPATH=site)
    assert jobs.workers() == [job["pid"]]
    assert job["package"]
    assert ends_quietly(run)


def test_importing_the_package_makes_no_worker_and_a_step_does(jobs):
    body = "import profctl\nhold()\nwith profctl.step(0): hold()"
    jobs.write("profctl.py", "raise SystemExit('another version')")
    run, job = jobs.start("--match", "other", "--", sys.executable, "job.py", body=body)
    assert (jobs.workers(), job["threads"]) == ([], 1)
    assert job["package"] == str(jobs.package / "__init__.py")
    run.do("")
    assert jobs.workers() == [job["pid"]]
    assert ends_quietly(run)


def test_a_memory_budget_counts_what_was_allocated_before_the_first_step(jobs):
    body = """import profctl
profctl.record_allocation("pool", 1, 8 << 30)
with profctl.step(0): profctl.record_allocation("pool", 2, 1 << 20)
hold()"""
    command = ["-o", "job.pctl", "--memory", "--", sys.executable, "job.py"]
    run, _ = jobs.start(*command, body=body, PYTHONPATH=jobs.with_torch())
    assert run.wait().code == 0
    for budget, code in [("100MB", 4), ("9GiB", 0)]:
        result = jobs.lab.run("check", "job.pctl", "--max-memory", budget)
        assert result.code == code, result


@pytest.mark.parametrize("flag", ["-I", "-E", "-uS"])
def test_an_interpreter_that_skips_sitecustomize_is_a_worker_from_its_start(jobs, flag):
    run, job = jobs.start("--", sys.executable, flag, "job.py", PYTHONPATH=jobs.with_torch())
    assert (jobs.workers(), job["package"]) == ([job["pid"]], None)
    assert ends_quietly(run)


def test_the_jobs_own_sitecustomize_runs_even_if_a_wrapper_replaces_the_path(jobs):
    jobs.write("own/sitecustomize.py", "NAME = 'own'")
    line = f"PYTHONPATH=own {sys.executable} job.py"
    for command in [[sys.executable, "job.py"], ["sh", "-c", line]]:
        run, job = jobs.start("--match", "job.py", "--", *command, PYTHONPATH="own")
        assert (job["custom"], job["boot"], bool(job["package"])) == ("own", [], True)
        assert ends_quietly(run)


def test_an_error_in_the_jobs_own_sitecustomize_shows_as_it_would(jobs):
    jobs.write("own/sitecustomize.py", "import no_such_module")
    run, job = jobs.start("--", sys.executable, "job.py", PYTHONPATH="own")
    assert jobs.workers() == [job["pid"]]
    alone = jobs.lab.spawn([sys.executable, "-c", ""], {"PYTHONPATH": "own"}).communicate()[1]
    assert "no_such_module" in alone
    assert run.wait().err == alone


def test_a_package_that_cannot_be_imported_is_the_commands_warning(jobs):
    jobs.write("own/ctypes.py", "raise ImportError('built without\\nlibffi')")
    line = f"{sys.executable} job.py 2>job.err"
    run, job = jobs.start("--match", "job.py", "--", "sh", "-c", line, PYTHONPATH="own")
    assert jobs.workers() == [job["pid"]]
    result = run.wait()
    assert (result.code, "built without libffi" in result.err) == (0, True)
    assert (jobs.lab.folder / "job.err").read_text() == ""


@pytest.mark.parametrize("has_torch", [False, True])
def test_a_spawned_child_matches_and_the_resource_tracker_does_not(jobs, has_torch):
    body = """
import multiprocessing
if __name__ == "__main__":
    child = multiprocessing.get_context("spawn").Process(target=hold)
    child.start()
    child.join()"""
    env = {"PYTHONPATH": jobs.with_torch()} if has_torch else {}
    run, child = jobs.start("--match", "python*", "--", sys.executable, "job.py", body=body, **env)
    workers = jobs.workers()
    assert (len(workers), child["pid"] in workers) == (2, True)
    assert ends_quietly(run)
