// Records the operators that wait for a device because the host needs its data. Each gets a kernel
// of its own, so no callback is needed and no other operator is slowed.

#ifndef PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_DEVICE_WAITS_H_
#define PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_DEVICE_WAITS_H_

#include <ATen/core/Tensor.h>
#include <ATen/ops/_local_scalar_dense_ops.h>
#include <ATen/ops/copy_ops.h>
#include <ATen/ops/nonzero_ops.h>
#include <torch/library.h>

#include <utility>

#include "agent/bridge/bridge.h"

namespace profctl::pytorch {

// A wait that lasts as long as this object, if `waits`. One inside another is left out.
class DeviceWait {
 public:
  DeviceWait(bool waits, const char* name) : is_open_(waits && !std::exchange(is_waiting, true)) {
    if (is_open_) scope_ = profctl_internal_device_wait_begin(profctl_text_of(name));
  }
  DeviceWait(const DeviceWait&) = delete;
  DeviceWait& operator=(const DeviceWait&) = delete;

  ~DeviceWait() {
    if (!is_open_) return;
    profctl_internal_end(&scope_);
    is_waiting = false;
  }

 private:
  static inline thread_local bool is_waiting = false;

  bool is_open_;
  profctl_internal_scope scope_{};
};

// Every call passes this key, after autograd, tensor subclasses and torch.compile's tracing.
inline constexpr c10::DispatchKey kReadKey = c10::DispatchKey::BackendSelect;
inline constexpr c10::DispatchKeySet kAfterReadKey(c10::DispatchKeySet::FULL_AFTER, kReadKey);

inline bool IsOnDevice(const at::Tensor& tensor) {
  return tensor.defined() && !tensor.is_cpu() && !tensor.is_meta();
}

// Tensor.item, and the conversions to bool, int and float.
inline at::Scalar ReadItem(c10::DispatchKeySet keys, const at::Tensor& self) {
  const DeviceWait wait(IsOnDevice(self), "item");
  return at::_ops::_local_scalar_dense::redispatch(keys & kAfterReadKey, self);
}

// The host needs the size of the result. Indexing with a mask calls it too.
inline at::Tensor ReadNonzero(c10::DispatchKeySet keys, const at::Tensor& self) {
  const DeviceWait wait(IsOnDevice(self), "nonzero");
  return at::_ops::nonzero::redispatch(keys & kAfterReadKey, self);
}

// A blocking copy in either direction waits for all that is before it in the stream.
inline at::Tensor& Copy(c10::DispatchKeySet keys, at::Tensor& self, const at::Tensor& source,
                        bool non_blocking) {
  const bool crosses = self.is_cpu() ? IsOnDevice(source) : source.is_cpu() && IsOnDevice(self);
  const DeviceWait wait(crosses && !non_blocking, "copy");
  return at::_ops::copy_::redispatch(keys & kAfterReadKey, self, source, non_blocking);
}

// The first call registers the kernels, which are never removed.
inline void WatchDeviceReads() {
  static auto& library =
      *new torch::Library(torch::Library::IMPL, "aten", kReadKey, __FILE__, __LINE__);
  const auto add = [](const char* name, auto kernel) {
    if (!c10::Dispatcher::singleton().findSchemaOrThrow(name, "").hasKernelForDispatchKey(kReadKey))
      library.impl(name, kernel);
  };
  add("aten::_local_scalar_dense", TORCH_FN(ReadItem));
  add("aten::nonzero", TORCH_FN(ReadNonzero));
  add("aten::copy_", TORCH_FN(Copy));
}

}  // namespace profctl::pytorch

#endif  // PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_DEVICE_WAITS_H_
