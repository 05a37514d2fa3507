"""The jobs that are measured."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Job:
    name: str
    ranks: int
    # How long a rank sleeps in its layers in each step, in place of a device. Without that, the
    # job is bound by the CPU, and each rank has a core of its own.
    device_s: float
    # The module in ranks/ with its first arguments, and the environment. The C++ job has neither.
    program: tuple[str, ...] = ()
    environment: str = ""
    # Whether ranks that are bound by the CPU stay on their cores.
    pinned: bool = True

    @property
    def cpu_bound(self) -> bool:
        return not self.device_s


JOBS = {
    job.name: job
    for job in [
        Job("cpp", 4, 0.03),
        Job("cpp_cpu", 2, 0),
        Job("ddp", 4, 0.03, ("plain", "ddp"), "pytorch"),
        Job("ddp_cpu", 2, 0, ("plain", "ddp"), "pytorch"),
        Job("fsdp2", 3, 0.03, ("plain", "fsdp2"), "pytorch"),
        Job("tensor_parallel", 2, 0, ("plain", "tensor_parallel"), "pytorch"),
        Job("mesh", 4, 0.036, ("plain", "mesh_2d"), "pytorch"),
        Job("1f1b", 4, 0.024, ("plain", "pipeline"), "pytorch"),
        Job("compile", 2, 0, ("plain", "compiled"), "pytorch"),
        Job("lightning", 3, 0.03, ("with_lightning",), "trainers"),
        Job("transformers", 2, 0, ("with_transformers",), "trainers"),
    ]
}
