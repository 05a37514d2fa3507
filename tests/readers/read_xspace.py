"""Runs in JAX's or TensorFlow's environment, and prints what that library sees as JSON.

read_xspace.py jax|tensorflow FILE...
read_xspace.py capture ADDRESSES LOGDIR DURATION_MS
"""

import json
import sys


def jax(*paths):
    from jax.profiler import ProfileData

    def events(line):
        return [[e.name, e.start_ns, e.duration_ns, dict(e.stats)] for e in line.events]

    def plane(plane):
        lines = [[line.name, events(line)] for line in plane.lines]
        return {"stats": dict(plane.stats), "lines": lines}

    spaces = map(ProfileData.from_file, paths)
    return [{each.name: plane(each) for each in space.planes} for space in spaces]


def tensorflow(*paths):
    from tensorflow.python.profiler.internal import _pywrap_profiler
    from tensorflow.tsl.profiler.protobuf import trace_events_pb2, xplane_pb2

    def read(path):
        data, ok = _pywrap_profiler.xspace_to_tools_data([path], "trace_viewer", {})
        assert ok
        trace = trace_events_pb2.Trace.FromString(data)
        events = []
        for event in trace.trace_events:
            device = trace.devices[event.device_id]
            row = [device.name, device.resources[event.resource_id].name]
            events.append([*row, event.name, event.timestamp_ps, event.duration_ps])
        with open(path, "rb") as file:
            space = xplane_pb2.XSpace.FromString(file.read())
        return {"events": events, "warnings": list(space.warnings), "hosts": list(space.hostnames)}

    return [read(path) for path in paths]


def capture(addresses, logdir, duration_ms):
    from tensorflow.python.profiler import profiler_client

    profiler_client.trace(addresses, logdir, int(duration_ms), num_tracing_attempts=1000)
    return profiler_client.monitor(addresses.split(",")[0], 100)


if __name__ == "__main__":
    result = {"jax": jax, "tensorflow": tensorflow, "capture": capture}[sys.argv[1]](*sys.argv[2:])
    print("\nRESULT", json.dumps(result), flush=True)
