#include "analysis/summary/allocator_stats.h"

#include <algorithm>
#include <string_view>
#include <tuple>

#include "absl/container/flat_hash_set.h"
#include "trace/stats/durations.h"
#include "trace/stats/instants.h"
#include "trace/stats/op_stats.h"

namespace profctl::analysis {
namespace {

using trace::SaturatingAdd;

constexpr size_t kMaxAllocators = 64;
constexpr size_t kMaxTracks = 1 << 14;  // For one allocator. Further tracks count as one.
constexpr size_t kMaxBlocks = 1 << 22;  // The allocators share these.
constexpr size_t kMaxOps = 1 << 14;
constexpr size_t kMaxOpBytes = 2048;
constexpr std::string_view kTooManyBlocks = "[too many blocks to follow]";

}  // namespace

void AllocatorStats::Add(const trace::EventBatch& batch) {
  for (const trace::Event& event : batch.events) {
    const trace::Name& name = batch.names[event.name];
    if (name.kind != trace::Kind::kAllocation) continue;
    auto found = allocators_.find(name.text);
    if (found == allocators_.end()) {
      const bool fits = allocators_.size() < kMaxAllocators;
      found = allocators_.try_emplace(std::string(fits ? name.text : trace::OpStats::kOtherNames))
                  .first;
    }
    Allocator& allocator = found->second;
    AllocatorRow& row = allocator.row;
    const auto [bytes, address, in_use] = trace::ReadAllocation(event);
    const Moment moment{event.start_ns, added_++};

    ++(bytes < 0 ? row.frees : row.allocations);
    if (bytes > 0) row.total_bytes = SaturatingAdd(row.total_bytes, bytes);
    allocator.net_bytes = SaturatingAdd(allocator.net_bytes, bytes);
    allocator.older_bytes = std::max(allocator.older_bytes, -std::max(in_use, -INT64_MAX));
    if (!allocator.first || moment < *allocator.first) {
      allocator.first = moment;
      row.counts_older = in_use > bytes;
    }
    if (in_use > row.peak_bytes ||
        (in_use == row.peak_bytes && (allocator.peak ? moment < *allocator.peak : bytes > 0))) {
      row.peak_bytes = in_use;
      allocator.peak = moment;
    }
    const uint64_t track = batch.tracks[event.track].id;
    const bool fits = allocator.tracks.size() < kMaxTracks || allocator.tracks.contains(track);
    const auto [ends, first] = allocator.tracks.try_emplace(fits ? track : 0);
    if (first) ends->second.in_use_before = SaturatingAdd(in_use, -bytes);
    ends->second.in_use_after = in_use;
    ends->second.last = moment;
  }
}

void AllocatorStats::AddAgain(const trace::EventBatch& batch) {
  for (const trace::Event& event : batch.events) {
    const trace::Name& name = batch.names[event.name];
    if (name.kind != trace::Kind::kAllocation) continue;
    const Moment moment{event.start_ns, added_again_++};
    const auto found = allocators_.find(name.text);
    if (found == allocators_.end() || !found->second.peak || moment > *found->second.peak) continue;
    const trace::Allocation allocation = trace::ReadAllocation(event);
    if (found->second.blocks.size() >= kMaxBlocks / allocators_.size() &&
        !found->second.blocks.contains(allocation.address)) {
      continue;
    }
    const auto [block, added] = found->second.blocks.try_emplace(allocation.address);
    if (!added && block->second.moment > moment) continue;
    block->second = {moment, allocation.bytes};
    if (allocation.bytes > 0 && event.parent != trace::kNoName) {
      std::string_view op = batch.names[event.parent].text.substr(0, kMaxOpBytes);
      if (ops_.size() >= kMaxOps && !ops_.contains(op)) op = trace::OpStats::kOtherNames;
      block->second.op = &*ops_.emplace(op).first;
    }
  }
}

// A thread counts its bytes and reads the clock in two steps, so the last time need not have the
// last count. The true one is some thread's first count plus all the bytes, unless some were lost.
int64_t AllocatorStats::Allocator::LiveBytes() const {
  absl::flat_hash_set<int64_t> possible;
  for (const auto& [id, ends] : tracks)
    possible.insert(SaturatingAdd(ends.in_use_before, net_bytes));
  const auto last = std::ranges::max_element(tracks, {}, [&](const auto& track) {
    return std::pair(possible.contains(track.second.in_use_after), track.second.last);
  });
  return last->second.in_use_after;
}

std::vector<MemoryHolder> AllocatorStats::Allocator::Holders() const {
  absl::flat_hash_map<const std::string*, MemoryHolder> by_op;
  for (const auto& [address, block] : blocks) {
    if (block.bytes <= 0) continue;
    MemoryHolder& holder = by_op[block.op];
    holder.bytes = SaturatingAdd(holder.bytes, block.bytes);
    ++holder.blocks;
  }
  std::vector<MemoryHolder> holders;
  for (auto& [op, holder] : by_op) {
    if (op != nullptr) holder.op = *op;
    holders.push_back(std::move(holder));
  }
  std::ranges::sort(holders, [](const MemoryHolder& a, const MemoryHolder& b) {
    return std::tie(b.bytes, a.op) < std::tie(a.bytes, b.op);
  });
  return holders;
}

std::vector<AllocatorRow> AllocatorStats::Rows() const {
  std::vector<AllocatorRow> rows;
  for (const auto& [name, allocator] : allocators_) {
    AllocatorRow& row = rows.emplace_back(allocator.row);
    row.name = name;
    row.peak_bytes = SaturatingAdd(row.peak_bytes, allocator.older_bytes);
    row.live_bytes = SaturatingAdd(allocator.LiveBytes(), allocator.older_bytes);
    if (allocator.peak) row.peak_ns = allocator.peak->first;
    row.holders = allocator.Holders();
    if (allocator.blocks.size() >= kMaxBlocks / allocators_.size()) {
      row.holders.insert(row.holders.begin(), {.op = std::string(kTooManyBlocks)});
    }
  }
  return rows;
}

}  // namespace profctl::analysis
