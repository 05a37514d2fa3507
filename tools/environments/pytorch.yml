# The real PyTorch, for tests/pytorch and the benchmarks.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.13
  - pytorch-cpu=2.14.1
  - pandas
  - pip
