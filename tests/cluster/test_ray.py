"""A real local Ray, whose workers serve by way of the package's setup hook.

It runs in network and PID namespaces, so it can reach nothing, and all of it ends with the tests.
"""

import os
import sys
import tempfile
from pathlib import Path

import pytest

from harness import Interpreter, read_events, wait_until
from harness.network import make_head
from harness.repeats import assert_measured, measured

pytestmark = pytest.mark.serial

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Otherwise Ray finds its own address by routing to a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # With a TPU, it asks the cloud which kind.
    "TPU_VISIBLE_CHIPS": "",
    # On a busy machine, Ray must not end workers of its own accord.
    "RAY_memory_monitor_refresh_ms": "0",
    "RAY_kill_idle_workers_interval_ms": "0",
}
OWN_PIDS = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]

DEFINITIONS = """
import os, socket, subprocess, sys, time, warnings
import profctl.ray, ray

HOOK = {"worker_process_setup_hook": "profctl.ray.setup"}

@ray.remote(num_cpus=0)
class Actor:
    def call(self, function, *args):
        return function(*args)

def emit(name, count):
    recording = profctl.is_recording()
    for _ in range(count):
        with profctl.span(name):
            pass
    return recording and os.getpid()

def on_each(actors, function):
    return ray.get([actor.call.remote(function, n) for n, actor in enumerate(actors)])
"""


class Cluster:
    def __init__(self, lab, python, env, temp):
        self.lab = lab
        self.node = make_head(lab)
        self.node.shell("echo '127.0.0.1 localhost node' >> /etc/hosts; hostname node")
        # Without this file Ray asks the clouds' metadata servers, even with usage stats off.
        (lab.folder / "ray_bootstrap_config.yaml").write_text("{}")
        # As if srun had started it.
        env = env | QUIET | {"HOME": str(lab.folder), "SLURM_PROCID": "5", "SLURM_JOB_ID": "77"}
        self.driver = Interpreter(lab, python, env, under=[*self.node.enter, *OWN_PIDS])
        self.run = self.driver.run
        self.run(DEFINITIONS)
        self.job = self.run(f"""
            ray.init("local", num_cpus=1, num_gpus=0, include_dashboard=False, log_to_driver=False,
                     object_store_memory=80 << 20, runtime_env=HOOK, _temp_dir={temp!r})
            ranks = [Actor.remote() for _ in range(3)]
            result = ray.get_runtime_context().get_job_id()
        """)
        self.pids = self.run("result = on_each(ranks, lambda _: os.getpid())")

    def workers(self):
        return self.run("result = profctl.ray.workers()")

    def status(self, *flags):
        flags = flags or ("-w", ",".join(self.workers()))
        result = self.lab.run("status", "--json", "--timeout", 30, *flags, under=self.node.enter)
        assert result.code == 0, result.err
        return {worker["pid"]: worker for worker in result.json["workers"]}

    def start_capture(self, *flags):
        self.lab.output.unlink(missing_ok=True)
        return self.lab.start_capture(self.workers(), *flags, under=self.node.enter)

    def wait_recording(self):
        ask = "result = on_each(ranks, lambda _: profctl.is_recording())"
        wait_until(lambda: all(self.run(ask)), "the actors record")


@pytest.fixture(scope="module")
def cluster(make_installed, package_env, tmp_path_factory):
    if not os.environ.get("PROFCTL_TEST_RAY"):
        pytest.skip("PROFCTL_TEST_RAY is not set; run ./dev test --all")
    python = Path(os.environ["PROFCTL_TEST_RAY"]) / "bin/python"
    lab = make_installed(tmp_path_factory.mktemp("ray"))
    # Ray's sockets are under it, and their paths must be short.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as temp:
        try:
            yield Cluster(lab, python, package_env, temp)
        finally:
            lab.close()


def test_actors_and_tasks_are_captured_with_every_span(cluster):
    # Ray has also started a worker ahead of time, which has no hook and runs none of this job.
    cluster.run("task = ray.remote(emit); ray.get(task.remote('early', 1))")

    # A task that Ray gives to a new process is not in a capture that had begun.
    def capture_tasks():
        capture = cluster.start_capture()
        cluster.wait_recording()
        cluster.run("on_each(ranks, lambda n: emit('in_actor', 1000 + n))")
        ran_on = cluster.run("result = [ray.get(task.remote('in_task', 100)) for _ in range(5)]")
        return capture.interrupt(), ran_on

    def check(outcome):
        assert all(outcome[1])

    result, ran_on = measured(capture_tasks, check)
    assert result.code == 0, result.err
    assert (result.counts["in_actor"], result.counts["in_task"]) == (3003, 500)
    assert {*cluster.pids, *ran_on} <= set(result.column("pid"))
    assert set(result.column("job")) == {cluster.job}
    assert 5 not in result.column("rank")
    assert cluster.run("result = on_each(ranks, lambda _: os.environ['SLURM_PROCID'])") == ["5"] * 3


def test_ranks_that_come_late_are_known_and_the_straggler_is_named(cluster):
    cluster.run("""
        def take_rank(n):
            if n == 0:
                profctl.serve(rank=0, world_size=3)
            else:
                os.environ.update(RANK=str(n), WORLD_SIZE="3")
            with profctl.step(0):
                pass

        def train(n):
            with profctl.step(), profctl.span("load_batch" if n == 1 else "forward"):
                time.sleep(0.1 if n == 1 else 0.001)

        on_each(ranks, take_rank)
    """)
    known = cluster.status()
    assert [known[pid]["rank"] for pid in cluster.pids] == [0, 1, 2]

    def is_named():
        capture = cluster.start_capture()
        cluster.wait_recording()
        cluster.run("for _ in range(10): on_each(ranks, train)")
        result = capture.interrupt()
        assert result.code == 0, result.err
        slow = [event.rank for event in read_events(cluster.lab) if event.name == "load_batch"]
        assert slow == ["1"] * 10
        found = [(each["kind"], each["ranks"], each["where"]) for each in result.json["findings"]]
        return found[:1] == [("straggler", [1], "load_batch")]

    # On a busy machine, a stall of its own can be the larger finding.
    assert_measured(is_named, "the straggler is the first finding")


def test_another_job_on_the_node_is_left_out(cluster):
    other = cluster.lab.worker(0, listen="", under=cluster.node.enter, PROFCTL_JOB="other")
    assert f"127.0.0.1:{other.port}" not in cluster.workers()
    assert set(cluster.pids) <= set(cluster.status("-w", "node", "--job", cluster.job))
    assert other.pid in cluster.status("-w", "node")
    with pytest.raises(AssertionError, match="Ray job 0f000000 has no live worker"):
        cluster.run("profctl.ray.workers('0f000000')")
    other.kill()


def test_a_second_driver_lists_the_jobs_workers_for_the_command(cluster):
    script = f"""
import profctl.ray, ray
ray.init("auto")
print(*profctl.ray.workers("{cluster.job}"), sep=",")
"""
    listed = cluster.run(f"""
        env = os.environ | {{"RAY_ADDRESS": ray.get_runtime_context().gcs_address}}
        result = subprocess.check_output([sys.executable, "-c", {script!r}], env=env, text=True)
    """)
    assert set(cluster.pids) <= set(cluster.status("-w", listed.strip()))


def test_a_worker_past_the_512_ports_is_found_until_it_ends(cluster):
    pid, port = cluster.run("""
        held = []
        for port in range(7470, 7982):
            try:
                held.append(socket.create_server(("127.0.0.1", port)))
            except OSError:
                pass
        extra = Actor.remote()
        result = on_each([extra], lambda _: (os.getpid(), profctl.serve().port))[0]
        for each in held:
            each.close()
    """)
    assert port > 7981
    summary = cluster.run("""
        result = profctl.capture(profctl.ray.workers(), 0.1, timeout=30, allow_partial=True).summary
    """)
    assert {*cluster.pids, pid} <= {worker["pid"] for worker in summary["workers"]}
    cluster.run("ray.kill(extra)")
    wait_until(lambda: f"127.0.0.1:{port}" not in cluster.workers(), "it is no longer listed")


def test_a_worker_that_cannot_serve_still_works_and_is_told_of(cluster):
    answer, warned = cluster.run("""
        exposed = Actor.options(runtime_env={"env_vars": {"PROFCTL_LISTEN": "0.0.0.0"}}).remote()
        answer = on_each([exposed], lambda _: "working")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            profctl.ray.workers()
        result = answer, " ".join(str(each.message) for each in caught)
        ray.kill(exposed)
    """)
    assert answer == ["working"]
    assert f"1 of Ray job {cluster.job}'s workers cannot serve" in warned
    assert "PROFCTL_TOKEN" in warned


def test_the_module_needs_no_ray_and_its_hook_never_raises(installed, package_env):
    python = Interpreter(installed, sys.executable, package_env)
    python.run("import profctl.ray; profctl.ray.setup()")
    assert "setup hook failed: No module named 'ray'" in python.wait().err


def test_a_worker_on_another_node_is_asked_at_that_nodes_address(installed, package_env):
    python = Interpreter(installed, sys.executable, package_env)
    python.run("import os; from profctl.ray import _address, _host_to_ask, _listening_host")
    for listen, here, there in [
        ("", "127.0.0.1:1", "10.0.0.2:1"),
        ("0.0.0.0:9000", "10.0.0.1:1", "10.0.0.2:1"),
        ("[::]:7470", "10.0.0.1:1", "10.0.0.2:1"),
        ("::1", "[::1]:1", "10.0.0.2:1"),
        ("fabric0", "fabric0:1", "fabric0:1"),
    ]:
        assert python.run(f"""
            os.environ["PROFCTL_LISTEN"] = {listen!r}
            result = [
                _address(_host_to_ask(_listening_host(), node, own_ip="10.0.0.1"), 1)
                for node in ["10.0.0.1", "10.0.0.2"]
            ]
        """) == [here, there]
