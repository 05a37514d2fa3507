#include "trace/stats/span_memory.h"

#include <algorithm>
#include <tuple>

#include "trace/stats/durations.h"
#include "trace/stats/instants.h"

namespace profctl::trace {
namespace {

using Record = AllocatorUse::Record;

AllocatorUse* Find(std::vector<AllocatorUse>& uses, std::string_view allocator) {
  const auto found = std::ranges::find(uses, allocator, &AllocatorUse::allocator);
  return found == uses.end() ? nullptr : &*found;
}

AllocatorUse& FindOrAdd(std::vector<AllocatorUse>& uses, std::string_view allocator) {
  AllocatorUse* found = Find(uses, allocator);
  return found != nullptr ? *found : uses.emplace_back(std::string(allocator));
}

void Count(int64_t bytes, AllocatorUse& use) {
  if (bytes > 0) use.total_bytes = SaturatingAdd(use.total_bytes, bytes);
  use.live_bytes = std::max<int64_t>(SaturatingAdd(use.live_bytes, bytes), 0);
  use.peak_bytes = std::max(use.peak_bytes, use.live_bytes);
}

// Sums each pair into its later record, so that the running total is right at every one left.
void Halve(std::vector<Record>& records) {
  size_t kept = 0;
  for (size_t i = 0; i < records.size(); i += 2) {
    Record record = records[i];
    if (i + 1 < records.size()) {
      record = {records[i + 1].time_ns, SaturatingAdd(record.bytes, records[i + 1].bytes)};
    }
    records[kept++] = record;
  }
  records.resize(kept);
}

void AddBounded(std::string_view allocator, const Record& record, int64_t in_use,
                std::vector<AllocatorUse>& uses) {
  if (uses.size() >= SpanMemory::kMaxAllocators && Find(uses, allocator) == nullptr) {
    allocator = SpanMemory::kOtherAllocators;
  }
  AllocatorUse& use = FindOrAdd(uses, allocator);
  Count(record.bytes, use);
  use.in_use_bytes = in_use;
  use.records.push_back(record);
  size_t records = 0;
  for (const AllocatorUse& each : uses) records += each.records.size();
  if (records <= SpanMemory::kMaxRecords) return;
  for (AllocatorUse& each : uses) Halve(each.records);
}

}  // namespace

void SpanMemory::Add(const EventBatch& batch, const Event& event) {
  const uint64_t number = next_number_++;
  std::vector<AllocatorUse>* uses = open_.Around(batch, event);
  if (uses == nullptr) return;
  const std::string_view allocator = batch.names[event.name].text;
  const Allocation allocation = ReadAllocation(event);
  if (frees_ == nullptr) {
    AddBounded(allocator, {event.start_ns, allocation.bytes}, allocation.in_use, *uses);
    return;
  }
  const FreeIndex::Entry* partner = frees_->PartnerOf(number);
  const bool is_free = allocation.bytes < 0;
  if (is_free && partner != nullptr) {
    // This free was already recorded with its allocation.
    if (AllocatorUse* use = Find(*uses, allocator)) use->in_use_bytes = allocation.in_use;
    return;
  }
  AllocatorUse& use = FindOrAdd(*uses, allocator);
  use.in_use_bytes = allocation.in_use;
  use.records.push_back({event.start_ns, allocation.bytes, number, /*foreign=*/is_free});
  if (partner != nullptr) {
    use.records.push_back({partner->time_ns, partner->bytes, frees_->NumberOf(*partner)});
  }
}

std::vector<AllocatorUse> SpanMemory::Take(const EventBatch& batch, const Event& span) {
  std::vector<AllocatorUse> uses = open_.Take(batch, span);
  if (frees_ == nullptr) return uses;
  for (AllocatorUse& use : uses) {
    std::ranges::sort(use.records, {}, [](const Record& record) {
      return std::tuple(record.time_ns, record.number);
    });
    for (const Record& record : use.records) {
      if (!record.foreign && record.time_ns <= span.end_ns) Count(record.bytes, use);
    }
  }
  return uses;
}

}  // namespace profctl::trace
