// One call of c10d's, and its event.
//
// gloo runs a collective on a thread of its own, inside a range such as "gloo:all_reduce" that has
// neither a group nor a number. So the calling thread leaves both in the thread-local state that
// PyTorch carries over to that one, and the range becomes the event. The ranges of other backends
// begin late, come several to a call, or do not come at all, so there the call makes the event.

#ifndef PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_COLLECTIVES_H_
#define PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_COLLECTIVES_H_

#include <ATen/record_function.h>
#include <c10/util/ThreadLocalDebugInfo.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "agent/bridge/bridge.h"
#include "shapes.h"

namespace profctl::pytorch {

struct Collective final : c10::DebugInfoBase {
  ~Collective() override { EndOwnEvent(); }

  // Any thread may call it, any number of times.
  void EndOwnEvent() {
    if (!own_event_ended.exchange(true)) profctl_internal_end(&own_event);
  }

  std::string group;
  int64_t group_size = 0;
  profctl_internal_direction direction = PROFCTL_TO_ALL;
  int32_t peer = -1;
  int64_t asked_ns = profctl_now();
  bool overlaps = false;  // The caller does not wait for it.
  // gloo may do one call as several collectives, and then counts each.
  int64_t first_sequence = 0;
  int64_t count = 1;
  std::atomic<int64_t> begun = 0;
  profctl_internal_scope own_event{};
  std::atomic<bool> own_event_ended = false;
};

// The arguments that describe the tensors of a collective, or of another range on a lane.
class TensorArgs {
 public:
  TensorArgs(Values inputs, const Collective* collective) {
    if (profctl_is_recording(PROFCTL_KIND_PHASE | PROFCTL_KIND_SPAN) == 0) return;
    int64_t bytes = 0;
    ForEachTensor(inputs, [&](const at::Tensor& tensor) {
      if (HasSizes(tensor)) bytes += tensor.numel() * static_cast<int64_t>(tensor.itemsize());
      if (profctl_is_recording(PROFCTL_KIND_SHAPES) != 0 && shapes_.size() < kMaxShapes) {
        shapes_.push_back(TensorText(tensor));
      }
    });
    if (collective != nullptr) {
      Add("group_size", PROFCTL_ARG_INT).value.int_value = collective->group_size;
      Add("bytes", PROFCTL_ARG_INT).value.int_value = bytes;
      Add("queued_ns", PROFCTL_ARG_INT).value.int_value = profctl_now() - collective->asked_ns;
      if (collective->overlaps) Add("async", PROFCTL_ARG_BOOL).value.uint_value = 1;
    }
    for (const std::string& shape : shapes_) {
      Add("input", PROFCTL_ARG_TEXT).value.text_value = {shape.data(), shape.size()};
    }
  }

  const profctl_arg* data() const { return args_; }
  size_t size() const { return size_; }

 private:
  static constexpr size_t kMaxShapes = 4;

  profctl_arg& Add(const char* key, uint32_t type) {
    return args_[size_++] = {profctl_text_of(key), type, {}};
  }

  std::vector<std::string> shapes_;
  profctl_arg args_[4 + kMaxShapes] = {};
  size_t size_ = 0;
};

// Begins the next event of `collective`. That is so whether or not anything records, so that a
// worker always knows which collective it is in.
inline profctl_internal_scope BeginEvent(Collective& collective, const char* name, Values inputs) {
  const TensorArgs args(inputs, &collective);
  const profctl_internal_collective fields{profctl_text_of(name),
                                           {collective.group.data(), collective.group.size()},
                                           collective.first_sequence + collective.begun++,
                                           collective.direction,
                                           collective.peer,
                                           args.data(),
                                           args.size()};
  return profctl_internal_collective_begin(PROFCTL_ON_LANE, &fields);
}

// Later versions let a library have a slot of its own. Earlier ones have two that only tests use.
template <typename Kind = c10::DebugInfoKind>
Kind CollectiveSlot() {
  if constexpr (std::is_enum_v<Kind>) {
    return Kind::TEST_INFO_2;
  } else {
    static constexpr std::string_view kName = "profctl";
    return Kind(&kName);
  }
}

inline Collective* CurrentCollective() {
  return static_cast<Collective*>(c10::ThreadLocalDebugInfo::get(CollectiveSlot()));
}

// Subscribes `callback` on this thread while it lives. A global callback would slow every autograd
// node.
class ThreadCallback {
 public:
  explicit ThreadCallback(const at::RecordFunctionCallback& callback)
      : handle_(at::addThreadLocalCallback(callback)) {}
  ThreadCallback(const ThreadCallback&) = delete;
  ThreadCallback& operator=(const ThreadCallback&) = delete;
  ~ThreadCallback() { at::removeCallback(handle_); }

 private:
  at::CallbackHandle handle_;
};

}  // namespace profctl::pytorch

#endif  // PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_COLLECTIVES_H_
