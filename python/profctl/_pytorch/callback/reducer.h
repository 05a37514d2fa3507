// Records DDP's waits. Its reducer takes a future from each bucket's collective during the backward
// pass, and waits for them in one of autograd's final callbacks. There it waits for a bucket,
// copies that into the gradients, and goes on to the next. Nothing can intercept a future's wait,
// so a bucket's wait ends with the first operator that finds its future complete. The job never
// waits for anything on our account.

#ifndef PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_REDUCER_H_
#define PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_REDUCER_H_

#include <ATen/core/ivalue.h>
#include <ATen/record_function.h>
#include <torch/csrc/autograd/engine.h>

#include <cstddef>
#include <cstring>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "collectives.h"
#include "groups.h"
#include "waits.h"

namespace profctl::pytorch {

struct BackwardFuture {
  bool completed() const { return !future || future->completed(); }

  c10::intrusive_ptr<c10::ivalue::Future> future;  // Null once it is known to be complete.
  Awaited awaited;
};

// The futures that were taken in backward passes, and that no reducer has waited for yet. They
// outlive a pass, since a reentrant checkpoint makes several of DDP's one. Thread-safe.
class BackwardFutures {
 public:
  void Add(BackwardFuture future) {
    Trim();
    const std::scoped_lock lock(mutex_);
    futures_.push_back(std::move(future));
  }

  std::deque<BackwardFuture> Take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(futures_, {});
  }

  // Lets go of the tensors of complete futures. In a job without DDP nothing else would.
  void Trim() {
    // Freeing a tensor may take the GIL, so these outlive the lock.
    std::vector<c10::intrusive_ptr<c10::ivalue::Future>> released;
    const std::scoped_lock lock(mutex_);
    for (; futures_.size() > kMax; futures_.pop_front()) {
      released.push_back(std::move(futures_.front().future));
    }
    for (BackwardFuture& each : futures_) {
      if (each.future && each.completed()) released.push_back(std::move(each.future));
    }
  }

  // It does not wait for the mutex, which a forked child may have inherited locked.
  void Forget() {
    std::deque<BackwardFuture> released;
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock) released.swap(futures_);
  }

 private:
  // At the default size of a bucket, this many hold 25 GB of gradients.
  static constexpr size_t kMax = 1024;

  std::mutex mutex_;
  std::deque<BackwardFuture> futures_;
};
inline BackwardFutures& backward_futures = *new BackwardFutures;

// Lives while the reducer's callback runs on this thread.
class BucketWaits {
 public:
  BucketWaits() : buckets_(backward_futures.Take()), outer_(std::exchange(current, this)) {
    // Following the operators would cost too much while nothing records. The copies between the
    // waits then count as waiting, on all ranks alike.
    if (!RecordsWaits() && !buckets_.empty()) {
      wait_.emplace("DistributedDataParallel.wait", buckets_.front().awaited);
      return;
    }
    Advance();
    if (wait_) callback_.emplace(at::RecordFunctionCallback(OnBegin, OnEnd));
  }
  BucketWaits(const BucketWaits&) = delete;
  BucketWaits& operator=(const BucketWaits&) = delete;

  ~BucketWaits() {
    Advance();
    current = outer_;
    // What is left belongs to the reducer of another model.
    for (BackwardFuture& each : buckets_) backward_futures.Add(std::move(each));
  }

 private:
  // PyTorch calls a thread's callbacks after the global ones, so at an operator's end its span has
  // ended already, and the wait around it may end too.
  static std::unique_ptr<at::ObserverContext> OnBegin(const at::RecordFunction& function) {
    if (current != nullptr && !function.isAsync()) ++current->depth_;
    return nullptr;
  }
  static void OnEnd(const at::RecordFunction& function, at::ObserverContext* /*context*/) {
    if (current != nullptr && !function.isAsync() && --current->depth_ == 0) current->Advance();
  }

  void Advance() {
    for (; !buckets_.empty(); buckets_.pop_front()) {
      if (!wait_) wait_.emplace("DistributedDataParallel.wait", buckets_.front().awaited);
      if (!buckets_.front().completed()) return;
      wait_.reset();
    }
  }

  static inline thread_local BucketWaits* current = nullptr;

  std::deque<BackwardFuture> buckets_;
  BucketWaits* outer_;
  std::optional<Wait> wait_;
  std::optional<ThreadCallback> callback_;
  int depth_ = 0;
};

// The backward pass that this thread is in. PyTorch gives out only the address of one of its
// members. Null if its id, which comes after the callbacks, is not where the header has it.
inline torch::autograd::GraphTask* CurrentGraphTask() {
  using torch::autograd::GraphTask;
  const auto* member =
      reinterpret_cast<const char*>(torch::autograd::get_current_graph_task_nodes_in_graph());
  if (member == nullptr) return nullptr;
  auto* task = reinterpret_cast<GraphTask*>(const_cast<char*>(member) -
                                            offsetof(GraphTask, nodes_in_graph_));
  return static_cast<int>(task->id_) == torch::autograd::get_current_graph_task_id() ? task
                                                                                     : nullptr;
}

// A final callback. The reducer queues its own after it has taken the last future, so that one has
// yet to run.
inline void SurroundReducer() {
  backward_futures.Trim();
  torch::autograd::GraphTask* task = CurrentGraphTask();
  if (task == nullptr) {
    NoteUnseen(kUnseenWaits);
    return;
  }
  const std::scoped_lock lock(task->final_callbacks_lock_);
  for (std::function<void()>& callback : task->final_callbacks_) {
    // This is how the name of a lambda in c10d::Reducer is mangled.
    if (std::strstr(callback.target_type().name(), "4c10d7Reducer") == nullptr) continue;
    callback = [finalize = std::move(callback)] {
      const BucketWaits waits;
      finalize();
    };
  }
}

// Call it when the job takes the future of a collective.
inline void FollowInBackward(BackwardFuture future) {
  if (!TimesWaits() || torch::autograd::get_current_graph_task_id() < 0) return;
  backward_futures.Add(std::move(future));
  torch::autograd::Engine::get_default_engine().queue_callback(SurroundReducer);
}

}  // namespace profctl::pytorch

#endif  // PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_REDUCER_H_
