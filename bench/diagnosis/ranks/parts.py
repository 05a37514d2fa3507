"""The data, the model and the optimizer that the PyTorch jobs share, with the places of faults."""

import time
from collections.abc import Callable

import torch
from torch import nn

from bench.diagnosis.ranks.faults import Faults

BLOCKS = 2
BATCH = 8
# More than a run reads, so that no epoch ends in it.
SAMPLES = 1 << 20
# With these, the operators take a few milliseconds of a step, or else all of it.
SMALL_WIDTH, SMALL_TOKENS = 48, 4
LARGE_WIDTH, LARGE_TOKENS = 192, 96
# A backward pass has twice the arithmetic of a forward pass.
FORWARD_SHARE = 1 / 3


class Samples(torch.utils.data.Dataset):
    def __init__(self, faults: Faults, sample: Callable[[], object]) -> None:
        self._faults = faults
        self._sample = sample

    def __len__(self) -> int:
        return SAMPLES

    def __getitem__(self, _index: int) -> object:
        return self._sample()

    def __getitems__(self, indices: list[int]) -> list[object]:
        self._faults.reach("dataset")
        return [self[index] for index in indices]


class Passage:
    """A point that both passes go through `visits` times a step. A sleep stands for a device."""

    def __init__(self, faults: Faults, device_s: float, visits: int) -> None:
        self._faults = faults
        self._device_s = device_s / visits
        self._visits = visits

    @torch.compiler.disable
    def __call__(self, activation: torch.Tensor) -> torch.Tensor:
        self._pass("forward", FORWARD_SHARE)
        if activation.requires_grad:
            activation.register_hook(lambda _: self._pass("backward", 1 - FORWARD_SHARE))
        return activation

    def _pass(self, place: str, share: float) -> None:
        if self._device_s:
            time.sleep(self._device_s * share)
        self._faults.reach(place, self._visits)


class Block(nn.Module):
    def __init__(self, width: int, passage: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.up = nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)
        self._passage = passage

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return tokens + self.down(self._passage(nn.functional.gelu(self.up(tokens))))


class Parts:
    """A rank spends `device_s` of each step asleep in its layers. With 0 it is bound by the CPU."""

    def __init__(self, device_s: float) -> None:
        self.faults = Faults()
        self.device_s = device_s
        self.width = SMALL_WIDTH if device_s else LARGE_WIDTH
        self.tokens = SMALL_TOKENS if device_s else LARGE_TOKENS
        torch.manual_seed(0)

    def model(self, blocks: int = BLOCKS, microbatches: int = 1) -> nn.Sequential:
        passage = Passage(self.faults, self.device_s, blocks * microbatches)
        return nn.Sequential(*(Block(self.width, passage) for _ in range(blocks)))

    def loader(self) -> torch.utils.data.DataLoader:
        samples = Samples(self.faults, lambda: torch.randn(self.tokens, self.width))
        return torch.utils.data.DataLoader(samples, batch_size=BATCH)

    def optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
        optimizer.register_step_pre_hook(lambda *_: self.faults.reach("optimizer"))
        return optimizer
