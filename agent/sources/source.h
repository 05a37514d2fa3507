// A source watches the process from outside its threads, and adds instants to their tracks, or
// spans to tracks of its own. It lives while some consumer wants its category: it is made shortly
// before recording starts, and destroyed after the last pass. Only the drain's thread uses it.

#ifndef PROFCTL_AGENT_SOURCES_SOURCE_H_
#define PROFCTL_AGENT_SOURCES_SOURCE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "trace/model/event.h"

namespace profctl::agent {

// A track that only a source writes to. Its lanes have the same tid.
struct SourceTrack {
  uint64_t id = 0;  // Above 2^60, with no lane in it: see trace/model/gpu.h.
  uint32_t tid = 0;
  std::string name;  // If `tid` is set, it is appended to the thread's name.
  bool nests = false;
};

// Times are on MonotonicNs. Names and arguments are copied.
class SourceSink {
 public:
  virtual ~SourceSink() = default;

  // Puts an instant among a thread's own events, inside whatever span was open then. The thread
  // need not record anything itself. A name is at most kMaxNameBytes.
  virtual void AddToThread(uint32_t tid, int64_t time_ns, const trace::Name& name,
                           trace::Args args) = 0;

  // Puts an instant on the track of the process as a whole.
  virtual void AddToProcess(int64_t time_ns, const trace::Name& name, trace::Args args) = 0;

  // Says whether, from now on, all of the thread's time off the CPU is being added.
  virtual void SetScheduled(uint32_t tid, bool scheduled) = 0;

  // Counts events that were lost. That makes the capture partial.
  virtual void CountDropped(uint64_t events) = 0;

  // Adds a finished span. The spans of one pass may come in any order. A span goes on a further
  // lane if it overlaps another without nesting, or begins before the end of one from an earlier
  // pass.
  virtual void AddSpan(const SourceTrack& /*track*/, int64_t /*start_ns*/, int64_t /*end_ns*/,
                       const trace::Name& /*name*/, trace::Args /*args*/) {
    CountDropped(1);
  }

  // Counts lost GPU events, which are reported only to consumers that want those.
  virtual void CountGpuDropped(uint64_t events) { CountDropped(events); }

  static constexpr size_t kMaxNameBytes = 32 << 10;
};

struct SourcePass {
  // The live threads that have recorded something themselves.
  std::span<const uint32_t> recording_tids;
  // A consumer's window has closed, or a snapshot is being taken, so whatever is still in progress
  // should be added as it stands.
  bool closing = false;
  uint32_t ending = 0;  // The categories of the consumers for which this is the last pass.
  uint32_t open = 0;    // The categories of the consumers whose windows stay open.
};

class Source {
 public:
  virtual ~Source() = default;

  // Adds everything that happened before this call. Called about every 10 ms.
  virtual void Collect(const SourcePass& pass, SourceSink& sink) = 0;

  // starting and Settle are for a source that waits on something else. Each is polled every few
  // milliseconds, and must stop waiting within two seconds. While starting() is true, windows that
  // want the source do not open.
  virtual bool starting() const { return false; }
  // Called after a window that wants the source has closed. That consumer's last pass waits until
  // this returns true.
  virtual bool Settle() { return true; }

  // Whether the process has what the source observes. If not, the worker does not list it.
  virtual bool applies() const { return true; }

  // How it observes, in a word that scripts can test, such as "perf_events". Empty if it could not
  // start after all, and the note then says why.
  virtual std::string method() const = 0;

  // Tells the user why a fallback method is in use, and what it lacks.
  virtual std::string note() const { return ""; }

  // The model of the GPU that it observes.
  virtual std::string device() const { return ""; }
};

struct SourceOptions {
  uint32_t sample_hz = 0;
  size_t memory_bytes = 0;  // For this source's buffers.
  bool with_all = false;    // The consumer asked for whatever is available, not for this source.
  int64_t duration_ns = 0;  // The length of that consumer's window.
};

struct SourceEntry {
  std::string_view name;
  uint32_t category;
  // The request field that asks for the source by name. It is reported as unavailable if the source
  // cannot start. Null for a source that is part of a default category.
  const char* field;
  absl::StatusOr<std::unique_ptr<Source>> (*start)(const SourceOptions& options);
  // Its memory comes out of the threads' buffers while it runs, instead of the sources' share.
  bool borrows = false;
};

// Every source. A new one is a file and a line in table.cc.
std::span<const SourceEntry> SourceTable();

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_SOURCE_H_
