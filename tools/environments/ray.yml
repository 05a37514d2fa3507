# A local Ray, for tests/cluster.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.13
  - ray-core=2.54
