"""--ranks, and the ranks that a world size promises."""

import json

import pytest


@pytest.fixture
def job(lab, new_host):
    """A host with the ranks 0 to 2 of 4."""
    host = new_host()
    return host, [lab.worker(rank, listen=host, WORLD_SIZE="4") for rank in range(3)]


def run(lab, command, *args):
    return lab.run(command, "--json", "--timeout", 30, *args)


def test_a_missing_rank_is_a_loss_unless_ports_were_named(lab, job):
    host, workers = job
    missing = "did not answer at these addresses: 3."
    for command in ["status", "start", "stop"]:
        result = run(lab, command, "-w", host)
        assert (result.code, result.json["complete"], missing in result.err) == (3, False, True)
        assert [missing in loss for loss in result.json["losses"]] == [True]
    named = run(lab, "status", "-w", f"{host}:[7470-7472]")
    assert (named.code, named.json["complete"], missing in named.err) == (0, True, True)

    workers[0].do("steps 2000 0")
    for addresses, lost in [([host], True), (workers, False)]:
        result = lab.capture(addresses)
        assert result.json["absent_ranks"] == [3]
        assert any(missing in loss for loss in result.json["losses"]) == lost


def test_only_the_chosen_ranks_are_touched(lab, job, new_host):
    host, workers = job
    capture = lab.start_capture([host, new_host()], "--ranks", "2,0")
    for worker in workers[::2]:
        worker.wait_recording()
        worker.do("spans 5")
    assert workers[1].do("is_recording") == "0"
    result = capture.interrupt()
    assert (result.code, result.err, result.column("rank")) == (0, "", [0, 2])
    assert lab.run("summary", lab.output).code == 0


def test_a_failed_address_may_hold_a_chosen_rank(lab, job, new_host):
    host, _ = job
    result = run(lab, "status", "-w", host, new_host(), "--ranks", "2-99")
    assert (result.code, result.column("status")) == (3, ["ok", "unreachable"])
    assert "did not answer at these addresses: 3." in result.err
    result = run(lab, "status", "-w", host, new_host(), "--ranks", "3")
    assert (result.code, result.column("status")) == (1, ["unreachable"])
    assert "No worker that answered has rank 3 of --ranks; found ranks 0-2" in result.err


def test_ranks_that_nobody_has_are_refused(lab, job):
    host, _ = job
    for ranks, lacking in [("3", "3"), ("0,7-9", "7-9")]:
        result = lab.capture([host], "--ranks", ranks)
        assert (result.code, lab.output.exists()) == (2, False)
        assert f"no worker has rank {lacking} of --ranks; found ranks 0-2" in result.err
    assert "none has a rank" in run(lab, "status", "-w", lab.worker().address, "--ranks", 0).err


def test_watch_keeps_to_the_chosen_ranks(lab, job):
    host, workers = job
    workers[1].do("hang_in_collective 7 3")
    flags = ["--on-stall", "100ms", "--max-snapshots", 1, "--interval", "20ms"]
    result = run(lab, "watch", "-w", host, "--ranks", 1, *flags)
    *statuses, snapshot = map(json.loads, result.out.splitlines())
    assert {row["rank"] for status in statuses for row in status["workers"]} <= {-1, 1}
    assert lab.run("summary", "--json", snapshot["file"]).column("rank") == [1]
    assert "did not answer" not in result.err

    watch = lab.start("watch", "--timeout", 30, "-w", workers[0].address, "--ranks", 9)
    assert "has rank 9 of --ranks; found ranks 0" in watch.process.stderr.readline()
    assert watch.interrupt().code == 1
