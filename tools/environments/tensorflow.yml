# TensorFlow's own RunMetadata classes and Timeline, which read our exports in tests/readers.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - tensorflow-cpu=2.18
