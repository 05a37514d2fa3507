# Everything that builds, installs and tests profctl.
channels: [conda-forge, nodefaults]
dependencies:
  - bazel=7.7.1
  - gxx_linux-64=14.4
  - sysroot_linux-64=2.28
  - libgrpc=1.78.1
  - libprotobuf=6.33.5
  - libabseil=20260107.1
  - spdlog=1.17
  - gtest=1.17
  - gmock=1.17
  - cli11=2.7
  - nlohmann_json=3.12
  - simdjson=4.6
  - zstd=1.5.7
  - elfutils=0.194
  - zlib=1.3
  - libdeflate=1.25
  - cuda-cupti-dev=13.2
  - cuda-cudart-dev_linux-64=13.2
  - cuda-crt-dev_linux-64=13.2
  - cuda-nvtx-dev=13.2
  - patchelf=0.19
  - pkg-config=0.29
  - python=3.12
  - pytest=8
