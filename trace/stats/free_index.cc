#include "trace/stats/free_index.h"

#include <algorithm>
#include <tuple>

#include "trace/stats/instants.h"

namespace profctl::trace {

void FreeIndex::Add(const EventBatch& batch) {
  for (const Event& event : batch.events) {
    const Name& name = batch.names[event.name];
    if (name.kind != Kind::kAllocation) continue;
    const Allocation allocation = ReadAllocation(event);
    const uint32_t allocator = allocators_.try_emplace(name.text, allocators_.size()).first->second;
    entries_.push_back(
        {event.start_ns, allocation.bytes, allocation.address, allocator, event.depth > 0});
  }
}

void FreeIndex::Finish() {
  std::vector<Entry*> order;
  order.reserve(entries_.size());
  for (Entry& entry : entries_) order.push_back(&entry);
  std::ranges::sort(order, {}, [](const Entry* entry) {
    return std::tuple(entry->allocator, entry->address, entry->time_ns, entry);
  });
  for (size_t i = 1; i < order.size(); ++i) {
    Entry& made = *order[i - 1];
    Entry& freed = *order[i];
    if (made.allocator == freed.allocator && made.address == freed.address && made.in_span &&
        made.bytes > 0 && freed.bytes < 0) {
      made.partner = &freed;
      freed.partner = &made;
    }
  }
}

}  // namespace profctl::trace
