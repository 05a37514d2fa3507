"""A backend that behaves on the host as PyTorch's two for NCCL do, and moves no data.

Its ranges are bare and synchronous, an all-gather opens one for each member, a blocking call has no
Work, a batch counts once and has one Work, and a call can hang before it opens any range.
"""

import threading

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import Backend, _create_work_from_future

connected = threading.Event()
connected.set()


def done(tensors):
    future = torch.futures.Future()
    future.set_result(tensors)
    return _create_work_from_future(future)


class Uncounted(Backend):
    def getBackendName(self):  # noqa: N802
        return "uncounted"

    def allreduce(self, tensors, options):
        return done(tensors)


class Queueing(Backend):
    count = 0
    batch = None
    overlaps = True

    def getBackendName(self):  # noqa: N802
        return "nccl2"

    @property
    def supports_coalescing(self):
        return True

    def _get_sequence_number_for_group(self):
        return self.count

    def _queue(self, title, tensors, options, ranges=1):
        connected.wait()
        self.count += not self.batch
        if self.batch is not None:
            self.batch.append(title)
        for _ in range(ranges):
            with torch.profiler.record_function(title):
                pass
        self.overlaps = options.asyncOp
        return done(tensors) if options.asyncOp else None

    def allreduce(self, tensors, options):
        return self._queue("all_reduce", tensors, options)

    def broadcast(self, tensors, options):
        return self._queue("broadcast", tensors, options)

    def allgather(self, outputs, inputs, options):
        return self._queue("broadcast", inputs, options, ranges=len(outputs[0]))

    def send(self, tensors, peer, tag):
        return done(tensors) if self.batch is None else None

    recv = send

    def start_coalescing(self):
        self.batch, self.overlaps = [], True

    def end_coalescing(self):
        self.batch = None
        return done([]) if self.overlaps else None


backends = []  # c10d does not keep the Python objects alive.


def register(name, kind):
    def make(store, rank, size, timeout):
        backends.append(kind(rank, size))
        return backends[-1]

    dist.Backend.register_backend(name, make, devices=["cpu"])


register("queueing", Queueing)
register("uncounted", Uncounted)
