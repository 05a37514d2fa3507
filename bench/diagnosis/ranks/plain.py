"""One rank of a job with its own training loop. Usage: plain.py PARALLELISM DEVICE_SECONDS"""

import sys
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

from bench.diagnosis.ranks.parts import Parts

MICROBATCHES = 4

# The module to optimize, and the function that runs both passes on a batch.
Training = tuple[nn.Module, Callable[[torch.Tensor], object]]


def _training(model: nn.Module) -> Training:
    return model, lambda batch: nn.functional.mse_loss(model(batch), batch.flip(-1)).backward()


def _shard(model: nn.Sequential, mesh: DeviceMesh) -> nn.Sequential:
    for module in [*model, model]:
        fully_shard(module, mesh=mesh)
    return model


def _split(model: nn.Sequential, mesh: DeviceMesh) -> nn.Sequential:
    for block in model:
        parallelize_module(block, mesh, {"up": ColwiseParallel(), "down": RowwiseParallel()})
    return model


def _all_ranks() -> DeviceMesh:
    return init_device_mesh("cpu", (dist.get_world_size(),))


def ddp(parts: Parts) -> Training:
    return _training(nn.parallel.DistributedDataParallel(parts.model()))


def compiled(parts: Parts) -> Training:
    return _training(torch.compile(nn.parallel.DistributedDataParallel(parts.model())))


def fsdp2(parts: Parts) -> Training:
    return _training(_shard(parts.model(), _all_ranks()))


def tensor_parallel(parts: Parts) -> Training:
    return _training(_split(parts.model(), _all_ranks()))


def mesh_2d(parts: Parts) -> Training:
    mesh = init_device_mesh("cpu", (dist.get_world_size() // 2, 2), mesh_dim_names=("dp", "tp"))
    return _training(_shard(_split(parts.model(), mesh["tp"]), mesh["dp"]))


def pipeline(parts: Parts) -> Training:
    rank, stages = dist.get_rank(), dist.get_world_size()
    model = parts.model(blocks=1, microbatches=MICROBATCHES)
    stage = PipelineStage(model, rank, stages, torch.device("cpu"))
    schedule = Schedule1F1B(stage, MICROBATCHES, loss_fn=nn.functional.mse_loss)

    def passes(batch: torch.Tensor) -> None:
        inputs = [batch] if stage.is_first else []
        schedule.step(*inputs, target=batch.flip(-1) if stage.is_last else None)

    return model, passes


PARALLELISMS = {
    each.__name__: each for each in [ddp, compiled, fsdp2, tensor_parallel, mesh_2d, pipeline]
}


def main() -> None:
    dist.init_process_group("gloo")
    parts = Parts(float(sys.argv[2]))
    model, passes = PARALLELISMS[sys.argv[1]](parts)
    optimizer = parts.optimizer(model)
    for batch in parts.loader():
        optimizer.zero_grad()
        passes(batch)
        optimizer.step()
        parts.faults.end_step()


if __name__ == "__main__":
    main()
