"""Runs in TensorFlow's environment, as a worker with its profiler server or as the client.

Takes a port to serve on, or none. Reads one command a line, and answers each with a line.
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import tensorflow as tf
from tensorflow.python.profiler import profiler_client, trace
from tensorflow.python.profiler.internal._pywrap_traceme import TraceMe
from tensorflow.tsl.profiler.protobuf import xplane_pb2


def pace(count: str) -> str:
    """So many spans in each millisecond of a capture. Says how many, and when that began."""
    while not trace.enabled:
        time.sleep(0.0005)
    emitted, due, began_ns = 0, time.monotonic(), time.time_ns()
    while trace.enabled:
        for _ in range(int(count)):
            TraceMe("empty").Stop()
        emitted += int(count)
        due += 0.001
        time.sleep(max(0, due - time.monotonic()))
    return f"{emitted} {began_ns}"


def capture(addresses: str, folder: str, duration_ms: str) -> str:
    """Says when the client returned."""
    profiler_client.trace(addresses, folder, int(duration_ms), num_tracing_attempts=1)
    return str(time.time_ns())


def count(folder: str) -> str:
    """The spans in the workers' files, those files' bytes, and when the last was written."""
    files, spans = list(Path(folder).rglob("*.xplane.pb")), 0
    for file in files:
        for plane in xplane_pb2.XSpace.FromString(file.read_bytes()).planes:
            ids = {key for key, each in plane.event_metadata.items() if each.name == "empty"}
            spans += sum(e.metadata_id in ids for line in plane.lines for e in line.events)
    stats = [file.stat() for file in files]
    return f"{spans} {sum(s.st_size for s in stats)} {max(s.st_mtime_ns for s in stats)}"


COMMANDS: dict[str, Callable[..., str]] = {"pace": pace, "capture": capture, "count": count}


def main() -> None:
    # TensorFlow's C++ prints too, and that would be taken for an answer.
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for port in sys.argv[1:]:
        tf.profiler.experimental.server.start(int(port))
    print("".join(sys.argv[1:]), flush=True)
    for line in sys.stdin:
        command, *words = line.split()
        print(COMMANDS[command](*words), flush=True)


if __name__ == "__main__":
    main()
