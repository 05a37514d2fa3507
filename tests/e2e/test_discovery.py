"""Finding exactly the workers that an address means."""

import contextlib
import itertools
import signal
import socket

import pytest

from harness import wait_until


def ranks_on(lab, host, count, **settings):
    return [lab.worker(rank, listen=host, **settings) for rank in range(count)]


def test_workers_on_a_host_take_distinct_ports_and_a_bare_host_means_all(lab, new_host):
    first, second = new_host(), new_host()
    workers = [*ranks_on(lab, first, 3), lab.worker(3, listen=f"{second}:7470")]
    assert [worker.port for worker in workers] == [7470, 7471, 7472, 7470]

    assert lab.capture([first, second]).column("pid") == [worker.pid for worker in workers]
    assert lab.capture([second]).column("rank") == [3]
    assert lab.capture([f"{first}:7471"]).column("rank") == [1]


def test_workers_are_found_on_all_512_ports(lab, new_host):
    host = new_host()
    first = lab.worker(0, listen=host)
    assert lab.run("status", "--json", "-w", host).column("rank") == [0]
    with contextlib.ExitStack() as taken:
        for port in range(7471, 7981):
            taken.enter_context(socket.create_server((host, port)))
        assert lab.worker(1, listen=host).port == 7981
        assert "are all taken" in lab.worker(2, listen=host).greeting

    def ranks():
        return lab.run("status", "--json", "-w", host, "--timeout", 30).column("rank")

    wait_until(lambda: ranks() == [0, 1], "the first worker lists the last")
    assert ranks() == [0, 1]
    first.kill()
    assert ranks() == [1]


@pytest.mark.parametrize("words", [["status"], ["watch", "--interval", "50ms"]])
def test_a_worker_on_the_last_port_is_found_among_many_hosts(lab, new_host, words):
    hosts = [new_host() for _ in range(9)]
    worker = lab.worker(0, listen=f"{hosts[4]}:7981")
    command = lab.start(*words, "--json", "--timeout", 30, "-w", ",".join(hosts))
    assert any(worker.address in line for line in itertools.islice(command.process.stdout, 400))


def test_seventy_workers_are_all_captured(lab, new_host):
    host = new_host()
    workers = ranks_on(lab, host, 70)
    assert lab.capture([host]).column("pid") == [worker.pid for worker in workers]


def test_a_port_other_than_the_default_is_never_shared_or_swapped(lab):
    first = lab.worker(0)
    assert "Address already in use" in lab.worker(1, listen=first.address).greeting


def test_a_dead_first_port_hides_nobody(lab, new_host):
    host = new_host()
    workers = ranks_on(lab, host, 4)
    workers[0].kill()
    workers[2].kill()
    result = lab.run("status", "--json", "-w", host)
    assert (result.code, result.column("rank")) == (0, [1, 3])


def test_a_hung_first_port_hides_nobody_and_is_named(lab, new_host):
    host = new_host()
    ranks_on(lab, host, 3)[0].freeze()
    result = lab.run("status", "--json", "-w", host)
    assert (result.code, result.column("status")) == (3, ["ok", "ok", "timeout"])
    assert result.column("address")[2] == f"{host}:7470"


def test_a_stranger_on_the_first_port_is_passed_over(lab, new_host):
    host = new_host()
    with socket.create_server((host, 7470)):
        assert lab.worker(0, listen=host).port == 7471
        result = lab.run("status", "--json", "-w", host, "--timeout", 60)
    assert (result.code, result.column("address")) == (0, [f"{host}:7471"])


def test_a_host_without_workers_is_one_failure(lab, new_host):
    result = lab.capture([new_host()])
    assert (result.code, result.column("status")) == (1, ["unreachable"])


def test_several_jobs_on_a_host_need_a_choice(lab, new_host):
    host = new_host()
    train = ranks_on(lab, host, 2, PROFCTL_JOB="train")
    serve = ranks_on(lab, host, 2, PROFCTL_JOB="serve")

    refused = lab.capture([host])
    assert (refused.code, lab.output.exists()) == (2, False)
    assert "'serve' (2 workers), 'train' (2 workers); choose one with --job" in refused.err
    assert "no worker belongs to the job 'eval'" in lab.capture([host], "--job", "eval").err
    assert lab.capture([host], "--job", "serve").column("pid") == [w.pid for w in serve]
    assert lab.capture([train[0], serve[0]]).column("job") == ["serve", "train"]
    assert len(lab.run("status", "--json", "-w", host).json["workers"]) == 4

    serve[1].freeze()
    others = lab.capture([host], "--job", "train", "--timeout", 3)
    assert others.column("status") == ["ok", "ok"]


TORCHRUN = {"TORCHELASTIC_RUN_ID": "none", "WORLD_SIZE": "2"}


def test_two_torchruns_are_two_jobs_and_one_on_two_hosts_is_one(lab, new_host):
    host, other = new_host(), new_host()
    first = [
        lab.worker(0, listen=host, **TORCHRUN, MASTER_ADDR="localhost", MASTER_PORT="29501"),
        lab.worker(1, listen=other, **TORCHRUN, MASTER_ADDR=host, MASTER_PORT="29501"),
    ]
    ranks_on(lab, host, 2, **TORCHRUN, MASTER_PORT="29502")
    assert "'torchrun-29501' (2 workers), 'torchrun-29502'" in lab.capture([host, other]).err
    chosen = lab.capture([host, other], "--job", "torchrun-29501")
    assert chosen.column("pid") == [worker.pid for worker in first]


def test_ranks_that_repeat_under_one_name_are_told_apart_or_reported(lab, new_host):
    host = new_host()
    jobs = [ranks_on(lab, host, 2, WORLD_SIZE="2", MASTER_PORT=port) for port in "12"]
    result = lab.capture([host])
    job_of = dict(zip(result.column("pid"), result.column("job"), strict=True))
    assert sorted([job_of[worker.pid] for worker in job] for job in jobs) == [
        ["#1", "#1"],
        ["#2", "#2"],
    ]
    assert "are 2 jobs by their MASTER_PORT" in lab.run("summary", lab.output).out

    again = lab.worker(0, WORLD_SIZE="2", MASTER_PORT="1")
    lab.capture([*jobs[0], again])
    assert "ranks repeat" in lab.run("summary", lab.output).out


def test_a_worker_reached_by_several_names_is_captured_once(lab):
    worker = lab.worker(0)
    result = lab.capture([worker, f"localhost:{worker.port}", f" {worker.address}\r\n"])
    assert result.column("status") == ["ok"]


def test_ipv6_addresses(lab):
    worker = lab.worker(0, listen="::1", PROFCTL_JOB="six")
    if not worker.port:
        pytest.skip(f"no IPv6 loopback here: {worker.greeting}")
    for address in [f"[::1]:{worker.port}", "::1", "[::1]"]:
        found = lab.capture([address], "--job", "six")
        assert found.column("address") == [f"[::1]:{worker.port}"]
        assert found.column("pid") == [worker.pid]


def test_proxy_variables_are_ignored_unless_asked_for(lab):
    worker = lab.worker(0)
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        env = dict.fromkeys(["grpc_proxy", "https_proxy", "http_proxy"], url)
        assert lab.run("status", "-w", worker.address, env=env).code == 0

        asked = lab.start("status", "-w", worker.address, "--use-proxy", "--timeout", 60, env=env)
        proxy.settimeout(60)
        with proxy.accept()[0] as connection:
            assert connection.recv(100).startswith(f"CONNECT {worker.address}".encode())
        asked.signal(signal.SIGKILL)


BATCH_SCRIPT = {"SLURM_PROCID": "0", "SLURM_NTASKS": "6", "SLURM_JOB_ID": "99"}


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({"RANK": "3", "WORLD_SIZE": "4", "TORCHELASTIC_RUN_ID": "run7"}, (3, 4, "run7")),
        ({"SLURM_PROCID": "5", "SLURM_NTASKS": "6", "SLURM_JOB_ID": "99"}, (5, 6, "99")),
        (BATCH_SCRIPT, (0, -1, "99")),
        (BATCH_SCRIPT | {"SLURM_STEP_ID": "4294967290"}, (0, -1, "99")),  # salloc's shell.
        (BATCH_SCRIPT | {"SLURM_STEP_ID": "0"}, (0, 6, "99")),
        (BATCH_SCRIPT | {"RANK": "0", "WORLD_SIZE": "8"}, (0, 8, "99")),
        ({"OMPI_COMM_WORLD_RANK": "1", "OMPI_COMM_WORLD_SIZE": "2"}, (1, 2, "")),
        ({"PMI_RANK": "0", "PMI_SIZE": "9", "TORCHELASTIC_RUN_ID": "none"}, (0, 9, "")),
        (TORCHRUN | {"RANK": "1", "MASTER_PORT": "29501"}, (1, 2, "torchrun-29501")),
        (TORCHRUN | {"RANK": "1", "MASTER_PORT": "29501", "SLURM_JOB_ID": "99"}, (1, 2, "99")),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "2", "RANK": "6", "WORLD_SIZE": "8"}, (6, 8, "")),
        ({"RANK": "first", "PROFCTL_JOB": "mine", "SLURM_JOB_ID": "99"}, (-1, -1, "mine")),
    ],
)
def test_launchers_give_the_rank_and_the_job(lab, env, expected):
    (shown,) = lab.run("status", "--json", "-w", lab.worker(**env).address).json["workers"]
    assert (shown["rank"], shown["world_size"], shown["job"]) == expected


def test_a_rank_that_has_died_is_named(lab, new_host):
    host = new_host()
    ranks_on(lab, host, 4, WORLD_SIZE="4")[2].kill()
    assert lab.capture([host]).json["absent_ranks"] == [2]
    for result in [lab.run("summary", lab.output), lab.run("status", "-w", host)]:
        assert (result.code, "did not answer at these addresses: 2." in result.err) == (3, True)
