"""A crash loop does not fill the folder of dumps."""

import os
import shutil
from signal import SIGTERM


def crash(start, ranks):
    """Returns the pids."""
    jobs = [start(rank=rank) for rank in range(ranks)]
    for job in jobs:
        job.signal(SIGTERM)
    assert [job.wait().code for job in jobs] == [-SIGTERM] * ranks
    return {job.pid for job in jobs}


def pids(folder):
    names = [path.name.split("-") for path in folder.glob("rank*-pid*.pctl")]
    return {int(words[-3].removeprefix("pid")) for words in names}


def test_the_first_crash_and_the_latest_stay_with_all_their_ranks(folder, start):
    crashes = [crash(start, ranks=2) for _ in range(13)]
    # The fourth goes too if one rank of the last has dumped before the other has looked.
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
