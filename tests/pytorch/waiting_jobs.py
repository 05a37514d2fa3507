"""Each function prepares one way to wait for collectives, and returns a step that does so."""

import time

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import _functional_collectives as functional
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.utils.checkpoint import checkpoint

WIDTH = 64


def be_late():
    if dist.get_rank() == 1:
        time.sleep(0.03)


def layers(count):
    return nn.Sequential(*[nn.Linear(WIDTH, WIDTH) for _ in range(count)])


def training(model):
    def step():
        be_late()
        loss = model(torch.ones(2, WIDTH, requires_grad=True)).sum()
        be_late()
        loss.backward()

    return step


def blocking():
    def step():
        for call in [
            lambda: dist.all_reduce(torch.ones(4)),
            lambda: dist.all_gather([torch.ones(4), torch.ones(4)], torch.ones(4)),
            lambda: dist.reduce_scatter(torch.ones(4), [torch.ones(4), torch.ones(4)]),
            dist.barrier,
            lambda: dist.send(torch.ones(4), 0) if dist.get_rank() else dist.recv(torch.ones(4), 1),
        ]:
            be_late()
            call()

    return step


def asynchronous():
    def step():
        be_late()
        works = [dist.all_reduce(torch.ones(4), async_op=True) for _ in range(3)]
        assert works[0].wait() and works[0].is_completed()
        assert works[0].result()[0].tolist() == [2] * 4
        works[1].get_future().wait()
        assert works[2].get_future().then(lambda done: done.value()[0].sum()).wait() == 8

    return step


def compiled():
    @torch.compile(backend="aot_eager", fullgraph=True)
    def reduced(tensor):
        return functional.all_reduce(tensor + 1, "sum", dist.group.WORLD) * 2

    def step():
        be_late()
        with torch.compiler.set_stance("fail_on_recompile"):
            assert reduced(torch.ones(1)).item() == 8

    reduced(torch.ones(1))
    return step


def tensor_parallel():
    plan = {"0": ColwiseParallel(), "1": RowwiseParallel()}
    return training(parallelize_module(layers(2), init_device_mesh("cpu", (2,)), plan))


def fsdp2():
    model, mesh = layers(2), init_device_mesh("cpu", (2,))
    for module in [*model, model]:
        fully_shard(module, mesh=mesh)
    return training(model)


def _in_buckets(model, **options):
    return nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.0158, **options)


def ddp():
    """The buffers of the normalization are broadcast from C++."""
    return training(_in_buckets(layers(3).append(nn.BatchNorm1d(WIDTH))))


def ddp_with_a_hook():
    model = _in_buckets(layers(3), find_unused_parameters=True)
    model.register_comm_hook(None, fp16_compress_hook)
    return training(model)


def ddp_with_reentrant_checkpoints():
    class Checkpointed(nn.Sequential):
        def forward(self, tensor):
            for layer in self:
                tensor = checkpoint(layer, tensor, use_reentrant=True)
            return tensor

    return training(_in_buckets(Checkpointed(*layers(3))))


def pipeline():
    rank, batch = dist.get_rank(), torch.ones(4, WIDTH)
    stage = PipelineStage(layers(1), rank, 2, torch.device("cpu"))
    schedule = Schedule1F1B(stage, 2, loss_fn=nn.functional.mse_loss)

    def step():
        be_late()
        schedule.step(target=batch) if rank else schedule.step(batch)

    return step
