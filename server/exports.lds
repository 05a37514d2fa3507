/* libprofctl.so exports the C interface, NCCL's profiler plugin and nothing else. */
{
  global:
    profctl_*;
    ncclProfiler_v*;
  local:
    *;
};
