// A profile in Chrome's trace event format, with the process's own pid and thread ids.

#include "absl/strings/str_cat.h"
#include "agent/profile/domain.h"
#include "agent/profile/file_format.h"
#include "agent/profile/rerun.h"
#include "base/hash_table.h"
#include "convert/export/encoding/chrome_writer.h"
#include "convert/export/encoding/labels.h"
#include "profctl/v1/capture_file.pb.h"
#include "trace/file/messages.h"

namespace profctl::profile {
namespace {

using trace::Kind;

// Lanes get ids above every id that the kernel gives a thread.
constexpr uint64_t kFirstLaneTid = uint64_t{1} << 22;
// A process can start any number of threads, so the set of named ones is cleared at this size.
// Naming a thread a second time does no harm.
constexpr size_t kMaxNamedTracks = 65536;

std::string_view ScopeOf(trace::Args args) {
  const std::string_view scope = args.Find<std::string_view>("scope").value_or("");
  if (scope == "global") return "g";
  return scope == "process" ? "p" : "t";
}

class ChromeFormat final : public FileFormat {
 public:
  std::string Start(const v1::FileHeader& header, const v1::WorkerRecord& worker) override {
    origin_ns_ = header.time_ns();
    origin_wall_ns_ = header.wall_ns();
    pid_ = worker.worker().pid();
    return std::string(trace::kChromeStart);
  }

  void Add(std::string_view /*chunk*/, const trace::EventBatch& batch, std::string& body) override {
    for (trace::Event event : batch.events) {
      const trace::Name& name = batch.names[event.name];
      if (name.kind == Kind::kOffCpu) continue;  // Each span has the sum of these.
      const uint64_t tid = Introduce(batch.tracks[event.track], body);
      const DomainName found = FindDomain(name, event.args);
      event.start_ns -= origin_ns_;
      event.end_ns -= origin_ns_;
      chrome_.Begin(
          trace::PhaseOf(name.kind, trace::IsInstant(name.kind) ? ScopeOf(event.args) : ""),
          trace::IsChromeCounter(name.kind) ? name.text : found.name, found.domain);
      chrome_.Owner(pid_, tid).Times(name.kind, event).AddCutAndStack(name, event);
      trace::DistinctArgs& args = chrome_.args();
      for (const trace::Arg& arg : event.args) {
        // Viewers draw each argument of a counter as a series.
        if (name.kind != Kind::kAllocation || arg.key == trace::kInUseArg) args.Add(arg);
      }
      if (event.preempted_ns > 0) args.Add({trace::kPreemptedArg, event.preempted_ns});
      if (event.blocked_ns > 0) args.Add({trace::kBlockedArg, event.blocked_ns});
      absl::StrAppend(&body, chrome_.End(), ",");
    }
  }

  // The process is named last, since it may learn its rank late.
  std::string Ending(const v1::WorkerRecord& worker) const override {
    const trace::CaptureInfo info{.workers = {trace::Describe(worker)}};
    return absl::StrCat(trace::ChromeWriter("\n").Metadata("process_name", pid_, {},
                                                           {"name", info.workers[0].Label()}),
                        trace::ChromeEnding(origin_wall_ns_, trace::ListLosses(info), signature_));
  }

 private:
  // Names the track if it is new, and returns its "tid".
  uint64_t Introduce(const trace::Track& track, std::string& body) {
    if (track.id == trace::kProcessTrack) return pid_;
    const uint64_t tid = track.tid != 0 ? track.tid : kFirstLaneTid + track.id;
    if (named_.size() == kMaxNamedTracks) named_.clear();
    if (named_.insert(track.id).second) {
      absl::StrAppend(&body, chrome_.Metadata("thread_name", pid_, tid, {"name", track.name}), ",");
    }
    return tid;
  }

  trace::ChromeWriter chrome_{"\n"};
  int64_t origin_ns_ = 0;
  int64_t origin_wall_ns_ = 0;
  int32_t pid_ = 0;
  const std::string signature_ = RunSignature();
  HashSet<uint64_t> named_;
};

}  // namespace

std::unique_ptr<FileFormat> MakeChromeFormat() { return std::make_unique<ChromeFormat>(); }

}  // namespace profctl::profile
