"""A crash loop does not fill the folder of dumps."""

import os
import shutil
from signal import SIGTERM


def crash(start, ranks, **env):
    """Returns the pids."""
    jobs = [start(rank=rank, **env) for rank in range(ranks)]
    for job in jobs:
        job.signal(SIGTERM)
    assert [job.wait().code for job in jobs] == [-SIGTERM] * ranks
    return {job.pid for job in jobs}


def pids(folder):
    names = [path.name.split("-") for path in folder.glob("rank*-pid*.pctl")]
    return {int(words[-3].removeprefix("pid")) for words in names}


def test_the_first_crash_and_the_latest_stay_with_all_their_ranks(folder, start):
    crashes = [crash(start, ranks=2) for _ in range(13)]
    # A rank loses its fourth too if it has dumped before the other rank has looked.
    assert pids(folder) - crashes[3] == set().union(crashes[0], *crashes[4:])


def test_large_dumps_go_sooner_and_files_that_are_not_dumps_stay(folder, start):
    first = crash(start, ranks=1)
    (model,) = folder.iterdir()
    kept = shutil.copy(model, folder / "kept.pctl")
    crash(start, ranks=1)
    (second,) = set(folder.iterdir()) - {model, kept}
    os.truncate(second, 2 << 30)
    stranger = second.with_name(second.name.replace("-1.pctl", "-2.pctl"))
    stranger.write_text("not a dump")
    os.truncate(stranger, 2 << 30)
    latest = crash(start, ranks=1) | crash(start, ranks=1)
    assert not second.exists()
    assert kept.exists() and stranger.exists()
    assert first | latest < pids(folder)


def enlarge(folder, writers, size):
    """The files are sparse, so they take no room."""
    for pid in writers:
        (path,) = folder.glob(f"*-pid{pid}-*.pctl")
        os.truncate(path, size)


def test_a_rank_keeps_its_latest_dump_however_often_its_peers_dump(folder, start):
    first = crash(start, ranks=2)
    culprit = start(rank=1)
    culprit.signal(SIGTERM)
    culprit.wait()
    for _ in range(12):
        crash(start, ranks=1)
    assert first | {culprit.pid} < pids(folder)
    assert len(list(folder.glob("rank0-*"))) <= 11


def test_a_crash_loop_leaves_the_only_dump_of_another_job(folder, start):
    others = crash(start, ranks=1, PROFCTL_JOB="one") | crash(start, ranks=1, PROFCTL_JOB="two")
    loop = [crash(start, ranks=1, PROFCTL_JOB="loop") for _ in range(3)]
    enlarge(folder, loop[2], 2 << 30)
    loop.append(crash(start, ranks=1, PROFCTL_JOB="loop"))
    assert others | loop[2] | loop[3] <= pids(folder)
    assert not loop[1] & pids(folder)


def test_a_loop_with_a_new_job_name_each_time_cannot_fill_the_disk(folder, start):
    small = crash(start, ranks=1, PROFCTL_JOB="small")
    loop = []
    for name in "abc":
        loop.append(crash(start, ranks=2, PROFCTL_JOB=name))
        enlarge(folder, loop[-1], shutil.disk_usage(folder).free)
    latest = crash(start, ranks=1, PROFCTL_JOB="d")
    assert pids(folder) == small | loop[-1] | latest
