// Says which collective a range of c10d's is. The range itself, such as "gloo:all_reduce", has
// neither a group nor a number, and gloo starts it on a thread of its own. So the thread that asks
// for the collective leaves both in the thread-local state that PyTorch carries over to that one.

#ifndef PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_COLLECTIVES_H_
#define PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_COLLECTIVES_H_

#include <ATen/record_function.h>
#include <c10/util/ThreadLocalDebugInfo.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "agent/bridge/bridge.h"
#include "shapes.h"

#if PROFCTL_DISTRIBUTED
#include <torch/library.h>

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#endif

namespace profctl::pytorch {

struct Collective final : c10::DebugInfoBase {
  std::string group;
  int64_t group_size = 0;
  profctl_internal_direction direction = PROFCTL_TO_ALL;
  int32_t peer = -1;
  int64_t asked_ns = profctl_now();
  bool overlaps = false;  // The caller does not wait for it.
  // A backend may do one operator as several collectives, and then counts each.
  std::atomic<int64_t> next_sequence = 0;
};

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

// These are defined in ranges.h.
inline std::unique_ptr<at::ObserverContext> BeginCollective(const at::RecordFunction& function);
inline void EndRange(const at::RecordFunction& function, at::ObserverContext* context);

// While it lives, the ranges that c10d makes for this thread are timed as `collective`. That is so
// whether or not anything records, so that a worker always knows which collective it is in. The
// callback is thread-local, since a global one would slow every autograd node.
class CollectiveScope {
 public:
  explicit CollectiveScope(std::shared_ptr<Collective> collective)
      : guard_(CollectiveSlot(), std::move(collective)),
        handle_(at::addThreadLocalCallback(at::RecordFunctionCallback(BeginCollective, EndRange)
                                               .needsInputs(true)
                                               .scopes({at::RecordScope::USER_SCOPE}))) {}
  CollectiveScope(const CollectiveScope&) = delete;
  CollectiveScope& operator=(const CollectiveScope&) = delete;
  ~CollectiveScope() { at::removeCallback(handle_); }

 private:
  c10::DebugInfoGuard guard_;
  at::CallbackHandle handle_;
};

inline Collective* CurrentCollective() {
  return static_cast<Collective*>(c10::ThreadLocalDebugInfo::get(CollectiveSlot()));
}

// What groups.py knows of the groups.
class Groups {
 public:
  void SetSuffix(const char* suffix) {
    const std::scoped_lock lock(mutex_);
    suffix_ = suffix;
  }

  std::string Name(const std::string& in_c10d) {
    const std::scoped_lock lock(mutex_);
    return in_c10d + suffix_;
  }

  // By how much a backend's counter is ahead of its count of collectives.
  void SetSkipped(const std::string& group, const std::string& backend, int64_t count) {
    const std::scoped_lock lock(mutex_);
    skipped_[{group, backend}] = count;
  }

  int64_t Skipped(const std::string& group, const std::string& backend) {
    const std::scoped_lock lock(mutex_);
    const auto found = skipped_.find({group, backend});
    return found != skipped_.end() ? found->second : 0;
  }

 private:
  std::mutex mutex_;
  std::string suffix_;
  std::map<std::pair<std::string, std::string>, int64_t> skipped_;
};
inline Groups& groups = *new Groups;

#if PROFCTL_DISTRIBUTED

// Null for a backend that keeps no count.
inline std::shared_ptr<Collective> Identify(Values inputs, size_t group_at) try {
  const auto group = inputs[group_at].toCustomClass<c10d::ProcessGroup>();
  c10::DeviceType device = c10::DeviceType::CPU;
  ForEachTensor(inputs, [&device](const at::Tensor& tensor) { device = tensor.device().type(); });
  const auto backend = group->getBackend(device);
  auto collective = std::make_shared<Collective>();
  collective->group = groups.Name(group->getGroupName());
  collective->group_size = group->getSize();
  collective->next_sequence = static_cast<int64_t>(backend->getSequenceNumberForGroup()) -
                              groups.Skipped(collective->group, backend->getBackendName());
  // A group with a backend for each kind of device has a count for each.
  if (backend != group->getDefaultBackend()) collective->group += "/" + backend->getBackendName();
  return collective;
} catch (const std::exception&) {
  return nullptr;
}

// Runs just before the backend in one of c10d's operators, through which DDP's calls go too.
class CollectiveKernel final : public c10::OperatorKernel {
 public:
  CollectiveKernel(size_t group_at, std::optional<int> async_at)
      : group_at_(group_at), async_at_(async_at) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  c10::Stack* stack) const {
    const size_t count = op.schema().arguments().size();
    // A backend that is written in Python may make other collectives to do this one.
    std::optional<CollectiveScope> scope;
    if (CurrentCollective() == nullptr) {
      const Values inputs(stack->data() + stack->size() - count, count);
      std::shared_ptr<Collective> collective = Identify(inputs, group_at_);
      // An older PyTorch has no async_op argument. DDP's collectives come from a backward pass, in
      // which grad mode is off.
      if (collective != nullptr)
        collective->overlaps =
            async_at_ ? inputs[*async_at_].toBool() : !c10::GradMode::is_enabled();
      scope.emplace(std::move(collective));
    }
    op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kKey), stack);
  }

  // Every call passes this key, and c10d has nothing there.
  static constexpr c10::DispatchKey kKey = c10::DispatchKey::BackendSelect;

 private:
  size_t group_at_;
  std::optional<int> async_at_;
};

// The kernels are never removed, which would not be safe while another thread is in one.
inline void WatchCollectives() {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  static auto& library =
      *new torch::Library(torch::Library::IMPL, "c10d", CollectiveKernel::kKey, __FILE__, __LINE__);
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const bool is_transfer = name.name == "c10d::send" || name.name == "c10d::monitored_barrier_" ||
                             name.name.rfind("c10d::recv", 0) == 0;
    if (name.getNamespace() != "c10d" || is_transfer) continue;
    const auto op = dispatcher.findSchema(name);
    if (!op || op->hasKernelForDispatchKey(CollectiveKernel::kKey)) continue;
    if (const auto group_at = op->schema().argumentIndexWithName("process_group")) {
      library.impl(c10::toString(name).c_str(),
                   torch::CppFunction::makeFromBoxedFunctor(std::make_unique<CollectiveKernel>(
                       *group_at, op->schema().argumentIndexWithName("async_op"))));
    }
  }
}

#else

inline void WatchCollectives() {}

#endif

}  // namespace profctl::pytorch

#endif  // PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_COLLECTIVES_H_
