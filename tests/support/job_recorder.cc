#include "tests/support/job_recorder.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "profctl/v1/capture_file.pb.h"
#include "tests/support/rng.h"

namespace profctl::testing {
namespace {

constexpr int64_t kWallNs = 1'790'000'000'000'000'000;
constexpr int64_t kChunkNs = 100'000'000;
constexpr int64_t kRoundsPerPing = 10;
constexpr size_t kFullChunkBytes = trace::kMaxChunkBytes * 3 / 4;
constexpr trace::Track kTracks[kTrackCount] = {
    {1, 41, "main", /*scheduled=*/true}, {2, 0, "steps"}, {3, 0, "collectives"}};
constexpr std::array<std::string_view, 8> kFillerNames = {"add",  "mul", "copy", "view",
                                                          "relu", "sum", "cast", "fill"};

}  // namespace

JobRecorder::JobRecorder(const JobSpec& spec, const JobPlan& plan, trace::CaptureWriter writer)
    : spec_(spec), writer_(std::move(writer)), workers_(spec.ranks) {
  v1::FileHeader header;
  header.set_wall_ns(kWallNs);
  header.mutable_opts()->set_use_step_profiler(true);
  header.mutable_opts()->set_use_kernel_profiler(true);
  header.mutable_opts()->set_use_sample_profiler(spec.samples);
  header.mutable_config()->set_profile_memory(spec.allocations);
  writer_.WriteHeader(header);

  for (int rank = 0; rank < spec.ranks; ++rank) {
    v1::WorkerRecord record;
    const std::string host = absl::StrCat("host", rank / 8);
    record.set_address(absl::StrCat(host, ":", 7470 + rank % 8));
    if (rank == spec.unreachable_rank) {
      record.set_status(v1::WorkerRecord::STATUS_UNREACHABLE);
      record.set_message("the connection was refused");
      writer_.WriteWorker(rank, record);
      continue;
    }
    v1::Worker& worker = *record.mutable_worker();
    worker.set_host(host);
    worker.set_pid(41 + rank % 8);
    worker.set_job("simulated");
    worker.set_rank(rank);
    worker.set_world_size(spec.ranks);
    worker.set_role(plan.ranks[rank].role);
    for (const Channel& channel : plan.channels) {
      if (channel.pair || std::ssize(channel.ranks) == spec.ranks ||
          !std::ranges::binary_search(channel.ranks, rank)) {
        continue;
      }
      v1::Group& group = *worker.add_groups();
      group.set_name(channel.group);
      for (const int member : channel.ranks) group.add_ranks(member);
    }
    writer_.WriteWorker(rank, record);
    workers_[rank].offset_ns =
        static_cast<int64_t>(Rng(spec.seed).For("offset").For(rank).Uniform(1e9, 1e14));
    WritePing(rank, 0);
  }
}

void JobRecorder::Add(int rank, TrackIndex track, Mark mark) {
  if (rank != spec_.unreachable_rank)
    workers_[rank].tracks[track].pending.push_back(std::move(mark));
}

// The two directions of a worker's path differ, mostly in the same way each time.
void JobRecorder::WritePing(int rank, int64_t ns) {
  const Rng rng = Rng(spec_.seed).For("ping").For(rank);
  double bound = spec_.noise ? rng.LogUniform(10e3, 80e3) : 0;
  if (spec_.clock_error_ns > 0) bound = static_cast<double>(spec_.clock_error_ns);
  const double skew = rng.For("path").Uniform(-0.7, 0.7) + rng.For(ns).Uniform(-0.05, 0.05);
  const trace::Ping ping{ns - static_cast<int64_t>(bound * (1 + skew)),
                         ns + static_cast<int64_t>(bound * (1 - skew)),
                         ns + workers_[rank].offset_ns};
  writer_.WritePings(rank, {&ping, 1});
}

void JobRecorder::Advance(int64_t ns) {
  while ((rounds_ + 1) * kChunkNs < ns) {
    ++rounds_;
    for (int rank = 0; rank < spec_.ranks; ++rank) {
      if (rank == spec_.unreachable_rank) continue;
      const int64_t early_ns = Rng(spec_.seed).For("drain").For(rank).Below(kChunkNs / 2);
      WriteChunks(rank, rounds_ * kChunkNs - early_ns);
      if (rounds_ % kRoundsPerPing == 0) WritePing(rank, rounds_ * kChunkNs);
    }
  }
}

void JobRecorder::WriteChunks(int rank, int64_t until_ns) {
  Worker& worker = workers_[rank];
  do {
    const int64_t reached_ns = Encode(worker, kThread, until_ns);
    Encode(worker, kStepLane, reached_ns);
    Encode(worker, kCollectiveLane, reached_ns);
    worker.sealed_ns = reached_ns;
    trace::Chunk chunk = encoder_.Seal(reached_ns + worker.offset_ns, kWallNs + reached_ns);

    // One encoder serves all workers, so the chunk needs its own worker's number.
    chunk.header.sequence = worker.sequence++;
    writer_.WriteChunk(rank, trace::WithChunkHeader(chunk.bytes, chunk.header));
  } while (worker.sealed_ns < until_ns);
}

int64_t JobRecorder::Encode(Worker& worker, TrackIndex index, int64_t until_ns) {
  auto& [pending, open] = worker.tracks[index];
  if (open.empty() && (pending.empty() || pending.front().ns > until_ns)) return until_ns;
  const int64_t offset_ns = worker.offset_ns;
  encoder_.StartSegment(kTracks[index], open.size(),
                        (open.empty() ? pending.front() : open.front()).ns + offset_ns);
  for (const Mark& mark : open) {
    encoder_.Begin(encoder_.Intern(mark.name), mark.ns + offset_ns);
    encoder_.AddArgs(trace::Args(mark.args));
  }
  while (!pending.empty() && pending.front().ns <= until_ns) {
    Mark& mark = pending.front();
    if (index == kThread && encoder_.size() >= kFullChunkBytes) {
      return std::min(mark.ns, until_ns - 1);
    }
    const int64_t ns = mark.ns + offset_ns;
    switch (mark.type) {
      case Mark::Type::kBegin:
        encoder_.Begin(encoder_.Intern(mark.name), ns);
        encoder_.AddArgs(trace::Args(mark.args));
        open.push_back(std::move(mark));
        ++spans_;
        break;
      case Mark::Type::kEnd:
        encoder_.End(ns);
        open.pop_back();
        break;
      case Mark::Type::kInstant:
        encoder_.Instant(encoder_.Intern(mark.name), ns);
        encoder_.AddArgs(trace::Args(mark.args));
        break;
      case Mark::Type::kAnnotation:
        encoder_.Annotation(encoder_.Intern(mark.name), ns);
        encoder_.AddArgs(trace::Args(mark.args));
        break;
      case Mark::Type::kFill:
        EncodeFillers(mark, offset_ns, until_ns);
        if (mark.fillers > 0) continue;
        break;
    }
    pending.pop_front();
  }
  return until_ns;
}

// A filler's mark stands at its end, so that it goes into the chunk in which it ended.
void JobRecorder::EncodeFillers(Mark& mark, int64_t offset_ns, int64_t until_ns) {
  std::array<uint32_t, kFillerNames.size()> names{};
  for (size_t i = 0; i < names.size(); ++i) {
    names[i] = encoder_.Intern({trace::Kind::kSpan, kFillerNames[i]});
  }
  for (; mark.fillers > 0 && mark.ns <= until_ns && encoder_.size() < kFullChunkBytes;
       --mark.fillers, mark.ns += kFillerNs) {
    const int64_t end_ns = mark.ns + offset_ns;
    encoder_.Begin(names[mark.fillers % names.size()], end_ns - 100 - Rng(end_ns).Below(128));
    encoder_.End(end_ns);
    ++spans_;
  }
}

absl::Status JobRecorder::Finish(int64_t from_ns, int64_t to_ns) {
  Advance(to_ns);
  for (int rank = 0; rank < spec_.ranks; ++rank) {
    if (rank == spec_.unreachable_rank) continue;
    WriteChunks(rank, to_ns);
    WritePing(rank, to_ns + kChunkNs);
    const Worker& worker = workers_[rank];
    v1::WorkerRecord record;
    record.set_status(v1::WorkerRecord::STATUS_OK);
    record.set_start_ns(from_ns + worker.offset_ns);
    record.set_end_ns(to_ns + worker.offset_ns);
    record.mutable_dropped()->set_buffers_full(worker.dropped);
    writer_.WriteWorker(rank, record);
  }
  return writer_.Finish({});
}

}  // namespace profctl::testing
