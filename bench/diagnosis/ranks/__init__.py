"""The PyTorch jobs. They run in PyTorch's environments, and know nothing of profctl."""
