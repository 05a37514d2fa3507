"""Workers on other hosts, and who may reach them.

The hosts are network namespaces, joined to the coordinator's and to nothing else.
"""

from harness.network import ADDRESSES


def test_workers_on_two_hosts_are_captured_by_bare_name(lab, hosts):
    env = {"PROFCTL_TOKEN": "s3cret"}
    workers = [
        lab.worker(rank, listen="0.0.0.0", under=hosts[f"host{1 + rank // 2}"].enter, **env)
        for rank in range(4)
    ]
    capture = lab.start_capture(["host1", "host2"], under=hosts["head"].enter, env=env)
    for rank, worker in enumerate(workers):
        worker.wait_recording()
        worker.do(f"spans {1000 + rank}")
    result = capture.interrupt()

    assert (result.code, result.err) == (0, "")
    assert result.column("address") == ["host1:7470", "host1:7471", "host2:7470", "host2:7471"]
    assert result.column("host") == ["host1", "host1", "host2", "host2"]
    assert result.column("spans") == [1000, 1001, 1002, 1003]
    assert b"s3cret" not in lab.output.read_bytes()


def test_by_default_no_other_host_can_reach_a_worker_and_is_told_how(lab, hosts):
    worker = lab.worker(0, listen="", under=hosts["host1"].enter)
    assert worker.port == 7470
    result = lab.capture(["host1"], under=hosts["head"].enter)
    assert (result.code, result.column("status")) == (1, ["unreachable"])
    assert "PROFCTL_LISTEN=0.0.0.0 and PROFCTL_TOKEN" in result.err
    assert lab.run("status", "-w", "127.0.0.1", under=hosts["host1"].enter).code == 0


def test_an_open_address_is_refused_unless_it_is_allowed(lab, hosts):
    for listen in ["0.0.0.0", "[::]:7470", ADDRESSES["host1"], "host1:9000"]:
        refusal = lab.worker(0, listen=listen, under=hosts["host1"].enter).greeting
        assert "PROFCTL_TOKEN" in refusal
        assert "PROFCTL_INSECURE=1" in refusal
    lab.worker(0, listen="0.0.0.0", under=hosts["host1"].enter, PROFCTL_INSECURE="1")
    assert lab.run("status", "-w", "host1", under=hosts["head"].enter).code == 0


def test_the_token_must_match_however_its_file_was_saved(lab, hosts):
    (lab.folder / "token").write_bytes(b"\xef\xbb\xbfs3cret \r\n")
    for rank in range(2):
        lab.worker(rank, listen="0.0.0.0", under=hosts["host1"].enter, PROFCTL_TOKEN_FILE="token")

    def status(**env):
        return lab.run("status", "--json", "-w", "host1", under=hosts["head"].enter, env=env)

    assert status(PROFCTL_TOKEN="s3cret").column("status") == ["ok", "ok"]
    assert status().column("status") == ["unauthenticated"] * 2
    wrong = status(PROFCTL_TOKEN="s3cre")
    assert (wrong.code, "has another token" in wrong.err) == (1, True)
    assert "s3cre" not in wrong.out + wrong.err


def test_unknown_and_unroutable_hosts_have_their_own_words(lab, hosts):
    result = lab.capture(["host3", "10.77.9.9"], under=hosts["head"].enter)
    assert result.column("status") == ["unreachable", "unreachable"]
    assert "cannot resolve the host name host3" in result.err
    assert "no route to 10.77.9.9" in result.err
