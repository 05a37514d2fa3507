"""What the tests train. It runs in the PyTorch environment."""

import itertools

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Conv2d(2, 4, 3, stride=2, padding=1, dilation=2, groups=2)
        self.up = nn.ConvTranspose2d(4, 8, 2)
        self.head = nn.Sequential(nn.Linear(16, 24), nn.Tanh(), nn.Dropout(0.1))

    def forward(self, images):
        tokens = self.head(self.up(self.down(images)).flatten(2))
        heads = torch.cat([tokens, tokens]).view(-1, 8, 3, 8).transpose(1, 2)
        mixed = nn.functional.scaled_dot_product_attention(heads, heads, heads)
        return (mixed[:, 0] @ mixed[:, 1].transpose(1, 2)).square().mean()


class Training:
    """The same numbers each time that it is made."""

    def __init__(self, wrap=lambda model: model):
        torch.manual_seed(0)
        self.model = wrap(Net())
        self.optimizer = torch.optim.AdamW(self.model.parameters())
        images = TensorDataset(torch.randn(400, 2, 8, 8))
        # They never run out, since a test may train until something has happened.
        self.batches = iter(DataLoader(images, batch_size=4, sampler=itertools.cycle(range(400))))

    def step(self):
        (images,) = next(self.batches)
        with torch.profiler.record_function("my range"):
            self.optimizer.zero_grad()
            loss = self.model(images)
            loss.backward()
            self.optimizer.step()
        return loss.item().hex()

    def steps(self, count):
        return [self.step() for _ in range(count)]
