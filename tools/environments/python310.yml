# The oldest Python that the package supports, for tests/python and tests/install.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.10
