"""Workers that flood cannot fill the command's disk, or take the room of the others."""

import base64
import contextlib
import os
import shutil
from pathlib import Path

import pytest

from e2e.timing import LONG_TIMEOUT, SANITIZED
from harness import Worker, wait_until
from harness.users import OWNER

DISK_BYTES = 24 << 20
# Each is about 2 kB. A worker can hold this many, and three such workers overflow the disk.
FLOOD_SPANS = 5000


@pytest.fixture
def disk(lab):
    """A small file system in a mount namespace of its own, which is reached through /proc."""
    folder = lab.folder / "disk"
    folder.mkdir()
    mount = f"unshare -rm sh -c 'mount -t tmpfs -o size={DISK_BYTES} none disk && echo up && cat'"
    holder = Worker(lab.spawn(["sh", "-c", f"exec {mount} 2>&1"]), "")
    if holder.greeting != "up":
        pytest.skip(f"cannot mount a tmpfs: {holder.greeting}")
    return Path(f"/proc/{holder.pid}/root{folder}")


def start_workers(lab, **env):
    """The first is honest. Also gives the flags that name them all."""
    workers = [lab.worker(rank, **env) for rank in range(4)]
    return workers, ["--json", *LONG_TIMEOUT, "-w", ",".join(each.address for each in workers)]


def flood(workers):
    for worker in workers[1:]:
        worker.do(f"heavy {FLOOD_SPANS}")


def check(lab, disk):
    (path,) = disk.iterdir()
    summary = lab.run("summary", "--json", path)
    assert (summary.code, summary.counts["honest"]) == (3, 1)
    assert summary.column("status") == ["ok", "lost", "lost", "lost"]
    assert all("share of the disk's free space" in each for each in summary.column("message")[1:])
    assert all(summary.column("spans"))
    assert len(summary.json["losses"]) == 3
    assert shutil.disk_usage(disk).free >= DISK_BYTES / 4


def test_capture(lab, disk):
    workers, _ = start_workers(lab)
    capture = lab.recording(workers, "-o", disk / "out.pctl")
    for worker in workers[1:]:
        worker.do("flood")
    for worker in workers[1:]:
        worker.wait_recording(False)
        worker.kill()
    workers[0].do(f"named {b'honest'.hex()}")
    result = capture.interrupt()
    assert (result.code, result.err.count("share of the disk's free space")) == (3, 3)
    assert result.column("status") == ["ok", "lost", "lost", "lost"]
    assert result.counts["honest"] == 1
    assert lab.run("summary", "--json", disk / "out.pctl").json == result.json
    assert shutil.disk_usage(disk).free >= DISK_BYTES / 4


def test_dump(lab, disk):
    workers, flags = start_workers(lab)
    assert lab.run("start", *flags).code == 0
    flood(workers)
    workers[0].do(f"named {b'honest'.hex()}")
    assert lab.run("dump", *flags, "-o", disk / "out.pctl").code == 3
    check(lab, disk)


def test_the_snapshots_of_a_watch_share_one_budget(lab, disk):
    workers, flags = start_workers(lab, PROFCTL_FLIGHT_RECORDER="1")
    flood(workers)
    workers[0].do(f"named {b'honest'.hex()}")
    triggers = ["--on-stall", "100ms", "--interval", "20ms", "--last", "1h", "--max-snapshots", 4]
    watch = lab.start("watch", *flags, *triggers, "-o", disk, stdout=(lab.folder / "log").open("w"))
    for step in range(4):
        workers[0].do(f"hang_in_collective {step} {step}")
        wait_until(
            lambda step=step: (lab.folder / "log").read_text().count('"snapshot"') > step,
            "there is another snapshot",
        )
    assert watch.wait().code == 3
    assert shutil.disk_usage(disk).free >= DISK_BYTES / 4
    for path in disk.iterdir():
        summary = lab.run("summary", "--json", path)
        assert summary.column("status") == ["ok", "lost", "lost", "lost"]
        assert summary.counts["honest"] == 1


@pytest.mark.parametrize("freed", [False, True])
def test_a_watch_sees_the_free_space_change(lab, disk, freed):
    workers, flags = start_workers(lab, PROFCTL_FLIGHT_RECORDER="1")
    ballast = bytes(DISK_BYTES * 7 // 8)
    if freed:
        (disk / "ballast").write_bytes(ballast)
        flood(workers)
    triggers = ["--on-stall", "100ms", "--interval", "20ms", "--last", "1h", "--max-snapshots", 1]
    watch = lab.start("watch", *flags, *triggers, "-o", disk, stdout=(lab.folder / "log").open("w"))
    wait_until((lab.folder / "log").read_text, "the watch has begun")
    if freed:
        (disk / "ballast").unlink()
    else:
        (disk / "ballast").write_bytes(ballast)
    free_bytes = shutil.disk_usage(disk).free
    workers[0].do("hang_in_collective 0 0")
    assert watch.wait().code == (3 if freed else 0)
    assert shutil.disk_usage(disk).free >= free_bytes / 4


@pytest.mark.skipif(SANITIZED, reason="`run` cannot preload an agent built with a sanitizer")
def test_run(lab, disk):
    program = lab.bin / "tests/e2e/control/linked"
    for rank in range(4):
        os.mkfifo(lab.folder / f"input{rank}")
    script = f"for i in 0 1 2 3; do RANK=$i {program} <input$i >/dev/null & done; wait"
    flags = ["--kernel", "--match", "linked", "-o", disk / "out.pctl"]
    run = lab.start("run", *flags, "--", "sh", "-c", script, env={"PROFCTL_LISTEN": "127.0.0.1:0"})

    def written():
        with contextlib.suppress(FileNotFoundError):  # One may be renamed meanwhile.
            return {path.name: path.stat().st_size for path in disk.glob("*/*.pctl")}
        return written()

    with contextlib.ExitStack() as stack:
        honest, *flooders = (
            stack.enter_context((lab.folder / f"input{rank}").open("w")) for rank in range(4)
        )
        wait_until(lambda: len(written()) == 4, "all have a profile")
        # This one can then no longer look into the folder, if the test runs as root.
        print("setuid", OWNER, file=flooders[0], flush=True)
        while "".join(before := written()).count(".cut.") < 3:
            assert sum(before.values()) < DISK_BYTES / 2
            for flooder in flooders:
                for _ in range(50):
                    print("spans", base64.b64encode(os.urandom(750)).decode(), 1, file=flooder)
                flooder.flush()
            wait_until(lambda before=before: written() != before, "the profiles grow")
        for flooder in flooders:
            print("spans late 1", file=flooder)
        print("spans honest 1", file=honest)
    result = run.wait()
    assert (result.code, result.err.count("share of the disk's free space")) == (0, 3)
    assert "late" not in lab.run("summary", "--json", disk / "out.pctl").counts
    check(lab, disk)


@pytest.mark.skipif(SANITIZED, reason="`run` cannot preload an agent built with a sanitizer")
def test_run_gives_a_lone_worker_most_of_the_budget(lab, disk):
    os.mkfifo(lab.folder / "input")
    script = f"{lab.bin / 'tests/e2e/control/linked'} <input >/dev/null"
    flags = ["--kernel", "--match", "linked", "-o", disk / "out.pctl"]
    run = lab.start("run", *flags, "--", "sh", "-c", script, env={"PROFCTL_LISTEN": "127.0.0.1:0"})

    def used():
        return shutil.disk_usage(disk).used

    with (lab.folder / "input").open("w") as commands:
        while (before := used()) < DISK_BYTES * 0.3:
            for _ in range(200):
                print("spans", base64.b64encode(os.urandom(750)).decode(), 1, file=commands)
            commands.flush()
            wait_until(lambda before=before: used() > before + 100_000, "the profile grows")
    assert "cut off" not in run.wait().err
    assert lab.run("summary", disk / "out.pctl").code == 0
