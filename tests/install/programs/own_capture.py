"""Serves, records spans, captures itself into the current folder, and prints what it found."""

import json
import sys
import threading

import profctl


def work():
    while not done.wait(0.001):
        with profctl.span("from_python"):
            pass


done = threading.Event()
server = profctl.serve("127.0.0.1:0")
threading.Thread(target=work).start()
try:
    capture = profctl.capture(f"127.0.0.1:{server.port}", 0.3, timeout=30, allow_partial=True)
finally:
    done.set()

with open("/proc/self/maps") as maps:
    mapped = {row[row.index("/") :].strip() for row in maps if "profctl" in row.rpartition("/")[2]}
found = {
    "version": sys.version_info[:2],
    "package": profctl.__file__,
    "mapped": sorted(mapped),
    "complete": capture.complete,
    "names": sorted(set(capture.events()["name"])),
}
print(json.dumps(found))
