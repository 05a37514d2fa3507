// Records the blocks that operators return on a device. Its allocator cannot be wrapped, since
// record_stream knows blocks by their deleter. So each storage is held by a weak pointer, and its
// free is recorded when that is found to have expired.

#ifndef PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_DEVICE_MEMORY_H_
#define PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_DEVICE_MEMORY_H_

#include <ATen/core/Tensor.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "agent/bridge/bridge.h"
#include "shapes.h"

namespace profctl::pytorch {

// Whether this build of PyTorch has any.
inline bool HasDevice() {
  using c10::DeviceType;
  return c10::impl::hasDeviceGuardImpl(DeviceType::CUDA) ||
         c10::impl::hasDeviceGuardImpl(DeviceType::XPU) ||
         c10::impl::hasDeviceGuardImpl(DeviceType::PrivateUse1);
}

class DeviceMemory {
 public:
  // A storage that is first seen among an operator's inputs is older than the recording.
  void Note(Values values, bool are_outputs) {
    ForEachTensor(values, [&](const at::Tensor& tensor) {
      // A subclass that only wraps other tensors has a storage with no data.
      if (tensor.is_cpu() || !tensor.has_storage() ||
          tensor.key_set().has(c10::DispatchKey::Python) ||
          tensor.storage().device_type() == c10::DeviceType::Meta) {
        return;
      }
      Add(tensor.storage(), are_outputs);
    });
  }

  void Clear() {
    std::map<std::string, Device> devices;
    const std::lock_guard lock(mutex_);
    devices.swap(devices_);
  }

 private:
  struct Block {
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;
    int64_t bytes;  // 0 for an older one.
  };
  struct Device {
    std::vector<Block> blocks;
    std::unordered_set<const void*> known;
    int64_t bytes = 0;
    int64_t peak_bytes = 0;
    size_t added = 0;  // Since the last sweep.
  };

  // A sweep comes before each new peak, which is therefore exact. Otherwise it comes when this
  // share of the blocks is new, and so costs each of them little.
  static constexpr size_t kSweepShare = 64;

  void Add(const c10::Storage& storage, bool is_new) {
    // The last pointer to a storage may need the GIL, so it goes after the lock.
    std::vector<Block> freed;
    const std::string name = storage.device().str();
    const std::lock_guard lock(mutex_);
    Device& device = devices_[name];
    c10::StorageImpl* const address = storage.unsafeGetStorageImpl();
    if (!device.known.insert(address).second) return;
    const auto bytes = is_new ? static_cast<int64_t>(storage.nbytes()) : 0;
    const auto record = [&](const void* block, int64_t change) {
      device.bytes += change;
      if (change != 0) profctl_allocation({name.data(), name.size()}, block, change);
    };
    if (device.bytes + bytes > device.peak_bytes ||
        ++device.added > device.blocks.size() / kSweepShare) {
      device.added = 0;
      for (size_t i = device.blocks.size(); i-- > 0;) {
        Block& block = device.blocks[i];
        const c10::StorageImpl* const held = block.storage._unsafe_get_target();
        const bool is_gone = block.storage.expired();
        // FSDP frees a storage by resizing it to nothing.
        if (is_gone || held->nbytes() == 0) record(held, -std::exchange(block.bytes, 0));
        if (!is_gone) continue;
        device.known.erase(held);
        std::swap(block, device.blocks.back());
        freed.push_back(std::move(device.blocks.back()));
        device.blocks.pop_back();
      }
    }
    device.blocks.push_back({storage.getWeakStorageImpl(), bytes});
    record(address, bytes);
    device.peak_bytes = std::max(device.peak_bytes, device.bytes);
  }

  std::mutex mutex_;
  std::map<std::string, Device> devices_;
};

inline DeviceMemory& device_memory = *new DeviceMemory;

}  // namespace profctl::pytorch

#endif  // PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_DEVICE_MEMORY_H_
