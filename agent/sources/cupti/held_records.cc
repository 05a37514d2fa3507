#include "agent/sources/cupti/held_records.h"

#include <algorithm>
#include <limits>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "trace/model/gpu.h"

namespace profctl::agent::cupti {
namespace {

using trace::Kind;

// How long a record is held: more than two of the tracer's flush intervals.
constexpr int64_t kHoldNs = 250'000'000;
// Records inside an open range wait this long for it to end. A longer range gets a lane of its own.
constexpr int64_t kRangeHoldNs = 10'000'000'000;
constexpr int64_t kReleaseNs = 50'000'000;

// A thread's calls and its ranges have separate tracks, because a range may stay open for long, and
// calls should not wait for it.
uint64_t TrackIdOf(const Record& record) {
  if (trace::RunsOnGpu(record.kind)) return trace::GpuStream{record.device, record.place}.TrackId();
  return (uint64_t{1} << 61) | (uint64_t{record.kind == Kind::kNvtxRange} << 32) | record.place;
}

SourceTrack TrackOf(const Record& record) {
  if (trace::RunsOnGpu(record.kind)) {
    return {TrackIdOf(record), 0, trace::GpuStream{record.device, record.place}.TrackName()};
  }
  return {TrackIdOf(record), record.place, record.kind == Kind::kGpuCall ? "CUDA" : "NVTX", true};
}

void AppendArgs(const Record& record, std::string& out) {
  if (record.kind == Kind::kNvtxRange) return;
  AppendArg(out, trace::Arg{trace::kCorrelationArg, int64_t{record.correlation}});
  if (record.kind == Kind::kGpuCall) return;
  AppendArg(out, trace::Arg{trace::kDeviceArg, int64_t{record.device}});
  AppendArg(out, trace::Arg{trace::kStreamArg, int64_t{record.place}});
  if (record.kind == Kind::kGpuKernel) {
    AppendArg(out, trace::Arg{trace::kGridArg, std::string_view(absl::StrJoin(record.grid, ","))});
    AppendArg(out,
              trace::Arg{trace::kBlockArg, std::string_view(absl::StrJoin(record.block, ","))});
  } else {
    AppendArg(out, trace::Arg{trace::kBytesArg, static_cast<int64_t>(record.bytes)});
  }
  if (record.graph != 0) AppendArg(out, trace::Arg{trace::kGraphArg, int64_t{record.graph}});
}

}  // namespace

bool HeldRecords::Add(Record record, int64_t now_ns) {
  if (record.part != Record::Part::kWhole) return AddHalf(std::move(record), now_ns);
  if (record.is_suspect && record.kind == Kind::kGpuCall) graph_launches_.Add(record);
  Hold(std::move(record), now_ns);
  return true;
}

bool HeldRecords::AddHalf(Record half, int64_t now_ns) {
  if (auto other = halves_.extract(half.correlation)) {
    half_bytes_ -= other.mapped().Footprint();
    if (other.mapped().part != half.part) {
      if (half.part == Record::Part::kEnd) std::swap(half, other.mapped());
      half.end_ns = other.mapped().end_ns;
      Hold(std::move(half), now_ns);
      return true;
    }
    // The id has been reused. An unmatched start becomes a range that ends here, and an unmatched
    // end is dropped.
    if (half.part == Record::Part::kStart) {
      other.mapped().end_ns = half.start_ns;
      Hold(std::move(other.mapped()), now_ns);
    }
  }
  if (half_bytes_ > limit_bytes_ / 2) return false;
  half_bytes_ += half.Footprint();
  const uint32_t id = half.correlation;
  halves_.emplace(id, std::move(half));
  return true;
}

void HeldRecords::Hold(Record record, int64_t now_ns) {
  bytes_ += record.Footprint();
  std::vector<Held>& held = tracks_[TrackIdOf(record)];
  held.push_back({std::move(record), now_ns + kHoldNs});
}

void HeldRecords::Emit(std::vector<Held>& held, size_t count, SourceSink& sink) {
  if (count == 0) return;
  const SourceTrack track = TrackOf(held.front().record);
  std::string args;
  for (auto& [record, due_ns] : std::span(held).first(count)) {
    if (record.is_suspect && trace::RunsOnGpu(record.kind) && !graph_launches_.Agree(record)) {
      record.correlation = 0;  // No call has it.
    }
    args.clear();
    AppendArgs(record, args);
    sink.AddSpan(track, record.start_ns, record.end_ns, {record.kind, *record.name},
                 trace::Args(args));
    bytes_ -= record.Footprint();
  }
  held.erase(held.begin(), held.begin() + count);
}

void HeldRecords::EmitAll(SourceSink& sink) {
  for (auto& [id, held] : tracks_) Emit(held, held.size(), sink);
  tracks_.clear();
}

void HeldRecords::Release(int64_t now_ns, SourceSink& sink) {
  const bool crowded = bytes_ + half_bytes_ > limit_bytes_;
  if (now_ns < next_release_ns_ && !crowded) return;
  next_release_ns_ = now_ns + kReleaseNs;
  HashMap<uint64_t, int64_t> open_from_ns;
  for (const auto& [id, half] : halves_) {
    if (half.part != Record::Part::kStart || now_ns - half.start_ns > kRangeHoldNs) continue;
    int64_t& from_ns = open_from_ns.try_emplace(TrackIdOf(half), half.start_ns).first->second;
    from_ns = std::min(from_ns, half.start_ns);
  }
  for (auto& [id, held] : tracks_) {
    std::ranges::sort(held, {}, [](const Held& each) { return each.record.start_ns; });
    const auto open = open_from_ns.find(id);
    const int64_t until_ns =
        open != open_from_ns.end() ? open->second : std::numeric_limits<int64_t>::max();
    // Release up to the last gap before a record that must wait, so that nested spans stay
    // together.
    size_t count = 0;
    int64_t end_ns = 0;
    for (size_t i = 0; i < held.size(); ++i) {
      const Record& record = held[i].record;
      // When memory is short, only the newest records wait: they are the likeliest to get an
      // enclosing span.
      const bool waits = crowded ? i >= held.size() / 4 * 3 : held[i].due_ns > now_ns;
      if (waits || record.start_ns >= until_ns) break;
      end_ns = std::max(end_ns, record.end_ns);
      if (i + 1 == held.size() || trace::RunsOnGpu(record.kind) ||
          end_ns <= held[i + 1].record.start_ns) {
        count = i + 1;
      }
    }
    Emit(held, count, sink);
  }
  std::erase_if(tracks_, [](const auto& entry) { return entry.second.empty(); });
  if (bytes_ + half_bytes_ > limit_bytes_) EmitAll(sink);
}

void HeldRecords::ReleaseAll(int64_t now_ns, SourceSink& sink) {
  for (auto& [id, half] : std::exchange(halves_, {})) {
    // An unmatched end belongs to a range that began before the capture, so its name is unknown.
    if (half.part != Record::Part::kStart) continue;
    half.end_ns = now_ns;
    Hold(std::move(half), now_ns);
  }
  half_bytes_ = 0;
  EmitAll(sink);
}

}  // namespace profctl::agent::cupti
