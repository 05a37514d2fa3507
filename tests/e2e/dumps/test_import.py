"""profctl import, on the dumps of real workers."""

import os
from signal import SIGTERM

import pytest

from e2e.timing import LONG_TIMEOUT
from harness import read_events


@pytest.fixture
def dump(folder):
    """Ends a job, and gives its dump."""

    def dump(job):
        job.signal(SIGTERM)
        assert job.wait().code == -SIGTERM
        (path,) = folder.glob(f"*-pid{job.pid}-*")
        return path

    return dump


def merge(lab, *paths):
    result = lab.run("import", *paths, "-o", lab.output, "--json")
    assert not list(lab.folder.glob("out.pctl?*"))
    return result


def test_merges_by_rank_and_aligns_by_collectives(lab, folder, start, dump):
    for rank in range(2):
        os.mkfifo(lab.folder / f"to{rank}")
    jobs = [start(rank=rank) for rank in range(2)]
    jobs[0].send("meet 0")
    jobs[1].do("meet 1")
    jobs[0].answer()
    for job, name in zip(jobs, "za", strict=True):
        dump(job).rename(folder / name)
    result = merge(lab, folder)
    assert result.code == 0, result.err
    assert result.column("rank") == [0, 1]
    assert result.column("signal") == [SIGTERM, SIGTERM]
    assert [clock["aligned_by"] for clock in result.column("clock")] == ["collectives"] * 2
    assert (result.counts["work"], result.counts["all_reduce"]) == (20, 100)
    spans = {(e.rank, e.args["sequence"]): e for e in read_events(lab) if e.kind == "collective"}
    error_ns = sum(clock["error_ns"] for clock in result.column("clock"))
    for number in range(50):
        pair = spans["0", number], spans["1", number]
        assert max(e.start_ns for e in pair) <= min(e.end_ns for e in pair) + error_ns


def test_without_collectives_it_says_that_the_wall_clock_is_all(lab, start, dump):
    result = merge(lab, *(dump(start(rank=rank)) for rank in range(2)))
    assert result.code == 0, result.err
    assert [clock["aligned_by"] for clock in result.column("clock")] == ["wall_clock"] * 2
    assert "wall clock" in lab.run("summary", lab.output).out


def test_keeps_the_later_of_two_dumps(lab, folder, start):
    job = start(f"handle {SIGTERM:d} count")
    for command in (f"raise {SIGTERM:d}", "work", f"raise {SIGTERM:d}"):
        job.do(command)
    result = merge(lab, folder)
    assert (result.code, result.column("rank"), result.counts["work"]) == (0, [0], 20)
    assert "this process is in 2 files" in result.out


def test_one_job_at_a_time(lab, folder, start, dump):
    paths = [dump(start(PROFCTL_JOB=name)) for name in ("old", "new")]
    named = merge(lab, *paths)
    assert named.code == 1
    assert 'job "old"' in named.err
    assert 'job "new"' in named.err
    assert not lab.output.exists()
    found = merge(lab, folder)
    assert (found.code, found.column("job")) == (0, ["new"])
    assert "skipped 1 file not of job" in found.out


def test_files_that_are_no_capture(lab, folder, start, dump):
    job = start()
    (folder / "log.pctl").write_text("loss 0.3\n")
    for path, words in [
        (folder / "log.pctl", "is no trace of a known format"),
        (folder, "found no trace to import; skipped 1 file"),
        ("absent", "cannot read absent: No such file"),
    ]:
        result = merge(lab, path)
        assert (result.code, lab.output.exists()) == (1, False)
        assert words in result.err
    dump(job)
    result = merge(lab, folder)
    assert result.code == 0
    assert "skipped 1 file of no known format" in result.out


def test_cut_files_are_losses_that_stay_in_the_output(lab, folder, start, dump):
    path = dump(start())
    (folder / "stub").write_bytes(path.read_bytes()[:20])
    path.write_bytes(path.read_bytes()[:-5])
    for result in merge(lab, folder), lab.run("summary", "--json", lab.output):
        assert (result.code, result.counts["work"]) == (3, 10)
        assert f"{path.name} is cut short at byte" in result.err
        assert "skipped 1 file that cannot be read" in result.err
    assert merge(lab, folder / "stub").code == 1
    assert lab.run("summary", "--json", lab.output).counts["work"] == 10


def test_an_ordinary_capture_comes_through_unchanged(lab, start):
    jobs = [start(rank=rank) for rank in range(2)]
    addresses = ",".join(job.address for job in jobs)
    before = lab.run("snapshot", "--workers", addresses, *LONG_TIMEOUT, "-o", "live.pctl", "--json")
    after = merge(lab, "live.pctl", "./live.pctl")
    assert (after.code, after.counts) == (0, before.counts)
    assert read_events(lab) == read_events(lab, lab.folder / "live.pctl")
    assert [clock["aligned_by"] for clock in after.column("clock")] == ["pings"] * 2
