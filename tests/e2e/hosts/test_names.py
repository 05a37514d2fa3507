"""Names with several addresses, and a name service that does not answer."""

import json
import sys
import time

from harness import wait_until

PODS = [f"127.0.1.{i}" for i in range(1, 5)]
SILENT_NAME_SERVER = """
import socket, sys
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 53))
print("up", flush=True)
server.recv(512)
print("asked", flush=True)
sys.stdin.read()
"""


def rows(workers):
    return [(worker["address"], worker["status"]) for worker in workers]


def wait_for_rows(watch, expected):
    seen = None
    deadline = time.monotonic() + 60
    while seen != expected and time.monotonic() < deadline:
        seen = rows(json.loads(watch.process.stdout.readline())["workers"])
    assert seen == expected


def test_a_headless_name_means_every_pod_and_a_dead_one_is_reported(lab, cluster):
    cluster.name(svc=[*PODS[:3], "::1"], pod=PODS[:1])
    workers = [cluster.worker(rank, PODS[rank // 2]) for rank in range(4)]
    capture = cluster.start("capture", "-w", "svc,pod", PODS[2], "-d", "1h", "-o", lab.output)
    for worker in workers:
        worker.wait_recording()
    capture = capture.interrupt()
    assert capture.column("pid")[:4] == [worker.pid for worker in workers]
    assert rows(capture.json["workers"]) == [
        *((f"{pod}:{port}", "ok") for pod in PODS[:2] for port in [7470, 7471]),
        (f"{PODS[2]}:7470", "unreachable"),
    ]
    assert "It is an address of svc" in capture.err
    by_port = cluster.status("-w", "svc:7471")
    assert (by_port.code, by_port.column("rank")) == (3, [1, 3, -1])


def test_a_dual_stack_name_is_one_host_whichever_family_answers(cluster):
    cluster.name(four=[PODS[0], "fd00::9"], six=[PODS[1], "::1"], none=[PODS[2], "fd00::9"])
    cluster.worker(0, PODS[0])
    cluster.worker(1, "::1")
    result = cluster.status("-w", "four,six,none,six:7470")
    expected = [("four:7470", "ok"), ("six:7470", "ok"), ("none:7470", "unreachable")]
    assert rows(result.json["workers"]) == expected


def test_a_machine_s_other_addresses_cost_no_row_and_no_timeout(cluster):
    cluster.add_black_hole()
    cluster.name(machine=["10.9.0.1", *PODS[:2]], alias=["10.9.0.1", *PODS[:2]])
    cluster.worker(0, PODS[1])
    result = cluster.status("-w", "machine", timeout="1h")
    assert (result.code, result.err, result.column("address")) == (0, "", ["machine:7470"])

    # Under another name, it shows by answering at two of them.
    cluster.worker(1, "0.0.0.0:9000", PROFCTL_INSECURE="1")
    result = cluster.status("-w", "alias:9000", timeout="1h")
    assert (result.code, result.err, result.column("address")) == (0, "", ["alias:9000"])


def test_watch_follows_the_pods_of_a_name(cluster):
    cluster.name(svc=PODS[:2], dual=[PODS[3], "::1"])
    workers = [cluster.worker(rank, pod) for rank, pod in enumerate([*PODS[:2], PODS[3]])]
    watch = cluster.start("watch", "-w", "svc:7470,dual", "--interval", "20ms")
    first, second, third = (f"{pod}:7470" for pod in PODS[:3])
    wait_for_rows(watch, [(first, "ok"), (second, "ok"), ("dual:7470", "ok")])
    workers[1].kill()
    wait_for_rows(watch, [(first, "ok"), (second, "unreachable"), ("dual:7470", "ok")])
    cluster.worker(1, PODS[2])
    cluster.name(svc=[PODS[0], PODS[2]], dual=[PODS[3], "::1"])
    wait_for_rows(watch, [(first, "ok"), (third, "ok"), ("dual:7470", "ok")])
    assert watch.interrupt().code == 0


def test_a_silent_name_service_obeys_the_timeout_and_interrupts(lab, cluster):
    (lab.folder / "nsswitch.conf").write_text("hosts: dns\n")
    (lab.folder / "resolv.conf").write_text("nameserver 127.0.0.1\noptions timeout:30 attempts:5\n")
    cluster.shell("mount --bind resolv.conf /etc/resolv.conf")
    server = lab.spawn([*cluster.enter, sys.executable, "-IS", "-c", SILENT_NAME_SERVER])
    assert server.stdout.readline() == "up\n"

    capture = cluster.start("capture", "-w", "n[1-500]", "-o", lab.output, timeout="1h")
    assert server.stdout.readline() == "asked\n"
    threads = lab.folder / f"/proc/{capture.pid}/task"
    wait_until(lambda: len(list(threads.iterdir())) > 8, "the lookups have their threads")
    assert len(list(threads.iterdir())) < 50
    assert "interrupted" in capture.interrupt().err

    result = cluster.status("-w", "n[1-5000]", timeout="200ms")
    assert (result.code, set(result.column("status"))) == (1, {"unreachable"})
    assert "n1: the name service was silent for 200 ms" in result.err
