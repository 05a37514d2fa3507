// Chrome's trace event format, one event to a line, with the process's own pid and thread ids.

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "agent/profile/domain.h"
#include "agent/profile/file_format.h"
#include "agent/profile/json.h"
#include "profctl/v1/capture_file.pb.h"
#include "trace/file/messages.h"

namespace profctl::profile {
namespace {

using trace::Kind;

// Past every id that the kernel gives a thread.
constexpr uint64_t kFirstLaneTid = uint64_t{1} << 22;
// Threads come and go without end. Naming one a second time does no harm.
constexpr size_t kMaxNamedTracks = 65536;

// No double is involved, so every nanosecond is exact.
std::string Micros(int64_t ns) {
  return absl::StrCat(ns / 1000, ".", absl::Dec(ns % 1000, absl::kZeroPad3));
}

bool IsCounter(Kind kind) {
  return kind == Kind::kCounter || kind == Kind::kProcessCounter || kind == Kind::kAllocation;
}

std::string_view Phase(Kind kind, trace::Args args) {
  if (!trace::IsInstant(kind)) return R"("X")";
  if (IsCounter(kind)) return R"("C")";
  const std::string_view scope = args.Find<std::string_view>("scope").value_or("");
  if (scope == "global") return R"("i","s":"g")";
  return scope == "process" ? R"("i","s":"p")" : R"("i","s":"t")";
}

// The members of "args". The second `n` becomes `n#2`.
class Members {
 public:
  void Add(std::string_view key, const trace::ArgValue& value) {
    keys_.push_back(key);
    const ptrdiff_t uses = std::ranges::count(keys_, key);
    absl::StrAppend(&json_, json_.empty() ? "" : ",",
                    uses > 1 ? ToJson(absl::StrCat(key, "#", uses)) : ToJson(key), ":",
                    ToJson(value));
  }

  const std::string& json() const { return json_; }

 private:
  std::vector<std::string_view> keys_;
  std::string json_;
};

Members ListArgs(const trace::Name& name, const trace::Event& event) {
  Members members;
  if (event.cut()) members.Add("cut", std::string_view("end"));
  if (name.kind == Kind::kSample) members.Add("stack", name.text);
  for (const trace::Arg& arg : event.args) {
    // Viewers draw each argument of a counter as a series.
    if (name.kind != Kind::kAllocation || arg.key == trace::kInUseArg) {
      members.Add(arg.key, arg.value);
    }
  }
  if (event.preempted_ns > 0) members.Add("preempted_ns", event.preempted_ns);
  if (event.blocked_ns > 0) members.Add("blocked_ns", event.blocked_ns);
  return members;
}

class ChromeFormat final : public FileFormat {
 public:
  std::string Start(const v1::FileHeader& header, const v1::WorkerRecord& worker) override {
    origin_ns_ = header.time_ns();
    origin_wall_ns_ = header.wall_ns();
    pid_ = worker.worker().pid();
    return R"({"traceEvents":[)";
  }

  void Add(std::string_view /*chunk*/, const trace::EventBatch& batch, std::string& body) override {
    for (const trace::Event& event : batch.events) {
      const trace::Name& name = batch.names[event.name];
      if (name.kind == Kind::kOffCpu) continue;  // Each span has its sum.
      const uint64_t tid = Introduce(batch.tracks[event.track], body);
      const DomainName found = FindDomain(name, event.args);
      absl::StrAppend(&body, "\n", R"({"ph":)", Phase(name.kind, event.args), R"(,"name":)",
                      ToJson(IsCounter(name.kind) ? name.text : found.name), R"(,"cat":)",
                      ToJson(found.domain), R"(,"pid":)", pid_, R"(,"tid":)", tid, R"(,"ts":)",
                      Micros(event.start_ns - origin_ns_));
      if (!trace::IsInstant(name.kind)) {
        absl::StrAppend(&body, R"(,"dur":)", Micros(event.duration_ns()));
      }
      if (const Members args = ListArgs(name, event); !args.json().empty()) {
        absl::StrAppend(&body, R"(,"args":{)", args.json(), "}");
      }
      body += "},";
    }
  }

  // The process is named last, since it may learn its rank late.
  std::string Ending(const v1::WorkerRecord& worker) const override {
    const trace::CaptureInfo info{.workers = {trace::Describe(worker)}};
    return absl::StrCat("\n", R"({"ph":"M","name":"process_name","pid":)", pid_,
                        R"(,"args":{"name":)", ToJson(info.workers[0].Label()), "}}\n",
                        R"(],"displayTimeUnit":"ns","otherData":{"start_wall_ns":")",
                        origin_wall_ns_, R"(","losses":)", ToJsonList(trace::ListLosses(info)),
                        "}}\n");
  }

 private:
  // Names the track if it is new, and returns its "tid".
  uint64_t Introduce(const trace::Track& track, std::string& body) {
    if (track.id == trace::kProcessTrack) return pid_;
    const uint64_t tid = track.tid != 0 ? track.tid : kFirstLaneTid + track.id;
    if (named_.size() == kMaxNamedTracks) named_.clear();
    if (named_.insert(track.id).second) {
      absl::StrAppend(&body, "\n", R"({"ph":"M","name":"thread_name","pid":)", pid_, R"(,"tid":)",
                      tid, R"(,"args":{"name":)", ToJson(track.name), "}},");
    }
    return tid;
  }

  int64_t origin_ns_ = 0;
  int64_t origin_wall_ns_ = 0;
  int32_t pid_ = 0;
  absl::flat_hash_set<uint64_t> named_;
};

}  // namespace

std::unique_ptr<FileFormat> MakeChromeFormat() { return std::make_unique<ChromeFormat>(); }

}  // namespace profctl::profile
