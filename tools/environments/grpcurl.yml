# A gRPC client that knows nothing of profctl, for tests/readers.
channels: [conda-forge, nodefaults]
dependencies:
  - grpcurl=1.9.3
