// Reads an XSpace: one process, or the several that profctl exported.

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "convert/import/tensorflow/conversion.h"
#include "convert/import/tensorflow/fields.h"
#include "convert/import/tensorflow/xevent.h"
#include "convert/import/tensorflow/xplane.h"
#include "trace/model/op_keys.h"
#include "trace/stats/durations.h"

namespace profctl::trace {
namespace {

// Field numbers, from xspace.proto.
enum SpaceField : uint8_t { kPlanes = 1, kErrors = 2, kWarnings = 3, kHostnames = 4 };

constexpr std::string_view kEnvironment = "Task Environment";
// No capture is this long, so a line that starts later counts from the epoch.
constexpr int64_t kMaxRelativeNs = int64_t{365} * 24 * 3600 * 1'000'000'000;
constexpr size_t kMaxSteps = 1 << 20;
constexpr size_t kMaxHeldBytes = 128 << 20;
constexpr int64_t kCollectivesPerStep = 10'000;

// Lines that tools derive from a GPU's kernels, and add beside its streams.
bool IsDerived(const XLine& line) {
  constexpr uint32_t kFirstDerivedId = 0xdeadbeef;
  constexpr uint32_t kDerivedIds = 512;
  constexpr std::string_view kNames[] = {"Steps",       "XLA ",         "Async XLA ", "Framework ",
                                         "TensorFlow ", "Launch Stats", "Source",     "_counters_"};
  return static_cast<uint32_t>(line.id) - kFirstDerivedId < kDerivedIds ||
         std::ranges::any_of(kNames, [&](auto name) { return line.name.starts_with(name); });
}

int32_t SmallNumber(std::optional<int64_t> number, int32_t fallback) {
  return number && *number >= 0 && *number <= INT32_MAX ? static_cast<int32_t>(*number) : fallback;
}

std::optional<int32_t> LeadingNumber(std::string_view text) {
  int32_t number = 0;
  text = text.substr(0, text.substr(0, 16).find_first_not_of("0123456789"));
  return absl::SimpleAtoi(text, &number) ? std::optional(number) : std::nullopt;
}

class SpaceReader {
 public:
  explicit SpaceReader(Conversion& conversion) : conversion_(conversion) {}

  absl::Status Read(std::string_view message) {
    const bool whole = ReadOutline(message);
    for (Fields fields(message); const Field* field = fields.Next();) {
      if (!conversion_.Advance(field->bytes.size())) break;
      // Its names come after its events, so a plane that is cut is of no use.
      if (field->number == kPlanes && !field->cut && XPlane::NameOf(field->bytes) != kEnvironment) {
        ReadPlane(XPlane(field->bytes, conversion_));
      }
    }
    RETURN_IF_ERROR(conversion_.status());
    AddCollectives();
    if (!whole && conversion_.events() == 0) {
      return absl::DataLossError("is cut or corrupt before the end of its first plane of events");
    }
    if (!whole) conversion_.Lose("it is cut or corrupt, and only its whole planes were read");
    if (conversion_.workers().empty()) conversion_.AddWorker({.host = std::string(host_)});
    SetWindows();
    for (Fields fields(message); const Field* field = fields.Next();) {
      // profctl's own warnings are what its capture lacked.
      if (field->number == kErrors || (field->number == kWarnings && own_)) {
        conversion_.Lose(absl::StrCat("its writer reports: ", field->bytes.substr(0, 500)));
      } else if (field->number == kWarnings) {
        conversion_.Note(absl::StrCat("its writer warns: ", field->bytes.substr(0, 500)));
      }
    }
    return conversion_.status();
  }

 private:
  struct Collective {
    LooseEvent event;
    std::string args;
  };

  bool ReadOutline(std::string_view message) {
    Fields fields(message);
    while (const Field* field = fields.Next()) {
      if (!conversion_.Advance(field->bytes.size()) || field->cut) break;
      if (field->number == kHostnames && host_.empty()) host_ = field->bytes.substr(0, 500);
      if (field->number != kPlanes || XPlane::NameOf(field->bytes) != kEnvironment) continue;
      const XPlane plane(field->bytes, conversion_);
      const int64_t start_ns = plane.stats().Integer("profile_start_time").value_or(0);
      const int64_t stop_ns = plane.stats().Integer("profile_stop_time").value_or(0);
      if (!IsValidTime(start_ns)) continue;
      start_ns_ = start_ns;
      stop_ns_ = IsValidTime(stop_ns) ? std::max(start_ns, stop_ns) : start_ns;
    }
    return fields.whole();
  }

  void ChooseWorker(const XPlane& plane) {
    const XStats& stats = plane.stats();
    const bool own = stats.Text("host") && stats.Integer("pid");
    if (conversion_.workers().empty()) own_ = own;
    if (own_ && own && (conversion_.workers().empty() || !stats.Integer(kDeviceArg))) {
      const auto text = [&](std::string_view name) {
        return std::string(stats.Text(name).value_or("").substr(0, 500));
      };
      worker_ = conversion_.AddWorker({.name = absl::StrCat("#", conversion_.workers().size()),
                                       .host = text("host"),
                                       .role = text("role"),
                                       .pid = SmallNumber(stats.Integer("pid"), 0),
                                       .rank = SmallNumber(stats.Integer("rank"), -1),
                                       .world_size = SmallNumber(stats.Integer("world_size"), -1)});
      streams_.clear();
    } else if (conversion_.workers().empty()) {
      conversion_.AddWorker({.host = std::string(host_)});
    }
    int32_t& pid = conversion_.worker(worker_).pid;
    if (pid == 0) pid = SmallNumber(stats.Integer("process_id"), 0);
  }

  // Which GPU's plane it is.
  std::optional<uint16_t> GpuOf(const XPlane& plane) const {
    if (own_) return plane.stats().Integer(kDeviceArg);
    std::string_view name = plane.name();
    if (!absl::ConsumePrefix(&name, "/device:GPU:")) return std::nullopt;
    return LeadingNumber(name).value_or(plane.id());
  }

  void ReadPlane(const XPlane& plane) {
    ChooseWorker(plane);
    const std::optional<uint16_t> gpu = GpuOf(plane);
    const bool on_device = !own_ && plane.name().starts_with("/device:");
    plane.VisitLines([&](const XLine& line) {
      std::optional<GpuStream> stream;
      if (std::string_view name = line.name; gpu && !IsDerived(line)) {
        const auto named =
            absl::ConsumePrefix(&name, "Stream #") ? LeadingNumber(name) : std::nullopt;
        stream = {*gpu, static_cast<uint32_t>(named.value_or(line.id))};
      }
      std::optional<uint32_t> track;
      plane.VisitEvents(line, [&](const XEvent& event) {
        if (event.aggregated) return conversion_.Skip("aggregated events, which have no times");
        if (!event.name) return conversion_.Drop("events without a name");
        if (!track) track = stream ? StreamTrack(*stream) : ThreadTrack(plane, line, on_device);
        args_.clear();
        const Name name = own_        ? ReadOwnEvent(event, args_)
                          : stream    ? ReadStreamEvent(event, *stream, args_)
                          : on_device ? ReadDeviceEvent(event, args_)
                                      : ReadHostEvent(event, args_);
        LooseEvent loose = Place(line, event);
        loose.track = *track;
        loose.name = name;
        loose.args = Args(args_);
        if (loose.args.Find<std::string_view>(kInputArg)) conversion_.AddCategory(kShapesCategory);
        own_ ? AddOwn(loose, event.stats.Text("cut").value_or("")) : Add(loose, on_device);
      });
    });
  }

  uint32_t StreamTrack(const GpuStream& stream) {
    const auto [entry, added] = streams_.try_emplace(stream.TrackId());
    if (added) {
      entry->second = conversion_.AddTrack(
          {.worker = worker_, .id = stream.TrackId(), .name = stream.TrackName(), .nests = false});
    }
    return entry->second;
  }

  uint32_t ThreadTrack(const XPlane& plane, const XLine& line, bool on_device) {
    std::string_view name = line.name.substr(0, 500);
    LooseTrack track{.worker = worker_};
    if (own_) {
      // "main (tid 41)", "process", or a lane's name.
      if (const size_t open = name.rfind(" (tid "); open != std::string_view::npos) {
        track.tid = LeadingNumber(name.substr(open + 6)).value_or(0);
        name = name.substr(0, open);
      } else if (name == "process" && process_tracks_.insert(worker_).second) {
        track.id = kProcessTrack;
      }
    } else if (!on_device) {
      // TensorFlow's ids are hashes.
      track.tid = std::max<uint32_t>(line.id & INT32_MAX, 1);
    }
    track.name =
        on_device
            ? absl::StrCat(absl::StripPrefix(plane.name().substr(0, 500), "/device:"), " ", name)
            : std::string(name);
    return conversion_.AddTrack(std::move(track));
  }

  // Both ends are rounded, and not the duration, so that what nested still does.
  LooseEvent Place(const XLine& line, const XEvent& event) const {
    const int64_t base_ns = line.timestamp_ns > kMaxRelativeNs
                                ? line.timestamp_ns
                                : SaturatingAdd(start_ns_, line.timestamp_ns);
    const int64_t end_ps = SaturatingAdd(event.offset_ps, event.duration_ps);
    return {.start_ns = SaturatingAdd(base_ns, event.offset_ps / 1000),
            .end_ns = SaturatingAdd(base_ns, end_ps / 1000)};
  }

  void AddOwn(LooseEvent event, std::string_view cut) {
    event.cut_end = cut == "end" || cut == "both";
    if ((cut == "start" || cut == "both") && IsValidTime(event.start_ns)) {
      // It begins where the window did, and so must begin before that to be cut again.
      cut_starts_.try_emplace(worker_, event.start_ns--);
    }
    conversion_.Add(event);
  }

  void Add(LooseEvent event, bool on_device) {
    std::vector<ConvertedWorker::Step>& steps = conversion_.worker(worker_).steps;
    if (event.name.kind == Kind::kStep) {
      const int64_t number = event.args.Find<int64_t>(kStepArg).value_or(0);
      // Keras marks a step, and so may the loop around it.
      if (!steps.empty() && steps.back().number == number && event.start_ns < steps.back().end_ns &&
          steps.back().start_ns < event.end_ns) {
        event.name.kind = Kind::kSpan;
      } else if (steps.size() < kMaxSteps) {
        steps.push_back({number, event.start_ns, event.end_ns});
      }
    } else if (event.name.kind == Kind::kSpan && !on_device && held_bytes_ < kMaxHeldBytes &&
               IsCollectiveOp(event.name.text)) {
      held_bytes_ += sizeof(Collective) + args_.size();
      collectives_.push_back({event, args_});
      return;
    }
    conversion_.Add(event);
  }

  // Ranks match collectives by number, and an XSpace gives none. Each began to record at its own
  // moment, so they are counted within steps. One outside every step stays a plain span.
  void AddCollectives() {
    if (collectives_.empty()) return;
    std::vector<ConvertedWorker::Step>& steps = conversion_.worker(worker_).steps;
    std::ranges::sort(steps, {}, &ConvertedWorker::Step::start_ns);
    std::ranges::stable_sort(collectives_, {},
                             [](const auto& held) { return held.event.start_ns; });
    std::vector<int64_t> counts(steps.size());
    for (auto& [event, args] : collectives_) {
      const size_t after =
          std::ranges::upper_bound(steps, event.start_ns, {}, &ConvertedWorker::Step::start_ns) -
          steps.begin();
      int64_t first = 0;
      if (after > 0 && event.start_ns < steps[after - 1].end_ns &&
          counts[after - 1] < kCollectivesPerStep &&
          !__builtin_mul_overflow(steps[after - 1].number, kCollectivesPerStep, &first)) {
        std::string matched;
        AppendArg(matched, {kGroupArg, std::string_view("world")});
        AppendArg(matched, {kSequenceArg, SaturatingAdd(first, counts[after - 1]++)});
        args.insert(0, matched);
        event.name.kind = Kind::kCollective;
      }
      event.args = Args(args);
      conversion_.Add(event);
    }
  }

  void SetWindows() {
    if (start_ns_ == 0) conversion_.Note("it does not say when it was recorded");
    for (uint32_t i = 0; i < conversion_.workers().size(); ++i) {
      ConvertedWorker& worker = conversion_.worker(i);
      const bool idle = worker.start_ns > worker.end_ns;
      if (start_ns_ != 0 || idle) worker.Cover(start_ns_, stop_ns_);
      const auto cut = cut_starts_.find(i);
      if (cut != cut_starts_.end()) worker.start_ns = std::min(cut->second, worker.end_ns);
    }
  }

  Conversion& conversion_;
  std::string_view host_;
  int64_t start_ns_ = 0;
  int64_t stop_ns_ = 0;
  bool own_ = false;  // profctl wrote it.
  uint32_t worker_ = 0;
  std::map<uint64_t, uint32_t> streams_;  // That worker's tracks, by their ids.
  std::set<uint32_t> process_tracks_;     // The workers that have one.
  std::map<uint32_t, int64_t> cut_starts_;
  std::vector<Collective> collectives_;
  size_t held_bytes_ = 0;
  std::string args_;
};

}  // namespace

absl::Status ReadXSpace(std::string_view message, Conversion& conversion) {
  return SpaceReader(conversion).Read(message);
}

}  // namespace profctl::trace
