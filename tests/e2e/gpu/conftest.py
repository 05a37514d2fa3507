import shutil
from dataclasses import dataclass

import pytest

from harness import Lab, Worker, read_events, wait_until

# CUPTI's API versions: that of CUDA 12.6, which cannot be refused a buffer, and of 13.2.
_VERSIONS = {12: 24, 13: 130200}


@dataclass
class Job:
    """A worker of this folder, and what a capture says of it."""

    lab: Lab
    worker: Worker

    def do(self, *commands):
        """Has the stand-in run these as one, and returns its state."""
        pairs = (word.split("=") for word in self.worker.do(";".join(commands)).split())
        return {key: int(value) for key, value in pairs}

    def recording(self, *flags):
        self.lab.output.unlink(missing_ok=True)
        capture = self.lab.start_capture([self.worker], *(flags or ["--gpu"]))
        # Not is_recording, which a flight recorder makes true.
        wait_until(lambda: self.worker.do("cupti") and self.do()["kinds"] == 7, "CUPTI traces")
        wait_until(self.has_started, "the window is open")
        return capture

    def has_started(self):
        self.worker.do("span")
        result = self.lab.run("summary", "--json", self.lab.output)
        return result.code in (0, 3) and any(result.column("spans"))

    def capture(self, *commands):
        """A whole capture of what the commands make, after a mark."""
        capture = self.recording()
        self.do("mark", *commands)
        return capture.interrupt()

    def refusal(self):
        """Why a capture has no GPU events. It must have the rest."""
        capture = self.lab.recording([self.worker], "--gpu")
        self.worker.do("span")
        result = capture.interrupt()
        assert (result.code, result.counts) == (3, {"command": 1})
        [[source]] = result.column("unavailable")
        assert source["name"] == "use_gpu_profiler"
        return result.err

    def events(self, *kinds):
        kinds = kinds or ("gpu_kernel", "gpu_copy", "gpu_call", "nvtx")
        return [event for event in read_events(self.lab) if event.kind in kinds]

    def names(self, *kinds):
        return [event.name for event in self.events(*kinds)]

    @staticmethod
    def source(result):
        (found,) = (each for each in result.column("sources")[0] if each["name"] == "gpu")
        return found

    def wait_until_released(self):
        def released():
            state = self.do()
            return (state["subscribed"], state["kinds"], state["thread_ids"]) == (0, 0, 0)

        wait_until(released, "CUPTI is as it was found")


@pytest.fixture
def place(lab):
    """Copies a stand-in to a path in the lab: CUPTI's or NVML's by its name, or else CUDA's."""

    def copy(name):
        path = lab.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        kind = "cupti" if "cupti" in path.name else "nvml" if "nvidia-ml" in path.name else "cuda"
        built = f"stand_in_{kind}.so"
        return shutil.copyfile(lab.bin / "tests/agent/gpu" / built, path)

    return copy


@pytest.fixture
def start_with(lab):
    def start(*libraries, **env):
        program = lab.bin / "tests/e2e/gpu/worker"
        return Job(lab, lab.worker(0, program=program, args=libraries, **env))

    return start


@pytest.fixture
def start_job(start_with, place):
    """With a driver and a runtime loaded, and CUPTI beside them but not loaded."""

    def start(*commands, major=13, **env):
        place(f"cuda/libcupti.so.{major}")
        return start_with(
            place("cuda/libcuda.so.1"),
            place(f"cuda/libcudart.so.{major}"),
            STAND_IN_CUPTI=";".join([f"version is={_VERSIONS[major]}", *commands]),
            **env,
        )

    return start
