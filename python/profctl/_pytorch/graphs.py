"""Tells NCCL's plugin of CUDA graphs, which NCCL 2.27 does not. Timing is unsafe without that."""

from typing import Any

import torch

from profctl import _library, _native
from profctl._pytorch.patches import as_method


def report_captures() -> None:
    """All of PyTorch's ways to capture a graph from Python go through this method."""
    graph: Any = torch.cuda.CUDAGraph
    original = graph.capture_begin

    def capture_begin(*args: Any, **kwargs: Any) -> Any:
        _library.report_cuda_graph()
        return original(*args, **kwargs)

    graph.capture_begin = as_method(_native.Uncompiled(capture_begin), original)
