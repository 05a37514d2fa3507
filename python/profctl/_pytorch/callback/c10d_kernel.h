// Intercepts c10d's operators, through which every collective goes, DDP's too.

#ifndef PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_C10D_KERNEL_H_
#define PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_C10D_KERNEL_H_

#include <torch/custom_class.h>
#include <torch/library.h>

#include <cstdint>
#include <cstring>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <typeinfo>
#include <utility>

#include "collectives.h"
#include "groups.h"
#include "ranges.h"
#include "waits.h"
#include "work.h"

namespace profctl::pytorch {

// What groups.py says of the send or the receive that this thread is about to make.
struct AnnouncedTransfer {
  int32_t peer;
  int64_t sequence;  // Negative if it has none.
};
inline thread_local std::optional<AnnouncedTransfer> announced_transfer;

// Calls that a backend launches together, as for batch_isend_irecv. They have one Work.
struct Batch {
  Awaited members;
  bool has_collective = false;  // It has more than sends and receives.
};
inline thread_local std::map<std::string, Batch> batches;  // By group.
inline thread_local Awaited last_batch;

inline void EndBatch(const std::string& group, bool has_work) {
  last_batch = std::move(batches[group].members);
  batches.erase(group);
  for (const auto& each : last_batch) each->EndOwnEvent();
  if (!has_work && !last_batch.empty()) Track({}, std::exchange(last_batch, {}), false);
}

// What is the same for every call of one operator.
struct C10dOperator {
  explicit C10dOperator(const c10::FunctionSchema& schema)
      : operation(OperationOf(schema.name())),
        group_at(schema.argumentIndexWithName("process_group")),
        async_at(schema.argumentIndexWithName("async_op")) {
    if (operation == "send") direction = PROFCTL_SEND;
    if (operation.rfind("recv", 0) == 0) direction = PROFCTL_RECEIVE;
    for (const char* name :
         {"tensors", "input", "inputs", "input_list", "input_tensor", "input_tensors"}) {
      if (!input_at) input_at = schema.argumentIndexWithName(name);
    }
    const auto& results = schema.returns();
    returns_work = !results.empty() && results.back().type() == c10::getCustomClassType<WorkPtr>();
  }

  // Turns "c10d::_allgather_base_" into "all_gather", as backends spell it.
  static std::string OperationOf(std::string_view name) {
    constexpr std::pair<std::string_view, const char*> kSpellings[] = {
        {"allreduce", "all_reduce"},
        {"allgather", "all_gather"},
        {"alltoall", "all_to_all"},
        {"reduce_scatter", "reduce_scatter"}};
    for (const auto& [word, operation] : kSpellings) {
      if (name.find(word) != std::string_view::npos) return operation;
    }
    name.remove_prefix(name.rfind(':') + 1);
    return std::string(name.substr(0, name.find_last_not_of('_') + 1));
  }

  // A monitored barrier has no Work, and is made of sends and receives.
  bool is_transfer() const { return direction != PROFCTL_TO_ALL || !returns_work; }

  std::string operation;
  std::optional<int> group_at;
  std::optional<int> async_at;
  std::optional<int> input_at;
  profctl_internal_direction direction = PROFCTL_TO_ALL;
  bool returns_work = false;
};

// One call of an operator, from just before the backend has it.
class C10dCall {
 public:
  // Throws if the group has no backend for the tensors, as the call then does too.
  C10dCall(const C10dOperator& op, Values inputs, c10::DeviceType device) : op_(op) {
    const auto group = inputs[*op.group_at].toCustomClass<c10d::ProcessGroup>();
    backend_ = group->getBackend(device);
    backend_name_ = backend_->getBackendName();
    group_name_ = groups.Name(group->getGroupName());
    counter_ = groups.Counter(group_name_, backend_name_, *backend_);
    if (const auto found = batches.find(group_name_); found != batches.end()) {
      batch_ = &found->second;
    }
    // With TORCH_DISTRIBUTED_DEBUG=DETAIL, the members first compare their calls through a second
    // gloo backend, whose ranges look like those of the first.
    const c10d::Backend& backend = *backend_;
    const bool is_checked =
        !op.is_transfer() && std::strstr(typeid(backend).name(), "ProcessGroupWrapper") != nullptr;
    const bool is_gloo = backend_name_ == "gloo";
    uses_ranges_ = is_gloo && !is_checked;
    only_queues_ = backend_name_.rfind("nccl", 0) == 0 ||
                   (device != c10::DeviceType::CPU && !is_gloo && backend_name_ != "mpi");

    if (const std::optional<int64_t> sequence = Number()) {
      Describe(*group, inputs, *sequence);
      Begin(op.input_at ? inputs.slice(*op.input_at, 1) : Values());
    }
    if (is_checked) blocking_.emplace("TORCH_DISTRIBUTED_DEBUG", awaited_);
    if (!op.returns_work) blocking_.emplace(op.operation.c_str(), awaited_);
  }

  // Call it when the backend has returned, with its last result if it has any.
  void Finish(c10::IValue* result) {
    blocking_.reset();
    ranges_.reset();
    current_.reset();
    const int64_t counted =
        counter_ ? groups.Counter(group_name_, backend_name_, *backend_).value_or(0) - *counter_
                 : 0;
    if (op_.is_transfer()) {
      if (!announced_transfer) groups.AddSkipped(group_name_, backend_name_, counted);
    } else if (uses_ranges_ && !awaited_.empty()) {
      awaited_.front()->count = counted;
    }
    if (result == nullptr) return;
    WorkPtr work = result->toCustomClass<c10d::Work>();
    if (batch_ != nullptr) {
      batch_->members.insert(batch_->members.end(), awaited_.begin(), awaited_.end());
      if (only_queues_ || !work) return;
    } else if (only_queues_) {
      for (const auto& each : awaited_) each->EndOwnEvent();
    }
    WorkPtr tracked =
        Track(work, std::move(awaited_), !uses_ranges_ && !only_queues_, !only_queues_);
    if (tracked != work) *result = c10::IValue(std::move(tracked));
  }

 private:
  // Nothing if the call gets no event of a collective.
  std::optional<int64_t> Number() {
    if (op_.is_transfer()) {
      if (announced_transfer && announced_transfer->sequence >= 0) {
        return announced_transfer->sequence;
      }
      if (op_.returns_work) NoteUnseen(kUnseenTransfers);
      return std::nullopt;
    }
    // NCCL counts a batch once, so its first collective stands for the rest.
    if (batch_ != nullptr && only_queues_ && std::exchange(batch_->has_collective, true)) {
      return std::nullopt;
    }
    const std::optional<int64_t> sequence = groups.Number(group_name_, backend_name_, counter_);
    if (!sequence) NoteUnseen(kUnseenCollectives);
    return sequence;
  }

  void Describe(c10d::ProcessGroup& group, Values inputs, int64_t sequence) {
    Collective& collective = *awaited_.emplace_back(std::make_shared<Collective>());
    collective.group = group_name_;
    collective.group_size = group.getSize();
    collective.first_sequence = sequence;
    collective.direction = op_.direction;
    if (op_.is_transfer()) {
      collective.peer = announced_transfer->peer;
      return;
    }
    // A group with a backend for each kind of device has a count for each.
    Quietly([&] {
      if (backend_ != group.getDefaultBackend()) collective.group += "/" + backend_name_;
    });
    // An older PyTorch has no async_op argument. DDP's collectives come from a backward pass, in
    // which grad mode is off.
    collective.overlaps =
        op_.async_at ? inputs[*op_.async_at].toBool() : !c10::GradMode::is_enabled();
  }

  void Begin(Values tensors) {
    const std::shared_ptr<Collective>& collective = awaited_.front();
    if (uses_ranges_) {
      current_.emplace(CollectiveSlot(), collective);
      ranges_.emplace(at::RecordFunctionCallback(BeginCollective, EndRange)
                          .needsInputs(true)
                          .scopes({at::RecordScope::USER_SCOPE}));
      return;
    }
    // The backend's ranges are then left out. A backend may keep the thread's state for long, so
    // that gets a blank, and the event ends when the job lets go of the Work at the latest.
    current_.emplace(CollectiveSlot(), std::make_shared<Collective>());
    const std::string name = backend_name_ + ":" + op_.operation;
    collective->own_event = BeginEvent(*collective, name.c_str(), tensors);
  }

  const C10dOperator& op_;
  c10::intrusive_ptr<c10d::Backend> backend_;
  std::string backend_name_;
  std::string group_name_;
  std::optional<int64_t> counter_;
  Batch* batch_ = nullptr;
  bool uses_ranges_ = false;
  bool only_queues_ = false;
  Awaited awaited_;  // The call's collective, if it has a number.
  std::optional<c10::DebugInfoGuard> current_;
  std::optional<ThreadCallback> ranges_;
  std::optional<Wait> blocking_;  // The call itself waits for the other members.
};

class C10dKernel final : public c10::OperatorKernel {
 public:
  explicit C10dKernel(C10dOperator op) : op_(std::move(op)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  c10::Stack* stack) const {
    const size_t count = op.schema().arguments().size();
    const Values inputs(stack->data() + stack->size() - count, count);
    c10::DeviceType device = c10::DeviceType::CPU;
    ForEachTensor(inputs, [&device](const at::Tensor& tensor) { device = tensor.device().type(); });
    std::optional<C10dCall> call;
    // A backend that is written in Python may make other collectives to do this one, and one that
    // is only being traced does not run.
    const bool counts =
        CurrentCollective() == nullptr && !keys.has_backend(c10::BackendComponent::MetaBit);
    if (counts) Quietly([&] { call.emplace(op_, inputs, device); });
    op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kKey), stack);
    if (counts && !call) NoteUnseen(kUnseenCollectives);
    if (call && !Quietly([&] { call->Finish(op_.returns_work ? &stack->back() : nullptr); })) {
      NoteUnseen(kUnseenWaits);
    }
  }

  // Every call passes this key, and c10d has nothing there.
  static constexpr c10::DispatchKey kKey = c10::DispatchKey::BackendSelect;

 private:
  C10dOperator op_;
};

// A batch's Work comes from no operator. Python can pass one only to a class of TorchScript's.
struct BatchClass final : torch::CustomClassHolder {
  static WorkPtr TrackLast(WorkPtr work) {
    return Track(std::move(work), std::exchange(last_batch, {}), false);
  }
};

// The kernels are never removed, which would not be safe while another thread is in one.
inline void WatchCollectives() {
  torch::class_<BatchClass>("profctl", "Batch").def_static("track", BatchClass::TrackLast);
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  static auto& library =
      *new torch::Library(torch::Library::IMPL, "c10d", C10dKernel::kKey, __FILE__, __LINE__);
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    if (name.getNamespace() != "c10d") continue;
    const auto handle = dispatcher.findSchema(name);
    if (!handle) continue;
    C10dOperator op(handle->schema());
    if (!op.group_at) continue;
    if (handle->hasKernelForDispatchKey(C10dKernel::kKey)) {
      NoteUnseen(kUnseenCollectives);
      continue;
    }
    library.impl(c10::toString(name).c_str(), torch::CppFunction::makeFromBoxedFunctor(
                                                  std::make_unique<C10dKernel>(std::move(op))));
  }
}

}  // namespace profctl::pytorch

#endif  // PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_C10D_KERNEL_H_
