"""Captures of a stand-in for TensorFlow's and JAX's profiler servers, mostly going wrong."""

import threading
import time
from pathlib import Path

import pytest

from e2e.imports.mock_grpc import INTERNAL, MockGrpc, RpcError
from e2e.imports.tensorflow_messages import Parsed, event, message, plane, xspace
from harness import read_events, wait_until

HOUR_NS = 3600 * 10**9


class Stock(MockGrpc):
    def __init__(self, inline=True, fault=None, skew_ns=0, own_root=None, steps=(5,)):
        self.inline, self.fault, self.skew_ns, self.own_root = inline, fault, skew_ns, own_root
        self.steps = steps
        self.session = None
        self.recording, self.ended, self.thawed = (threading.Event() for _ in range(3))
        super().__init__()

    def close(self):
        super().close()
        self.ended.set()
        self.thawed.set()

    def terminate(self, request):
        if self.fault == "silent" and self.recording.is_set():
            self.thawed.wait()
        if Parsed(request)[1] == self.session:
            self.ended.set()
        return b""

    def profile(self, data):
        request = Parsed(data)
        if self.fault == "busy":
            raise RpcError(INTERNAL, "Another profiling session active.")
        start_ns = time.time_ns() + self.skew_ns
        self.session = request[6]
        if duration_ms := request.part(4)[9]:
            self.recording.set()
            self.ended.wait(None if self.fault == "silent" else duration_ms / 1000)
        steps = [event("train", 10 * i, 5, step_num=n) for i, n in enumerate(self.steps)]
        trace = xspace(plane("/host:CPU", [(1, "main", steps)]), start_ns=start_ns)
        if self.fault == "corrupt":
            trace = trace[:30]
        if self.inline:
            return message((8, trace))
        folder = Path(self.own_root or request[5].decode(), request[6].decode())
        try:
            folder.mkdir(parents=True, exist_ok=True)
            path = folder / f"{request[7].decode()}.xplane.pb"
            if self.fault == "makes_folders":
                path.parent.mkdir(exist_ok=True)
            path.write_bytes(trace)
        except OSError as error:
            raise RpcError(INTERNAL, error.strerror) from error
        return b""


@pytest.fixture
def stock():
    servers = []

    def start(kind=Stock, **options):
        servers.append(kind(**options))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def agent(lab):
    worker = lab.worker(0)
    worker.do("steps 2000 0")
    return worker


def test_both_sorts_are_merged_and_ctrl_c_ends_them(lab, stock, agent):
    shared = lab.folder / "shared"
    shared.mkdir()
    (shared / "mine").touch()
    servers = [stock(), stock(inline=False)]
    addresses = [server.address for server in servers]
    capture = lab.start_capture([*addresses, agent], "--shared-dir", "shared")
    wait_until(lambda: all(server.recording.is_set() for server in servers), "they record")
    result = capture.interrupt()
    assert (result.code, result.column("address")) == (0, [agent.address, *addresses]), result.err
    assert result.counts["train"] == 2
    aligned = [clock["aligned_by"] for clock in result.column("clock")]
    assert aligned == ["pings", "wall_clock", "wall_clock"]
    assert "cannot be pinged" in result.out
    assert [path.name for path in shared.iterdir()] == ["mine"]


def test_a_server_is_captured_beside_an_agent_with_a_token_and_never_sees_it(lab, stock):
    server, env = stock(), {"PROFCTL_TOKEN": "secret"}
    worker = lab.worker(0, **env)
    worker.do("steps 2000 0")
    result = lab.capture([worker, server.address], env=env)
    assert (result.code, result.column("status")) == (0, ["ok", "ok"])
    assert f"{server.address}: a stock profiler server has no token" in result.err
    assert len(server.calls) >= 4
    assert not any("authorization" in call or "secret" in str(call) for call in server.calls)


def test_another_grpc_server_is_incompatible(lab, stock):
    server = stock(MockGrpc)
    result = lab.capture([server.address])
    assert (result.code, result.column("status")) == (1, ["incompatible"])
    assert "another protocol" in result.err
    assert not any(call[":path"].endswith("/Profile") for call in server.calls)


def test_without_a_folder_tensorflow_is_not_made_to_record(lab, stock, agent):
    server = stock(inline=False)
    result = lab.start_capture([agent, server.address], "--num-steps", "2").wait()
    assert (result.code, result.column("status")) == (3, ["ok", "incompatible"])
    assert "--shared-dir" in result.err
    assert not server.recording.is_set()


def test_a_folder_that_is_not_shared_keeps_no_trace(lab, stock):
    server = stock(inline=False, own_root=lab.folder / "elsewhere")
    result = lab.capture([stock().address, server.address], "--shared-dir", ".")
    assert (result.code, result.column("status")) == (3, ["ok", "incompatible"])
    assert "is not shared" in result.err
    assert [path for path in lab.folder.rglob("*") if path.is_file()] == [lab.output]


def test_a_server_that_writes_where_profctl_cannot_see_is_not_made_to_record(lab, stock):
    server = stock(inline=False, own_root=lab.folder / "elsewhere", fault="makes_folders")
    result = lab.capture([stock().address, server.address], "--shared-dir", ".")
    assert (result.code, result.column("status")) == (3, ["ok", "incompatible"])
    assert "the file that it wrote is not to be seen here" in result.err
    assert not server.recording.is_set()


@pytest.mark.parametrize("folder", ["absent", ""])
def test_a_bad_folder_is_bad_usage(lab, stock, folder):
    result = lab.capture([stock().address], "--shared-dir", folder)
    assert result.code == 2
    assert "--shared-dir" in result.err


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        ("busy", "busy", "another profiler"),
        ("corrupt", "lost", "cut or corrupt"),
        ("dies", "lost", "connection was lost"),
    ],
)
def test_a_failure_costs_only_its_own_data(lab, stock, fault, status, words):
    good, bad = stock(), stock(fault=fault)
    capture = lab.start_capture([good.address, bad.address])
    wait_until(good.recording.is_set, "it records")
    if fault == "dies":
        wait_until(bad.recording.is_set, "it records")
        bad.close()
    result = capture.interrupt()
    assert (result.code, result.column("status"), result.counts) == (
        3,
        ["ok", status],
        {"train": 1},
    )
    assert words in result.err


def test_a_silent_server_times_out(lab, stock):
    result = lab.capture([stock(fault="silent").address], "--timeout", "1")
    assert (result.code, result.column("status")) == (1, ["timeout"])


@pytest.mark.parametrize(("skew_ns", "words"), [(HOUR_NS, "ahead"), (-HOUR_NS, "behind")])
def test_a_wrong_wall_clock_is_set_aside(lab, stock, skew_ns, words):
    result = lab.capture([stock().address, stock(skew_ns=skew_ns).address])
    assert result.code == 0
    assert words in result.out
    first, second = read_events(lab)
    assert second.start_ns - first.start_ns < HOUR_NS / 60


def test_num_steps_needs_an_agent_and_ends_the_servers(lab, stock, agent):
    server = stock()
    assert lab.capture([server.address], "--num-steps", "3").code == 2
    result = lab.start_capture([agent, server.address], "--num-steps", "3").wait()
    assert (result.code, result.column("steps")) == (0, [3, 1])


def test_num_steps_narrows_a_server_that_has_the_same_steps(lab, stock):
    worker, server = lab.worker(0), stock(steps=(6, 7, 8))
    capture = lab.start_capture([worker, server.address], "--num-steps", "1")
    worker.wait_recording()
    worker.do("one_of_each")
    assert capture.wait().column("steps") == [1, 1]


def test_sources_that_it_lacks_are_unavailable(lab, stock):
    address = stock().address
    result = lab.capture([address], "--sample", "--gpu")
    assert result.code == 3
    assert "use_sample_profiler is unavailable" in result.err
    assert "use_gpu_profiler is unavailable" in result.err
    assert lab.capture([address], "--all").code == 0


def test_status_lists_it_and_other_commands_say_that_they_cannot_use_it(lab, stock):
    workers = ["--workers", stock().address, "--timeout", "30"]
    status = lab.run("status", *workers)
    assert status.code == 0
    assert "stock profiler server" in status.out
    for command in ["snapshot", "start", "stop", "dump"]:
        result = lab.run(command, *workers)
        assert result.code == 1
        assert "only `profctl capture` can use" in result.err


def test_watch_says_that_it_cannot_use_it(lab, stock):
    watch = lab.start(
        "watch", "--workers", stock().address, "--timeout", "30", "-d", "60", "--json"
    )
    for line in watch.process.stdout:
        if "incompatible" in line:
            break
    result = watch.interrupt()
    assert "only `profctl capture` can use" in line + result.out + result.err
