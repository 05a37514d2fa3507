/* libprofctl.so exports the C interface and nothing else. */
{
  global:
    profctl_*;
  local:
    *;
};
