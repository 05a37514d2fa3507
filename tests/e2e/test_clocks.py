"""Workers whose clocks are offset, drift, and whose wall clocks jump by hours."""

import pytest

from e2e.timing import only_waits, punctual_capture
from harness import true_clock_errors_ns, wait_until

SKEWS = [(10 * 10**9, 200), (-10 * 10**9, -200), (10 * 10**9, -200), (-10 * 10**9, 200), (0, 0)]


def telling_time(lab, rank, skew):
    worker = lab.worker(rank, args=skew)
    worker.do("tell_time")
    return worker


@only_waits
@pytest.mark.serial
def test_true_error_is_within_the_stated_bound(lab):
    workers = [telling_time(lab, rank, skew) for rank, skew in enumerate(SKEWS)]
    # Long enough that 200 ppm, left uncorrected, would be several times any good bound.
    result = punctual_capture(lab, workers, "--duration", 4)

    assert result.code == 0
    for rank, clock in enumerate(result.column("clock")):
        errors = true_clock_errors_ns(lab, rank)
        assert len(errors) > 100
        assert max(errors) <= clock["error_ns"] < 20_000_000  # ./dev bench holds it to 500 µs.
        # The drift has had less than the harness's limit of a minute to add to the offset.
        assert abs(clock["offset_ns"] - SKEWS[rank][0]) < 50_000_000


def test_the_bound_holds_past_a_killed_workers_last_ping(lab):
    workers = [telling_time(lab, rank, SKEWS[rank]) for rank in range(2)]
    capture = lab.recording(workers)
    wait_until(
        lambda: lab.run("summary", "--json", lab.output).column("instants")[1] > 600,
        "it has recorded for a while",
    )
    workers[1].kill()
    result = capture.interrupt()
    assert result.column("status") == ["ok", "lost"]
    assert max(true_clock_errors_ns(lab, 1)) <= result.column("clock")[1]["error_ns"]
