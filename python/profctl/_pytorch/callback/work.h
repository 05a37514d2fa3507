// Stands in for the Work that a backend returns, so that every wait for it is seen: Python's, and
// those in C++ of functional collectives, compiled code and DDP's broadcasts.

#ifndef PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_WORK_H_
#define PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_WORK_H_

#include <chrono>
#include <optional>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <utility>

#include "groups.h"
#include "operators.h"
#include "reducer.h"
#include "waits.h"

namespace profctl::pytorch {

using WorkPtr = c10::intrusive_ptr<c10d::Work>;

inline thread_local std::optional<Awaited> awaited_by_last_future;

class TrackedWork final : public c10d::Work {
 public:
  TrackedWork(WorkPtr work, Awaited awaited, bool ends_events)
      : Work(-1, work->retrieveOpType()),
        work_(std::move(work)),
        awaited_(std::move(awaited)),
        ends_events_(ends_events) {}

  bool wait(std::chrono::milliseconds timeout) override {
    const Wait recorded("Work.wait", awaited_);
    const bool completed = work_->wait(timeout);
    Unregister();
    EndEvents(awaited_);
    return completed;
  }

  bool isCompleted() override {
    const bool completed = work_->isCompleted();
    if (completed) EndEvents(awaited_);
    return completed;
  }

  void synchronize() override {
    work_->synchronize();
    Unregister();
  }

  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    auto future = work_->getFuture();
    if (!future) return future;
    Quietly([&] {
      if (ends_events_) {
        future->addCallback([awaited = awaited_](c10::ivalue::Future&) { EndEvents(awaited); });
      }
      awaited_by_last_future = awaited_;
      FollowInBackward({future, awaited_});
    });
    return future;
  }

  // The other virtual methods differ between versions, so build.py reads them from the header.
#ifdef PROFCTL_WORK_METHODS
#define PROFCTL_FORWARD(name, qualifier) \
  decltype(std::declval<c10d::Work&>().name()) name() qualifier override { return work_->name(); }
  PROFCTL_WORK_METHODS
#undef PROFCTL_FORWARD
  static constexpr bool kForwardsAll = true;
#else
  static constexpr bool kForwardsAll = false;
#endif

 private:
  static void EndEvents(const Awaited& awaited) {
    for (const auto& each : awaited) each->EndOwnEvent();
  }

  // A backend takes its Work out of c10d's registry, which holds this one instead.
  void Unregister() {
#if PROFCTL_WORK_REGISTRY
    if (c10d::allow_inflight_collective_as_graph_input()) {
      c10d::unregister_work(WorkPtr::unsafe_reclaim_from_nonowning(this));
    }
#endif
  }

  WorkPtr work_;
  Awaited awaited_;
  bool ends_events_;
};

// Returns the Work to give to the job. With `ends_events`, the collectives' own events stay open
// until it is known to be complete. Otherwise, while nothing records, the job gets the backend's
// Work unless a wait for it `blocks` the host, which step summaries time.
inline WorkPtr Track(WorkPtr work, Awaited awaited, bool ends_events, bool blocks = false) {
  if (!work) {
    // A blocking call on NCCL has no Work: it runs on the caller's stream, which so waits for it.
    const Wait wait("Work.wait", awaited);
    return work;
  }
  if (!TrackedWork::kForwardsAll) {
    NoteUnseen(kUnseenWaits);
    return work;
  }
  if (!ends_events && !(blocks ? TimesWaits() : RecordsWaits())) return work;
  return c10::make_intrusive<TrackedWork>(std::move(work), std::move(awaited), ends_events);
}

}  // namespace profctl::pytorch

#endif  // PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_WORK_H_
