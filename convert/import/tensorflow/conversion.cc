#include "convert/import/tensorflow/conversion.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "profctl/v1/capture_file.pb.h"

namespace profctl::trace {
namespace {

constexpr size_t kPauseBytes = 16 << 20;
constexpr size_t kMaxRemarks = 20;
constexpr size_t kMaxTextBytes = 500;

std::string Short(std::string_view text) { return ToValidUtf8(text.substr(0, kMaxTextBytes)); }

}  // namespace

void ConvertedWorker::Cover(int64_t from_ns, int64_t to_ns) {
  start_ns = std::min(start_ns, from_ns);
  end_ns = std::max(end_ns, to_ns);
}

void ConvertedWorker::Describe(v1::WorkerRecord& record) const {
  v1::Worker& worker = *record.mutable_worker();
  worker.set_host(Short(host));
  worker.set_role(Short(role));
  worker.set_pid(pid);
  if (rank >= 0) worker.set_rank(rank);
  if (world_size > 0) worker.set_world_size(world_size);
  record.set_start_ns(start_ns);
  record.set_end_ns(end_ns);
  record.set_alignment(v1::WorkerRecord::ALIGNMENT_WALL_CLOCK);
}

Conversion::Conversion(std::string folder, std::function<bool()> pause)
    : builder_(std::move(folder)), pause_(std::move(pause)) {}

bool Conversion::Advance(size_t bytes) {
  unpaused_bytes_ += bytes + 2;
  if (unpaused_bytes_ >= kPauseBytes) {
    unpaused_bytes_ = 0;
    if (!pause_()) status_.Update(absl::CancelledError("was not read to its end"));
  }
  return status_.ok();
}

void Conversion::Exceed(size_t limit, std::string_view what) {
  status_.Update(absl::OutOfRangeError(
      absl::StrCat("has more than ", FormatCount(limit), " ", what, ", which is the limit")));
}

uint32_t Conversion::AddWorker(ConvertedWorker worker) {
  if (workers_.size() == kMaxWorkers) {
    Exceed(kMaxWorkers, "workers");
  } else {
    workers_.push_back(std::move(worker));
  }
  return workers_.size() - 1;
}

uint32_t Conversion::AddTrack(LooseTrack track) {
  if (tracks_.size() == kMaxTracks) {
    Exceed(kMaxTracks, "threads and streams");
  } else {
    if (track.id == 0) track.id = tracks_.size() + 1;
    if (track.name.size() > kMaxTextBytes) track.name = track.name.substr(0, kMaxTextBytes);
    tracks_.push_back(std::move(track));
  }
  return tracks_.size() - 1;
}

bool Conversion::Add(const LooseEvent& event) {
  if (!builder_.Add(event)) return false;
  workers_[tracks_[event.track].worker].Cover(
      event.start_ns, IsInstant(event.name.kind) ? event.start_ns : event.end_ns);
  categories_ |= CategoryOf(event.name.kind);
  ++events_;
  return true;
}

void Conversion::Note(std::string_view text) {
  notes_.size() < kMaxRemarks ? notes_.push_back(Short(text)) : Skip("further notes");
}

void Conversion::Lose(std::string_view text) {
  losses_.size() < kMaxRemarks ? losses_.push_back(Short(text)) : Drop("further errors");
}

void Conversion::Skip(std::string_view what, uint64_t count) {
  if (count > 0) skipped_[std::string(what)] += count;
}

void Conversion::Drop(std::string_view what, uint64_t count) {
  if (count > 0) dropped_[std::string(what)] += count;
}

absl::Status Conversion::Finish(absl::FunctionRef<void(uint32_t, std::string_view)> write) {
  absl::Status built = builder_.Finish(tracks_, write);
  const ChunkBuilder::Counts& counts = builder_.counts();
  Drop("events with impossible times", counts.bad_times);
  Drop("events that overlap too many others", counts.too_many_at_once);
  Skip("ends of very long names or arguments", counts.cut_text);
  for (const auto& [what, count] : skipped_) {
    notes_.push_back(absl::StrCat("skipped ", what, ": ", FormatCount(count)));
  }
  for (const auto& [what, count] : dropped_) {
    losses_.push_back(absl::StrCat("skipped ", what, ": ", FormatCount(count)));
  }
  return built;
}

std::string_view ElementType(std::string_view name) {
  if (name == "float") return "float32";
  if (name == "double") return "float64";
  return name == "half" ? "float16" : name;
}

}  // namespace profctl::trace
