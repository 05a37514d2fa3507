#include "trace/file/worker_merge.h"

#include <algorithm>

#include "trace/file/wire_fields.h"
#include "trace/model/event.h"

namespace profctl::trace {
namespace {

// A list's weight is about the memory that a summary takes for it. 5,000 threads of 40 frames weigh
// a quarter of this limit.
constexpr uint64_t kMaxWeight = 256 << 20;
constexpr uint64_t kByteWeight = 4;
constexpr uint64_t kFrameWeight = 64;
constexpr uint64_t kEntryWeight = 1024;

// Each limit is at least twice what an agent sends.
constexpr int kMaxRemarks = 256;
constexpr int kMaxEntries = 2048;

// The weight is 0 for a record that only overwrites fields.
uint64_t WeightOfLists(const v1::WorkerRecord& record, size_t bytes) {
  uint64_t entries = record.threads_size() + record.worker().groups_size() + record.sources_size() +
                     record.unavailable_size() + record.progress().collectives_size();
  uint64_t frames = 0;
  for (const v1::Thread& thread : record.threads()) {
    entries += thread.open_spans_size();
    frames += std::ranges::count(thread.native_stack(), kFrameSeparator) +
              std::ranges::count(thread.python_stack(), kFrameSeparator);
  }
  if (entries == 0) return 0;
  return (kByteWeight * bytes) + (kFrameWeight * frames) + (kEntryWeight * entries);
}

void ClearLists(v1::WorkerRecord& record) {
  record.clear_threads();
  record.clear_sources();
  record.clear_unavailable();
  if (record.has_worker()) record.mutable_worker()->clear_groups();
  if (record.has_progress()) record.mutable_progress()->clear_collectives();
}

}  // namespace

void WorkerMerge::Add(std::string_view payload) {
  v1::WorkerRecord update;
  const auto any = [](const auto* /*field*/, std::string_view /*content*/) { return true; };
  if (!VisitWireFields(payload, *v1::WorkerRecord::descriptor(), any) ||
      !update.ParseFromString(payload)) {
    lacks_some_ = true;
    return;
  }
  update.DiscardUnknownFields();
  if (const uint64_t weight = WeightOfLists(update, payload.size());
      weight <= kMaxWeight - weight_) {
    weight_ += weight;
  } else {
    ClearLists(update);
    lacks_some_ = true;
  }
  record_.MergeFrom(update);

  const auto keep_first = [this](auto& list, int most) {
    if (list.size() <= most) return;
    list.erase(list.begin() + most, list.end());
    lacks_some_ = true;
  };
  keep_first(*record_.mutable_sources(), kMaxRemarks);
  keep_first(*record_.mutable_unavailable(), kMaxRemarks);
  keep_first(*record_.mutable_worker()->mutable_groups(), kMaxEntries);
  keep_first(*record_.mutable_progress()->mutable_collectives(), kMaxEntries);
  keep_first(*record_.mutable_progress()->mutable_recent_step_ns(), kMaxEntries);
}

}  // namespace profctl::trace
