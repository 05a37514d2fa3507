"""PyTorch's hooks. These modules import torch, so they are loaded only after the job has."""
