"""A watch that is left running: its alerts, metrics, routines and snapshots."""

import json
import re
import socket
import urllib.request

import pytest

from harness import wait_until
from harness.repeats import assert_measured
from harness.watch import Watch, addresses, start_job, wait_for_steps

pytestmark = pytest.mark.serial


def scrape(watch):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(watch.wait_for("serving")["url"]) as reply:
        lines = re.findall(r"^(profctl_.*) (\S+)$", reply.read().decode(), re.M)
    return {series: float(value) for series, value in lines}


def alerts(lab):
    path = lab.folder / "alerts"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def test_a_finding_is_told_once_as_it_begins_and_once_as_it_ends(lab):
    workers = start_job(lab, 3)
    watch = Watch(lab, workers, "--metrics", 0, "--alert", "cat >> alerts; echo noise; exit 7")
    assert watch.wait_for("serving")["url"].startswith("http://127.0.0.1:")
    wait_until(lambda: scrape(watch)["profctl_step_seconds_count"] > 50, "steps are counted")
    workers[1].do("every 1 20 load_batch")
    watch.wait_for("finding_began")
    series = (
        'profctl_finding_cost_ratio{cause="blocked",kind="straggler",ranks="1",where="load_batch"}'
    )
    wait_until(lambda: 0.55 < scrape(watch).get(series, 0) < 0.75, "the cost is served")
    now = scrape(watch)
    assert now['profctl_workers{state="up"}'] == 3
    assert 0 < now["profctl_productive_seconds_total"] < 0.8 * now["profctl_watched_seconds_total"]
    workers[1].do("every 1 0 load_batch")
    wait_until(lambda: scrape(watch)["profctl_failed_alerts_total"] == 2, "both have run")

    assert [(each["event"], each["id"], each["ranks"]) for each in alerts(lab)] == [
        ("finding_began", 1, [1]),
        ("finding_ended", 1, [1]),
    ]
    assert series not in scrape(watch)
    result = watch.run.interrupt()
    assert (result.code, result.err.count("exited with 7")) == (0, 2)


def test_a_command_that_hangs_stops_nothing_and_a_hang_is_a_finding(lab):
    workers = start_job(lab, 2)
    watch = Watch(lab, workers, "--metrics", 0, "--alert", "cat >> alerts; sleep 600")
    wait_for_steps(lab, workers[0], 20)
    workers[1].do("3600000")
    assert watch.wait_for("finding_began")["kind"] == "hang"
    wait_until(lambda: scrape(watch)["profctl_hang_seconds"] > 0, "the hang is served")
    workers[1].send("0")
    watch.wait_for("finding_ended")
    assert [each["ranks"] for each in alerts(lab)] == [[1]]
    result = watch.run.interrupt()  # It would wait for a command that had kept its pipes.
    assert (result.code, "was killed" in result.err) == (0, True)


def test_it_follows_a_job_that_restarts_on_other_hosts(lab, new_host):
    def start():
        host = new_host()
        (lab.folder / "hosts").write_text(host)
        return start_job(lab, 2, PROFCTL_LISTEN=host)

    first = start()
    watch = Watch(lab, [], "--hostfile", "hosts", "--metrics", 0)
    watch.wait_until_stepping(*first)
    for worker in first:
        worker.kill()
    wait_until(lambda: scrape(watch).get('profctl_workers{state="up"}') == 0, "none is up")
    second = start()
    second[0].do("every 1 20 load_batch")
    wait_until(
        lambda: [0] in [each["ranks"] for each in watch.events("finding_began")], "it alerts"
    )
    assert scrape(watch)['profctl_workers{state="down"}'] == 0


@pytest.mark.parametrize(("phase", "ranks"), [("evaluation", 2), ("checkpoint", 1), ("none", 2)])
def test_routines_take_no_snapshot_and_another_long_step_does(lab, phase, ranks):
    workers = start_job(lab, 2)
    for worker in workers[:ranks]:
        worker.do(f"every 40 300 {phase}")
    # One without a name is learnt from its first times.
    wait_for_steps(lab, workers[0], 125 if phase == "none" else 10)
    watch = Watch(lab, workers, "--on-slow-step", "150ms", "--max-snapshots", 100)
    watch.wait_until_stepping(*workers)

    def passes_routines():
        seen = len(watch.events("snapshot"))
        wait_for_steps(lab, workers[0], 130)
        return len(watch.events("snapshot")) == seen

    assert_measured(passes_routines, "three routines take no snapshot")
    seen = len(watch.events("snapshot"))
    workers[1].do("1500")
    assert watch.wait_for_snapshot(seen + 1)["trigger"] == "slow_step"


@pytest.mark.parametrize(
    ("limit", "kept"), [(["--max-snapshots", 2], 2), (["--max-disk", "1B"], 1)]
)
def test_only_the_newest_snapshots_are_kept_and_no_other_file_is_removed(lab, limit, kept):
    workers = start_job(lab, 2)
    own, old = lab.folder / "profctl-20260101-000000-1.pctl", lab.folder / "profctl-watch-old.pctl"
    own.write_text("x")
    old.write_text("x")
    workers[1].do("every 1 60 none")
    watch = Watch(lab, workers, "--metrics", 0, "--on-slow-step", "50ms", "--last", "200ms", *limit)
    watch.wait_for_snapshot(4)
    watch.run.interrupt()
    newest = {each["file"] for each in watch.events("snapshot")[-kept:]}
    assert {path.name for path in lab.folder.glob("*.pctl")} == {own.name, *newest}


def test_an_address_that_cannot_be_served_is_refused_at_once(lab):
    flags = ["watch", "-w", addresses([lab.worker(0)]), "--metrics"]
    for address in ["", "localhost", "70000", "1,2"]:
        result = lab.run(*flags, address)
        assert (result.code, "is not PORT or HOST:PORT" in result.err) == (2, True)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = lab.run(*flags, taken.getsockname()[1])
    assert (result.code, "cannot listen on 127.0.0.1:" in result.err) == (1, True)


def test_stalls_that_recur_on_one_rank_begin_a_finding_and_another_culprit_a_new_one(lab):
    workers = start_job(lab, 5)
    watch = Watch(lab, workers, "--alert", "true")
    workers[2].do("every 25 250 none")
    assert watch.wait_for("finding_began")["ranks"] == [2]
    workers[4].do("every 1 40 load_batch")
    wait_until(
        lambda: any(4 in each["ranks"] for each in watch.events("finding_began")), "it is told"
    )


def test_a_pause_like_earlier_ones_is_no_hang(lab):
    workers = start_job(lab, 3)
    wait_for_steps(lab, workers[0], 20)
    for worker in workers:
        worker.do("every 50 5000 none")
    wait_for_steps(lab, workers[0], 51)
    watch = Watch(lab, workers, "--alert", "true")
    wait_for_steps(lab, workers[0], 51)
    watch.wait_until_stepping(*workers)
    assert "hang" not in [each["kind"] for each in watch.events("finding_began")]


def test_a_worker_without_summaries_is_named(lab):
    watch = Watch(lab, start_job(lab, 1, PROFCTL_STEP_SUMMARIES="0"), "--alert", "true")
    watch.wait_for_polls(5)
    assert "rank 0 cannot be judged: PROFCTL_STEP_SUMMARIES is 0" in watch.run.interrupt().err
