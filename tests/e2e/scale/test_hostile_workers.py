"""Workers that send what no agent would. Each costs only its own data, and the cause is named."""

import contextlib
import os
import re
import socket
import threading

import pytest

from harness.fleet import SPANS, Fleet, measure

pytestmark = pytest.mark.serial

PEAK_MIB = 256
# What the workers that do not flood add to the file.
OTHERS_MIB = 16

# By the names in hostile.cc: the status, and words of the message.
AT_STATUS = {
    "status_garbage": ("incompatible", "not a valid message"),
    "status_giant": ("incompatible", "larger than 1 MiB"),
    "status_gzip_bomb": ("incompatible", "unpacks to more than 1 MiB"),
    "status_giant_name": ("incompatible", "a host of more than 4 KiB"),
    "status_many_groups": ("incompatible", "more than 4096 groups"),
    "stock_giant": ("incompatible", "profctl"),
}
IN_ANY_STREAM = AT_STATUS | {
    "absurd_clock": ("incompatible", "its clock is out of range"),
    "jumping_clock": ("incompatible", "jumps by more than a minute"),
    "absurd_start": ("incompatible", "its start is far from its own clock"),
    "giant_name": ("incompatible", "a host of more than 4 KiB"),
    "many_groups": ("incompatible", "more than 4096 groups"),
    "many_pings": ("incompatible", "more than 4096 pings"),
    "endless_started": ("incompatible", "started twice"),
    "garbage": ("incompatible", "not a valid message"),
    "giant": ("incompatible", "larger than 1 MiB"),
    "gzip_bomb": ("incompatible", "unpacks to more than 1 MiB"),
    "random_chunks": ("incompatible", "a chunk is garbage"),
    "zstd_bomb": ("incompatible", "unpacks to more than any may"),
    "absurd_chunk_time": ("incompatible", "far from the worker's clock"),
    "absurd_end": ("incompatible", "its end is far from its own clock"),
    "never_ends": ("incompatible", "went on recording"),
    "packed_flood": ("lost", "the limit for a capture of this length"),
}
UNASKED_THREADS = {"endless_threads": ("incompatible", "what was not asked for")}


def face(lab, faults, *command):
    """Runs a command on one healthy worker and these. Gives the result, and each worker by name."""
    healthy, hostile = Fleet(lab, 1, 0, len(faults) + 1), Fleet(lab, *faults)
    names = dict(zip(healthy.addresses + hostile.addresses, ["healthy", *faults], strict=True))
    cost = measure(lab, *command, "--json", "--timeout", 30, "--workers", ",".join(names))
    workers = {names[worker["address"]]: worker for worker in cost.result.json["workers"]}

    assert (cost.result.code, workers["healthy"]["status"]) == (3, "ok"), cost.result.err
    for fault, (status, words) in faults.items():
        found = workers[fault]["status"], workers[fault].get("message") or ""
        assert (found[0], words in found[1]) == (status, True), (fault, found)
    assert cost.peak_mib < PEAK_MIB or os.environ.get("PROFCTL_TEST_SANITIZER")
    return cost.result, workers


def check_file(lab, result):
    # A short capture lets a worker send 64 MiB, and more for as long as the others take to start.
    limits_mib = re.findall(r"sent more than (\d+) MiB", result.out)
    assert lab.output.stat().st_size < (max(map(int, [64, *limits_mib])) + OTHERS_MIB) << 20
    assert "cut short" not in result.out
    assert "corrupt" not in result.out
    assert result.json["duration_ns"] < 120e9  # No absurd time has stretched the timeline.
    assert lab.run("summary", "--json", lab.output).json == result.json
    lab.output.unlink()


def test_capture(lab):
    faults = IN_ANY_STREAM | UNASKED_THREADS
    faults |= dict.fromkeys(["flood", "endless_dropped"], IN_ANY_STREAM["packed_flood"])
    faults |= dict.fromkeys(["hidden_zstd_bomb", "open_spans", "absurd_world", "gzip"], ("ok", ""))
    result, workers = face(lab, faults, "capture", "--duration", 0.01, "-o", lab.output)

    assert workers["healthy"]["spans"] == SPANS
    bomb = f"rank {workers['hidden_zstd_bomb']['rank']}: "
    assert any(loss.startswith(bomb) and "malformed" in loss for loss in result.json["losses"])
    # Compression alone is no fault: the job's own server may apply it.
    assert (workers["gzip"]["spans"], workers["gzip"]["role"]) == (SPANS, "r" * 1000)
    check_file(lab, result)


def test_num_steps(lab):
    faults = IN_ANY_STREAM | UNASKED_THREADS
    faults |= {"hidden_zstd_bomb": ("incompatible", "a chunk is garbage")}
    flags = ["--num-steps", 5, "--duration", 0.01, "-o", lab.output]
    result, workers = face(lab, faults, "capture", *flags)
    assert workers["healthy"]["steps"] == 5
    check_file(lab, result)


def test_snapshot(lab):
    faults = IN_ANY_STREAM | {"endless_threads": IN_ANY_STREAM["packed_flood"]}
    faults |= dict.fromkeys(["hidden_zstd_bomb", "absurd_world"], ("ok", ""))
    result, workers = face(lab, faults, "snapshot", "--last", 0.01, "-o", lab.output)
    assert workers["healthy"]["spans"] == SPANS
    assert "the rest of its threads is unavailable" in result.out
    check_file(lab, result)


def test_status(lab):
    face(lab, AT_STATUS | {"status_absurd_world": ("ok", "")}, "status")


SETTINGS_FRAME = bytes.fromhex("000000 04 00 00000000")


@pytest.mark.parametrize("greeting", [b"", SETTINGS_FRAME], ids=["at once", "after a greeting"])
def test_garbage_on_the_socket(lab, greeting):
    def babble(listener):
        with listener.accept()[0] as connection, contextlib.suppress(OSError):
            listener.close()
            connection.sendall(greeting)
            for _ in range(40):  # After a greeting these are frames of 16 MiB, of an unknown type.
                connection.sendall(b"\xff" * (1 << 20))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=babble, args=[listener], daemon=True).start()
        stranger = f"127.0.0.1:{listener.getsockname()[1]}"
        result = lab.capture([*Fleet(lab, 1).addresses, stranger])
    assert (result.code, result.column("spans")) == (3, [SPANS, 0])
    # After a greeting, gRPC may connect again, and is then refused.
    assert result.column("status") in (["ok", "incompatible"], ["ok", "unreachable"])
