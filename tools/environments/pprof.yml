# The real pprof, which reads our export in tests/readers. Go ships its source, and builds it on
# first use with no network.
channels: [conda-forge, nodefaults]
dependencies:
  - go-nocgo=1.26.3
