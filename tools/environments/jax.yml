# JAX and grpcio, beside which tests/pytorch loads the package.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - jax=0.10.2
  - jaxlib=0.10.2=cpu_*
  - grpcio
