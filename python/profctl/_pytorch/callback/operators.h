// The callbacks for operators and autograd's nodes. One pair only times them, and the other also
// adds whatever detail is being recorded.

#ifndef PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_OPERATORS_H_
#define PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_OPERATORS_H_

#include <ATen/record_function.h>

#include <atomic>
#include <cstddef>
#include <exception>
#include <memory>
#include <utility>

#include "device_memory.h"
#include "flops.h"
#include "profctl/c_api.h"
#include "python_stack.h"
#include "shapes.h"

namespace profctl::pytorch {

// A thread's stack of open operators. It spares each operator the allocation of a context.
struct OpenOperators {
  struct Entry {
    const at::RecordFunction* function;
    profctl_span span;
    const char* outer_module;
    uint64_t flops;
  };

  // Returns null if the operator was not recorded. Operators still open inside it end with it.
  const Entry* Pop(const at::RecordFunction& function) {
    for (size_t i = count; i > 0; --i) {
      if (entries[i - 1].function == &function) return &entries[count = i - 1];
    }
    return nullptr;
  }

  static constexpr size_t kMax = 256;  // The recorder drops and counts any deeper span.

  size_t count;
  const char* module;  // The path of the module that the thread is in, or null.
  Entry entries[kMax];
};
inline thread_local OpenOperators open_operators;

inline PythonStack& python_stack = *new PythonStack;

// The module of each recent forward operator, for its node in the backward pass, which has the same
// sequence number. Relaxed: autograd orders the two, and the paths never change.
class ForwardModules {
 public:
  void Set(int64_t sequence, const char* module) {
    At(sequence).sequence.store(sequence, std::memory_order_relaxed);
    At(sequence).module.store(module, std::memory_order_relaxed);
  }

  const char* Find(int64_t sequence) {
    const Entry& entry = At(sequence);
    if (entry.sequence.load(std::memory_order_relaxed) != sequence) return nullptr;
    return entry.module.load(std::memory_order_relaxed);
  }

 private:
  struct Entry {
    std::atomic<int64_t> sequence;
    std::atomic<const char*> module;
  };

  Entry& At(int64_t sequence) {
    return entries_[static_cast<size_t>(sequence) % std::size(entries_)];
  }

  Entry entries_[1 << 16];
};
inline ForwardModules forward_modules;

// A range that PyTorch may end on another thread.
struct AsyncRange final : at::ObserverContext {
  explicit AsyncRange(profctl_async_span given) : span(given) {}

  profctl_async_span span;
};

inline std::unique_ptr<at::ObserverContext> BeginOperator(const at::RecordFunction& function) {
  if (profctl_is_recording(PROFCTL_KIND_SPAN) == 0) return nullptr;
  const profctl_text name = profctl_text_of(function.name());
  if (function.isAsync())
    return std::make_unique<AsyncRange>(profctl_async_begin(name, nullptr, 0));
  const profctl_span span = profctl_span_begin_dynamic(PROFCTL_KIND_SPAN, name, nullptr, 0);
  if (span == 0) return nullptr;
  OpenOperators& open = open_operators;
  // The stack fills up only with entries whose ends came on other threads, so drop them.
  if (open.count == OpenOperators::kMax) open.count = 0;
  open.entries[open.count++] = {&function, span, open.module, 0};
  return nullptr;
}

inline void EndOperator(const at::RecordFunction& function, at::ObserverContext* context) {
  if (context != nullptr) return profctl_async_end(static_cast<AsyncRange*>(context)->span);
  if (const OpenOperators::Entry* entry = open_operators.Pop(function))
    profctl_span_end(entry->span);
}

inline void AddDetail(const at::RecordFunction& function, profctl_span op, OpenOperators& open) {
  if (profctl_is_recording(PROFCTL_KIND_MODULES) != 0) {
    if (const int64_t sequence = function.seqNr(); sequence >= 0) {
      if (function.scope() == at::RecordScope::BACKWARD_FUNCTION) {
        open.module = forward_modules.Find(sequence);
      } else {
        forward_modules.Set(sequence, open.module);
      }
    }
    if (open.module != nullptr) profctl_op_module(op, profctl_text_of(open.module));
  }
  // An operator inside another has the same stack.
  if (profctl_is_recording(PROFCTL_KIND_STACK) != 0 && open.count == 1) python_stack.AddTo(op);
  if (profctl_is_recording(PROFCTL_KIND_SHAPES) != 0) AddInputs(op, function.inputs());
  if (profctl_is_recording(PROFCTL_KIND_MEMORY) != 0) device_memory.Note(function.inputs(), false);
  if (profctl_is_recording(PROFCTL_KIND_SHAPES | PROFCTL_KIND_FLOPS) != 0 &&
      profctl_internal_has_cost(profctl_text_of(function.name()))) {
    const std::string scalars = ScalarsText(function.inputs());
    profctl_internal_op_scalars(op, {scalars.data(), scalars.size()});
    const uint64_t flops = profctl_is_recording(PROFCTL_KIND_FLOPS) != 0
                               ? CountFlops(function.name(), function.inputs(), scalars)
                               : 0;
    // Autocast, vmap and subclasses dispatch an operator again. The innermost does the work.
    for (size_t i = 0; flops > 0 && i < open.count; ++i) open.entries[i].flops = 0;
    open.entries[open.count - 1].flops = flops;
  }
}

// Runs `work` and ignores any exception, which PyTorch would print. The operator then only lacks
// that detail.
template <typename Work>
bool Quietly(const Work& work) {
  try {
    work();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

inline std::unique_ptr<at::ObserverContext> BeginWithDetail(const at::RecordFunction& function) {
  OpenOperators& open = open_operators;
  const size_t before = open.count;
  std::unique_ptr<at::ObserverContext> context = BeginOperator(function);
  if (open.count > before) Quietly([&] { AddDetail(function, open.entries[before].span, open); });
  return context;
}

inline void EndWithDetail(const at::RecordFunction& function, at::ObserverContext* context) {
  if (context != nullptr) return EndOperator(function, context);
  OpenOperators& open = open_operators;
  const OpenOperators::Entry* entry = open.Pop(function);
  if (entry == nullptr) return;
  const profctl_span op = entry->span;
  if (entry->flops > 0) profctl_op_flops(op, entry->flops);
  if (function.scope() == at::RecordScope::BACKWARD_FUNCTION) open.module = entry->outer_module;
  if (profctl_is_recording(PROFCTL_KIND_SHAPES) != 0)
    Quietly([&] { AddOutputs(op, function.outputs()); });
  if (profctl_is_recording(PROFCTL_KIND_MEMORY) != 0) {
    const std::vector<c10::IValue>& outputs = function.outputs();
    Quietly([&] { device_memory.Note(Values(outputs.data(), outputs.size()), true); });
  }
  profctl_span_end(op);
}

}  // namespace profctl::pytorch

#endif  // PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_OPERATORS_H_
