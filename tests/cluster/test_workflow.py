"""deploy/github: actionlint, and its scripts run as a runner would run them."""

import json
import shutil
import tarfile

import pytest

from cluster.machines import Machines, require
from cluster.recipes import DEPLOY, cluster_tool, prepare_training
from harness.repeats import measured

WORKFLOW = DEPLOY / "github/performance.yml"


class Runner:
    def __init__(self, lab):
        require("curl")
        self.folder = lab.folder
        self.machines = Machines(lab)
        # kubectl is the YAML reader at hand, and needs no cluster for this.
        as_object = self.folder / "workflow.yml"
        as_object.write_text("apiVersion: v1\nkind: Workflow\n" + WORKFLOW.read_text())
        read = ["annotate", "--local", "--output=json", "--filename", as_object, "a=b"]
        workflow = json.loads(self.machines.run(cluster_tool("kubectl"), *read))
        assert workflow["defaults"]["run"]["shell"] == "bash"
        self.steps = {step.get("name"): step for step in workflow["jobs"]["gate"]["steps"]}

        (self.folder / "temp").mkdir()
        self.env = {name: str(value) for name, value in workflow["env"].items()} | {
            "PATH": prepare_training(self.folder),
            "RUNNER_TEMP": str(self.folder / "temp"),
            "GITHUB_PATH": str(self.folder / "path"),
            "GITHUB_STEP_SUMMARY": str(self.folder / "summary.md"),
            "GITHUB_RUN_ID": "1",
            "WARM_UP_STEPS": "2",
            "STEPS": "34",
        }
        with tarfile.open(self.folder / "tree.tar", "w") as archive:
            archive.add(lab.command.parents[1], ".")
        assert self.step("Install profctl", PROFCTL_URL=f"file://{self.folder}/tree.tar").code == 0
        self.env["PATH"] = f"{(self.folder / 'path').read_text().strip()}:{self.env['PATH']}"

    def step(self, name, **env):
        shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c"]
        return self.machines.attempt(*shell, self.steps[name]["run"], env=self.env | env)

    def run(self, load_s):
        """Runs the steps after the installation, and gives the gate's result."""
        shutil.rmtree(self.folder / "profile", ignore_errors=True)
        (self.folder / "summary.md").write_text("")
        for name in ["Capture", "Report"]:
            result = self.step(name, LOAD_S=str(load_s))
            assert result.code == 0, result
        return self.step("Gate")

    def uploaded(self):
        return {
            path.name for path in (self.folder / self.steps["Upload"]["with"]["path"]).iterdir()
        }


@pytest.fixture
def runner(installed):
    return Runner(installed)


def test_actionlint_finds_nothing(installed):
    result = Machines(installed).attempt(cluster_tool("actionlint"), WORKFLOW)
    assert (result.code, result.out) == (0, "")


@pytest.mark.serial
def test_the_first_run_gives_a_baseline_and_only_a_slower_job_fails_the_gate(runner):
    baseline = runner.folder / "baseline.json"

    def compare():
        baseline.unlink(missing_ok=True)
        assert runner.run(load_s=0.001).code == 1
        shutil.copy(runner.folder / "profile/summary.json", baseline)
        slower = runner.run(load_s=0.08)
        verdict, uploaded = (runner.folder / "summary.md").read_text(), runner.uploaded()
        shutil.copy(runner.folder / "profile/summary.json", baseline)
        faster = runner.run(load_s=0.001)
        return slower, faster, verdict, uploaded

    def check(outcome):
        """A pause of the machine makes a comparison inconclusive."""
        assert 3 not in (outcome[0].code, outcome[1].code)

    slower, faster, verdict, uploaded = measured(compare, check)
    assert (slower.code, faster.code) == (4, 0), (slower, faster)
    assert "load_batch" in verdict.replace("\\", "")
    assert uploaded == {"new.pctl", "summary.json", "report.html", "gate.xml"}
    assert json.loads(baseline.read_text())["workers"][0]["steps"] == 32
    assert "!cancelled()" in runner.steps["Upload"]["if"]


def test_a_job_that_does_not_start_or_a_missing_url_fails_its_step(runner):
    result = runner.step("Capture", TRAIN="env false")
    assert (result.code, (runner.folder / "profile/summary.json").exists()) == (1, False)
    result = runner.step("Install profctl", PROFCTL_URL="")
    assert (result.code != 0, "set this repository variable" in result.err) == (True, True)
