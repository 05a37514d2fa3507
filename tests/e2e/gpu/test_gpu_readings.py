"""The source nvml, against stand-ins for CUDA's driver and NVML."""

import json

import pytest

from harness import wait_until


@pytest.fixture
def start_cuda(start_with, place):
    def start(**env):
        folder = place("lib/libnvidia-ml.so.1").parent
        return start_with(place("lib/libcuda.so.1"), LD_LIBRARY_PATH=str(folder), **env)

    return start


def source_of(result):
    return next((each for each in result.column("sources")[0] if each["name"] == "nvml"), None)


def test_a_default_capture_has_the_readings_of_each_gpu_in_use(start_cuda, lab):
    job = start_cuda(STAND_IN_CONTEXTS="02")
    capture = lab.recording([job.worker])
    job.worker.do("span")
    wait_until(lambda: job.names("gpu_counter").count("gpu2 power_w") > 1, "it has read twice")
    result = capture.interrupt()
    assert (result.code, source_of(result)) == (0, {"name": "nvml", "method": "nvml", "note": ""})
    both = {"utilization_percent": 97, "memory_clock_mhz": 2619, "power_limit_w": 700}
    both["memory_used_bytes"] = 60e9
    hot = both | {"sm_clock_mhz": 990, "temperature_c": 91, "throttle_reasons": 0x20}
    cool = both | {"sm_clock_mhz": 1980, "temperature_c": 55, "throttle_reasons": 1}
    cool["power_w"] = 350.5
    assert {event.name: event.args["value"] for event in job.events("gpu_counter")} == {
        f"gpu{device} {name}": value
        for device, values in [(0, hot), (2, cool)]
        for name, value in values.items()
    }
    assert result.column("gpu_model") == ["NVIDIA A100-SXM4-80GB"]
    [readings] = result.column("gpu_readings")
    assert [(gpu["device"], gpu["throttle_reasons"]) for gpu in readings] == [(0, 0x20), (2, 0)]
    rows = [" ".join(line.split()) for line in lab.run("summary", lab.output).out.splitlines()]
    assert "rank 0 0 97% 990 MHz 990 MHz 91 C 60.0 GB 100% (thermal)" in rows
    assert "rank 0 2 97% 1980 MHz 1980 MHz 350 W 55 C 60.0 GB" in rows
    chrome = json.loads(lab.run("export", lab.output, "--format", "chrome", "-o", "-").out)
    assert {each["ph"] for each in chrome["traceEvents"] if each["name"] == "gpu2 power_w"} == {"C"}


@pytest.mark.parametrize("env", [{}, {"STAND_IN_CONTEXTS": ""}])
def test_a_driver_without_a_context_is_no_use_of_cuda(start_cuda, lab, env):
    job = start_cuda(**env)
    assert source_of(lab.capture([job.worker])) is None
    with open(f"/proc/{job.worker.pid}/maps") as maps:
        assert "libnvidia-ml" not in maps.read()


def test_cuda_that_comes_into_use_during_a_capture_is_listed(start_with, place, lab):
    job = start_with(STAND_IN_CONTEXTS="1")
    assert source_of(lab.capture([job.worker])) is None
    capture = lab.recording([job.worker])
    assert job.worker.do(f"load {place('lib/libcuda.so.1')}") == "1"
    assert source_of(capture.interrupt()) is not None


@pytest.mark.parametrize(
    ("fault", "words"), [("fail", "Driver Not Loaded"), ("hang", "does not answer")]
)
def test_the_source_is_listed_when_nvml_fails_and_the_job_is_unharmed(
    start_cuda, lab, fault, words
):
    job = start_cuda(STAND_IN_CONTEXTS="0", STAND_IN_NVML=fault)
    for duration in ["1.2", "0.3"]:
        capture = lab.recording([job.worker], "--duration", duration)
        job.worker.do("span")
        result = capture.wait()
        assert (result.code, source_of(result)["method"]) == (0, "none")
        assert words in source_of(result)["note"]
    job.worker.send("exit")
    assert job.worker.wait().code == 7


def test_an_agent_that_is_linked_in_offers_nccl_its_plugin(start_with, lab):
    assert start_with(HOME=str(lab.folder)).worker.do("nccl") == "1"
