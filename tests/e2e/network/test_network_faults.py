"""A job on two hosts, and what can happen to the network, a worker or the coordinator meanwhile.

Rank 0 is `near`, and stays healthy. Rank 1 is `far`, behind a link that the tests spoil, and its
clock is off. Both take steps throughout, and the `heavy` spans are the ones that are counted.
"""

import collections
import time

import pytest

from harness import read_events, true_clock_errors_ns, wait_until
from harness.network import add_host, add_host_behind_link, make_head
from harness.repeats import measured

TOKEN = {"PROFCTL_TOKEN": "s3cret"}
SKEW = (10 * 10**9, 200)
# On top of any deadline that the product states.
ALLOWANCE_S = 20
# A worker gives up on a silent coordinator after this long.
SILENT_CLIENT_S = 30


class Job:
    def __init__(self, lab):
        self.lab = lab
        self.head = make_head(lab)
        near_host = add_host(lab, self.head, "host1")
        far_host, self.link = add_host_behind_link(lab, self.head, "host2")
        self.hosts = [near_host, far_host]
        self.near, self.far = self.start_worker(0), self.start_worker(1)
        self.coordinator = None

    def start_worker(self, rank):
        under = self.hosts[rank].enter
        worker = self.lab.worker(rank, listen="0.0.0.0", args=SKEW * rank, under=under, **TOKEN)
        assert worker.port == 7470
        worker.do("steps 5000 0")
        worker.do("tell_time")
        return worker

    def start_capture(self, *flags):
        options = {"under": self.head.enter, "env": TOKEN}
        self.coordinator = self.lab.start_capture(["host1", "host2"], *flags, **options)

    def _until(self, condition, what):
        """Returns false if the coordinator has ended first."""
        wait_until(lambda: self.coordinator.process.poll() is not None or condition(), what)
        return self.coordinator.process.poll() is None

    def _until_recording(self):
        """Returns a time before the window opened, or None if that was missed."""
        before = [time.monotonic()]

        def is_open():
            asked = time.monotonic()
            recording = [each.do("is_recording") == "1" for each in (self.near, self.far)]
            if not any(recording):
                before[0] = asked
            return all(recording)

        return before[0] if self._until(is_open, "both workers record") else None

    def _deliver(self, path):
        """Has each worker emit 100 spans, and waits until they are in the file."""
        self.near.do("heavy 100")
        self.far.do("heavy 100")
        return self._until(lambda: self.summary(path).counts.get("heavy") == 200, "spans arrive")

    def summary(self, path):
        return self.lab.run("summary", "--json", path, under=self.head.enter)

    def open_capture(self, path):
        """Starts one of an hour, and returns once it has 100 spans of each worker."""
        self.start_capture("-o", path)
        assert self._until_recording(), self.coordinator.wait()
        assert self._deliver(path), self.coordinator.wait()

    def capture(self, fault=None, *, then=None, short_timeout=False, duration_s=2):
        """A timed capture, which must end by itself.

        Each worker delivers 100 spans. Then comes `fault`, and then 50 more spans on `near`, all
        within the window. `then` may take longer. If a pause of the machine spoils that, it starts
        afresh with a longer window.
        """
        durations_s = [4 * duration_s, duration_s]

        def attempt():
            if len(durations_s) == 1:
                self._start_afresh(heal=fault is not None)
            window_s = durations_s.pop()
            timeout_s = window_s if short_timeout else 30
            self.start_capture("--duration", window_s, "--timeout", timeout_s)
            opened = self._until_recording()
            in_time = opened and self._deliver(self.lab.output)
            if in_time:
                if fault:
                    fault()
                self.near.do("heavy 50")
                in_time = time.monotonic() < opened + 0.8 * window_s
                if then:
                    then()
            waiting_since = time.monotonic()
            result = self.coordinator.wait()
            limit_s = window_s + (timeout_s if short_timeout else 0) + ALLOWANCE_S
            assert time.monotonic() - waiting_since < limit_s
            return result, in_time

        def check(outcome):
            result, in_time = outcome
            assert in_time, "the window closed before the fault"
            assert "missed that much" not in result.out
            assert result.column("status")[0] != "timeout"

        return measured(attempt, check)[0]

    def _start_afresh(self, heal):
        self.near.kill()
        self.far.kill()
        self.near, self.far = self.start_worker(0), self.start_worker(1)
        self.lab.output.unlink(missing_ok=True)
        if heal:
            self.link.heal()

    def check_file(self, result, code, far_status, far_spans):
        assert (result.code, result.column("status")) == (code, ["ok", far_status]), result.err
        assert (result.json["complete"], result.column("dropped")) == (code == 0, [0, 0])
        assert ("rank 1" in result.err) == (far_status != "ok")
        assert self.summary(self.lab.output).json == result.json
        assert self.heavy_spans() == {"0": 150, "1": far_spans}
        assert max(true_clock_errors_ns(self.lab, 1)) <= result.column("clock")[1]["error_ns"]

    def heavy_spans(self):
        events = read_events(self.lab)
        return collections.Counter(event.rank for event in events if event.name == "heavy")

    def check_goes_on(self, path="next.pctl"):
        """The link is restored, and a capture finds both workers still taking steps."""
        self.link.heal()
        deadline = time.monotonic() + ALLOWANCE_S
        while True:
            self.start_capture("--num-steps", 3, "-o", path)
            result = self.coordinator.wait()
            if "busy" not in result.column("status") or time.monotonic() > deadline:
                break
        assert (result.code, result.column("steps")) == (0, [3, 3]), result.err
        assert result.column("pid") == [self.near.pid, self.far.pid]

    def freeze_far(self):
        self.far.freeze()

    def kill_far(self):
        self.far.kill()

    def cut_off_spans(self):
        """Cuts the link, and returns once `far` has tried to send 200 more spans."""
        self.link.cut()
        before = self.link.tally("back")["dropped"]
        self.far.do("heavy 200")
        self._until(lambda: self.link.tally("back")["dropped"] > before, "a packet is dropped")


@pytest.fixture
def job(lab):
    return Job(lab)


def test_a_partition_that_lasts_costs_only_what_the_worker_had_not_sent(job):
    result = job.capture(job.cut_off_spans, short_timeout=True)
    job.check_file(result, 3, "timeout", 100)
    assert "cut off" in result.err
    assert job.link.tally("back")["dropped"] > 0
    job.far.wait_recording(False)
    job.check_goes_on()


def test_a_partition_that_heals_costs_nothing(job):
    result = job.capture(job.cut_off_spans, then=job.link.heal)
    job.check_file(result, 0, "ok", 300)
    assert job.link.tally("back")["dropped"] > 0
    job.check_goes_on()


def test_a_partition_that_heals_after_the_window_but_within_the_timeout_costs_nothing(job):
    def heal_late():
        job.far.wait_recording(False)
        job.link.heal()

    job.check_file(job.capture(job.cut_off_spans, then=heal_late), 0, "ok", 300)
    job.check_goes_on()


def test_five_percent_loss_costs_nothing(job):
    job.link.set(loss=0.05)
    # A lost request makes a worker 0.2 s late, which is too much of a shorter window.
    result = job.capture(duration_s=5)
    job.check_file(result, 0, "ok", 100)
    # The losses are seeded, and the spans alone take over 100 packets.
    back = job.link.tally("back")
    assert 0 < back["dropped"] < back["passed"] / 5
    job.check_goes_on()


def test_delay_with_jitter_costs_nothing(job):
    job.link.set(delay_s=0.02, jitter_s=0.005)
    result = job.capture()
    job.check_file(result, 0, "ok", 100)
    for tally in map(job.link.tally, ["out", "back"]):
        assert 0.015 <= tally["least_s"] < tally["most_s"] > 0.02
    job.check_goes_on()


@pytest.mark.parametrize("way", ["out", pytest.param("back", marks=pytest.mark.slow)])
def test_the_clock_bound_holds_when_only_one_way_is_slow(job, way):
    job.link.set(way, delay_s=0.03)
    result = job.capture()
    job.check_file(result, 0, "ok", 100)
    assert job.link.tally(way)["least_s"] > 0.0299
    # No ping can tell which way was the slow one, so an honest bound is half the delay.
    assert result.column("clock")[1]["error_ns"] > 14_000_000
    job.check_goes_on()


def test_a_stopped_worker_times_out_and_works_again_once_it_goes_on(job):
    result = job.capture(job.freeze_far, short_timeout=True)
    job.check_file(result, 3, "timeout", 100)
    job.far.thaw()
    job.far.wait_recording(False)
    job.check_goes_on()


@pytest.mark.slow
def test_a_killed_worker_is_lost(job):
    result = job.capture(job.kill_far)
    job.check_file(result, 3, "lost", 100)
    assert "exited or been killed" in result.err
    job.far = job.start_worker(1)
    job.check_goes_on()


@pytest.mark.parametrize("unseen", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_restarted_worker_is_lost_and_its_successor_is_in_the_next_capture(job, unseen):
    pids = []

    def restart():
        if unseen:
            job.cut_off_spans()
        pids.append(job.far.pid)
        job.far.kill()
        job.far = job.start_worker(1)
        job.far.do("heavy 7")

    result = job.capture(restart, then=job.link.heal)
    # The dead worker's kernel may yet deliver what it had been given.
    spans = job.heavy_spans()["1"]
    assert 100 <= spans <= (300 if unseen else 100)
    job.check_file(result, 3, "lost", spans)
    assert result.column("pid")[1] == pids[-1]
    job.check_goes_on()


def check_cut_file(job, path):
    cut = job.summary(path)
    assert (cut.code, cut.json["complete"]) == (3, False)
    assert "cut short" in cut.err
    assert cut.counts["heavy"] >= 200


def check_stops_soon(*workers):
    """Sooner than a worker would give up by itself."""
    start = time.monotonic()
    for worker in workers:
        worker.wait_recording(False)
    assert time.monotonic() - start < ALLOWANCE_S


def test_a_killed_coordinator_leaves_nothing_on(job, lab):
    job.open_capture(lab.output)
    job.coordinator.kill()
    check_stops_soon(job.near, job.far)
    check_cut_file(job, lab.output)
    assert job.heavy_spans() == {"0": 100, "1": 100}
    job.check_goes_on()


def test_a_coordinator_killed_behind_a_partition_is_noticed_when_that_heals(job, lab):
    job.open_capture(lab.output)
    job.cut_off_spans()
    job.coordinator.kill()
    check_stops_soon(job.near)
    job.link.heal()
    check_stops_soon(job.far)
    check_cut_file(job, lab.output)
    job.check_goes_on()


@pytest.mark.slow
def test_a_worker_that_never_hears_of_its_coordinators_death_stops_by_itself(job, lab):
    job.open_capture(lab.output)
    job.cut_off_spans()
    passed = job.link.tally("out")["passed"]
    job.coordinator.kill()
    killed = time.monotonic()
    while job.far.do("is_recording") == "1":
        assert time.monotonic() - killed < SILENT_CLIENT_S + ALLOWANCE_S
        job.far.do("heavy 10")
        time.sleep(0.1)
    print(f"it stopped after {time.monotonic() - killed:.1f} s")
    assert job.link.tally("out")["passed"] == passed
    check_cut_file(job, lab.output)
    assert job.heavy_spans() == {"0": 100, "1": 100}
    job.check_goes_on()


def test_a_full_disk_ends_the_capture_and_leaves_what_fitted(job, lab):
    disk = lab.folder / "disk"
    disk.mkdir()
    job.head.shell(f"mount -t tmpfs -o size=2m tmpfs '{disk}'")
    job.open_capture(disk / "full.pctl")
    job.head.shell(f"cat /dev/zero > '{disk}/other' || true")
    job.far.do("heavy 100")
    filled = time.monotonic()
    result = job.coordinator.wait()

    assert time.monotonic() - filled < ALLOWANCE_S
    assert (result.code, result.json["complete"]) == (1, False)
    assert "No space left on device" in result.err
    assert f"what came before that is in {disk}/full.pctl" in result.err
    job.near.wait_recording(False)
    job.far.wait_recording(False)
    check_cut_file(job, disk / "full.pctl")

    job.start_capture("-o", disk / "refused.pctl")
    refused = job.coordinator.wait()
    assert (refused.code, "No space left on device" in refused.err) == (1, True)
    job.head.shell(f"test ! -e '{disk}/refused.pctl'; rm '{disk}'/*")
    job.check_goes_on(disk / "next.pctl")
