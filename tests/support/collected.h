// Events copied out of their batches, for tests to look at.

#ifndef PROFCTL_TESTS_SUPPORT_COLLECTED_H_
#define PROFCTL_TESTS_SUPPORT_COLLECTED_H_

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "trace/model/event.h"

namespace profctl::testing {

struct CollectedEvent {
  trace::Event event;  // Its `args` are empty: use args().
  trace::Kind kind;
  std::string name;
  std::string arg_bytes;
  size_t worker;
  uint64_t track;
  uint32_t tid;
  std::string track_name;
  std::string parent;

  trace::Args args() const { return trace::Args(arg_bytes); }
};

struct Collected {
  void Add(const trace::EventBatch& batch) {
    for (trace::Event event : batch.events) {
      const trace::Name& name = batch.names[event.name];
      const trace::Track& track = batch.tracks[event.track];
      const std::string args(std::exchange(event.args, {}).bytes());
      events.push_back(
          {event, name.kind, std::string(name.text), args, batch.worker, track.id, track.tid,
           std::string(track.name),
           std::string(event.parent != trace::kNoName ? batch.names[event.parent].text : "")});
    }
  }

  // The first with this name. Throws if there is none.
  const CollectedEvent& Named(std::string_view name) const {
    return events.at(std::ranges::find(events, name, &CollectedEvent::name) - events.begin());
  }

  std::map<std::string, size_t> Counts() const {
    std::map<std::string, size_t> counts;
    for (const CollectedEvent& event : events) ++counts[event.name];
    return counts;
  }

  std::vector<CollectedEvent> events;
};

}  // namespace profctl::testing

#endif  // PROFCTL_TESTS_SUPPORT_COLLECTED_H_
