// Takes the names of a RunMetadata's devices apart. The views are of the name.

#ifndef PROFCTL_CONVERT_IMPORT_TENSORFLOW_DEVICE_NAME_H_
#define PROFCTL_CONVERT_IMPORT_TENSORFLOW_DEVICE_NAME_H_

#include <optional>
#include <string_view>

#include "convert/import/tensorflow/conversion.h"
#include "trace/model/gpu.h"

namespace profctl::trace {

struct DeviceName {
  // "/job:worker/replica:0/task:1", or the name of one of profctl's own workers. May be empty.
  std::string_view task;
  std::string_view unit;  // The rest, as "device:CPU:0".
  std::optional<GpuStream> stream;
  bool copies = false;
  // It is "stream:all" or "memcpy", which hold what is on every stream once more.
  bool repeats = false;
};

DeviceName ParseDeviceName(std::string_view name);

ConvertedWorker DescribeTask(std::string_view task);

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_TENSORFLOW_DEVICE_NAME_H_
