#include "agent/drain/source_events.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

namespace profctl::agent {
namespace {

// A thread that nothing has been added to for this long has probably exited.
constexpr int64_t kForgetNs = 60'000'000'000;

std::string ThreadName(uint32_t tid) {
  const int fd = open(("/proc/" + std::to_string(tid) + "/comm").c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return "";
  char name[17];
  const ssize_t size = read(fd, name, sizeof name);
  close(fd);
  return {name, static_cast<size_t>(std::max<ssize_t>(size - 1, 0))};  // Drop the newline.
}

}  // namespace

std::span<const SourceEvents::Instant> SourceEvents::Thread::Due(int64_t until_ns) {
  if (!std::ranges::is_sorted(instants, {}, &Instant::time_ns)) {
    std::ranges::stable_sort(instants, {}, &Instant::time_ns);
  }
  return {instants.begin(), std::ranges::upper_bound(instants, until_ns, {}, &Instant::time_ns)};
}

void SourceEvents::AddToThread(uint32_t tid, int64_t time_ns, const trace::Name& name,
                               trace::Args args) {
  threads_[tid].instants.push_back({time_ns + offset_ns_, name.kind,
                                    std::string(name.text.substr(0, kMaxNameBytes)),
                                    std::string(args.bytes())});
}

void SourceEvents::AddToProcess(int64_t time_ns, const trace::Name& name, trace::Args args) {
  AddToThread(0, time_ns, name, args);
}

void SourceEvents::AddSpan(const SourceTrack& track, int64_t start_ns, int64_t end_ns,
                           const trace::Name& name, trace::Args args) {
  auto found = spans_.find(track.id);
  if (found == spans_.end()) {
    SourceTrack named = track;
    if (track.tid != 0) {
      const std::string thread = ThreadName(track.tid);
      named.name = (thread.empty() ? std::to_string(track.tid) : thread) + " " + track.name;
    }
    found = spans_.emplace(track.id, std::move(named)).first;
  }
  found->second.Add(start_ns, end_ns, {name.kind, name.text.substr(0, kMaxNameBytes)}, args);
}

SourceEvents::Thread* SourceEvents::Find(uint32_t tid) {
  const auto found = threads_.find(tid);
  return found != threads_.end() ? &found->second : nullptr;
}

void SourceEvents::PackRest(Packer& packer, int64_t until_ns) {
  for (auto& [id, spans] : spans_) gpu_dropped_ += spans.Pack(packer, offset_ns_);
  for (auto& [tid, thread] : threads_) {
    const std::span<const Instant> due = thread.Due(until_ns);
    if (due.empty()) continue;
    if (thread.track_id == 0) {
      thread.track_id = tid != 0 ? NewTrackId() : trace::kProcessTrack;
      thread.name = tid != 0 ? ThreadName(tid) : "process";
    }
    for (const Instant& instant : due) {
      thread.packed_ns = std::max(thread.packed_ns, instant.time_ns);
      if (packer.SealIfFull() || &instant == due.data()) {
        packer.encoder().StartSegment({thread.track_id, tid, thread.name, thread.scheduled}, 0,
                                      thread.packed_ns);
      }
      packer.Instant({instant.kind, instant.name}, trace::Args(instant.args), thread.packed_ns);
    }
    thread.Remove(due.size());
  }
  std::erase_if(threads_, [until_ns](const auto& entry) {
    const Thread& thread = entry.second;
    return !thread.scheduled && thread.instants.empty() && thread.packed_ns + kForgetNs < until_ns;
  });
}

void SourceEvents::ForgetScheduling() {
  for (auto& [tid, thread] : threads_) thread.scheduled = false;
}

}  // namespace profctl::agent
