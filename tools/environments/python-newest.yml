# The newest Python that the package is tested on, for tests/python and tests/install.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.15.0
  - python_abi=3.15=*_cp315 # Not the free-threaded build, which has no stable ABI of 3.10.
