"""A profile in a process that has hardly any memory, with the library loaded by dlopen."""

import json

import pytest

# Gives the error of a short profile that had `room` bytes of address space, or None.
ATTEMPT = """
import profctl, re, resource

def attempt(room):
    profctl.set_config(filename="own.json", sample=True)
    used = int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + room, limits[1]))
    error = None
    try:
        profctl.set_state("run")
        with profctl.span("work"):
            pass
        profctl.dump()
    except (profctl.Error, MemoryError) as caught:
        error = caught
    resource.setrlimit(resource.RLIMIT_AS, limits)
    if error is None:
        return None
    try:
        profctl.dump()
    except profctl.Error:
        pass
    return repr(error)
"""


@pytest.mark.parametrize("step_kib", [132, 516])
def test_a_profile_fails_cleanly_until_there_is_room(installed, python, step_kib):
    python.run(ATTEMPT)
    errors = []
    while error := python.run(f"result = attempt({len(errors) * step_kib << 10})"):
        errors.append(error)
    assert any("cannot reserve 32 MB for events" in error for error in errors)
    assert all("memory" in error.lower() or "thread" in error for error in errors), set(errors)
    events = json.loads((installed.folder / "own.json").read_text())["traceEvents"]
    assert [event["name"] for event in events].count("work") == 1
