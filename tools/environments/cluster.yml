# What tests/cluster checks discovery and deploy/ against.
channels: [conda-forge, nodefaults]
dependencies:
  - kubernetes-server=1.34
  - kubernetes-client=1.34
  - etcd=3.4
  - actionlint=1.7
  - prometheus=2.34
