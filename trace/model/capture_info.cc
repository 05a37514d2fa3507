#include "trace/model/capture_info.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "trace/model/event.h"

namespace profctl::trace {
namespace {

template <typename Operator>
Dropped Combine(const Dropped& a, const Dropped& b, Operator op) {
  return {op(a.buffers_full, b.buffers_full), op(a.too_deep, b.too_deep),
          op(a.slow_reader, b.slow_reader), op(a.gpu, b.gpu), op(a.out_of_order, b.out_of_order)};
}

void ListWorkerLosses(const WorkerInfo& worker, std::vector<std::string>& losses) {
  const auto add = [&](const auto&... words) {
    losses.push_back(absl::StrCat(worker.ShortLabel(), ": ", words...));
  };
  if (worker.status != WorkerStatus::kOk) add(worker.message);
  if (worker.dropped.buffers_full > 0) {
    add(worker.dropped.buffers_full,
        " events were dropped because the worker's buffers were full; raise PROFCTL_BUFFER_MB "
        "there, or record less with --no-kernel");
  }
  if (worker.dropped.slow_reader > 0) {
    add(worker.dropped.slow_reader,
        " events were dropped because they came faster than they were read; raise "
        "PROFCTL_BUFFER_MB there, or capture from a nearer or less busy machine");
  }
  if (worker.dropped.gpu > 0) {
    add(worker.dropped.gpu,
        " GPU events were dropped, or came without times; raise PROFCTL_BUFFER_MB there, and see "
        "the note on the source gpu");
  }
  if (worker.dropped.too_deep > 0) {
    add(worker.dropped.too_deep, " spans were dropped because they were nested more than ",
        kMaxDepth, " deep");
  }
  if (worker.dropped.out_of_order > 0) {
    add(worker.dropped.out_of_order,
        " spans ended out of order or on another thread, so their times and those of spans beside "
        "them are not reliable; in fibers and coroutines use PROFCTL_ASYNC_SPAN");
  }
  if (worker.malformed_chunks > 0) {
    add(worker.malformed_chunks, " chunks are malformed and were skipped");
  }
  if (worker.unknown_events > 0) {
    add(worker.unknown_events,
        " events are of unknown kinds and were skipped; upgrade profctl to read them");
  }
  for (const Unavailable& source : worker.unavailable) {
    add(source.name, " is unavailable: ", source.reason);
  }
}

// "2, 5-7", with at most a few runs. Empty if there is no such rank.
std::string NameAbsentRanks(const CaptureInfo& info, bool wanted) {
  constexpr size_t kMaxRuns = 8;
  std::vector<RankRange> runs;
  size_t more = 0;
  // Each range is extended as far as any that starts before it, so a rank need only be sought in
  // one.
  std::vector<RankRange> ranges = info.wanted_ranks;
  std::ranges::sort(ranges, {}, &RankRange::first);
  for (size_t i = 1; i < ranges.size(); ++i) {
    ranges[i].last = std::max(ranges[i].last, ranges[i - 1].last);
  }
  for (const int32_t rank : ListAbsentRanks(info.workers)) {
    const auto after = std::ranges::upper_bound(ranges, rank, {}, &RankRange::first);
    if ((after != ranges.begin() && std::prev(after)->Has(rank)) != wanted) continue;
    if (more == 0 && !runs.empty() && runs.back().last + 1 == rank) {
      runs.back().last = rank;
    } else if (runs.size() < kMaxRuns) {
      runs.push_back({rank, rank});
    } else {
      ++more;
    }
  }
  const std::string named = absl::StrJoin(runs, ", ", [](std::string* out, const RankRange& run) {
    absl::StrAppend(out, run.first);
    if (run.last > run.first)
      absl::StrAppend(out, run.last == run.first + 1 ? ", " : "-", run.last);
  });
  return more == 0 ? named : absl::StrCat(named, " and ", more, " more");
}

}  // namespace

Dropped Dropped::operator+(const Dropped& other) const {
  return Combine(*this, other, std::plus());
}

Dropped Dropped::operator-(const Dropped& other) const {
  return Combine(*this, other, std::minus());
}

std::string_view StatusName(WorkerStatus status) {
  switch (status) {
    case WorkerStatus::kOk:
      return "ok";
    case WorkerStatus::kUnreachable:
      return "unreachable";
    case WorkerStatus::kTimeout:
      return "timeout";
    case WorkerStatus::kBusy:
      return "busy";
    case WorkerStatus::kUnauthenticated:
      return "unauthenticated";
    case WorkerStatus::kLost:
      return "lost";
    case WorkerStatus::kIncompatible:
      break;
  }
  return "incompatible";
}

std::string WorkerInfo::ShortLabel() const {
  return rank >= 0 ? absl::StrCat("rank ", rank) : address;
}

std::string WorkerInfo::Label() const {
  if (host.empty()) return ShortLabel();
  return absl::StrCat(ShortLabel(), " (", host, ", pid ", pid, ")");
}

std::string_view WorkerInfo::GpuModel() const {
  for (const SourceInfo& source : sources) {
    if (!source.device.empty()) return source.device;
  }
  return "";
}

std::string WorkerInfo::Position() const {
  std::string position;
  if (step) {
    position = step->inside
                   ? absl::StrCat("in step ", step->number, " for ", FormatDuration(step->age_ns))
                   : absl::StrCat("after step ", step->number);
  }
  for (const Milestone& collective : collectives) {
    if (!collective.inside) continue;
    absl::StrAppend(&position, position.empty() ? "" : ", ", "in ", collective.name, " #",
                    collective.number, " for ", FormatDuration(collective.age_ns));
    break;
  }
  return position;
}

std::vector<int32_t> ListAbsentRanks(std::span<const WorkerInfo> workers) {
  constexpr int32_t kMaxWorldSize = 1 << 20;  // A worker may claim any size.
  constexpr size_t kLeastListed = 16;
  struct Job {
    int32_t world_size = 0;
    std::set<int32_t> present;
  };
  std::map<std::string_view, Job> jobs;
  for (const WorkerInfo& worker : workers) {
    if (worker.rank < 0 || worker.rank >= worker.world_size || worker.world_size > kMaxWorldSize)
      continue;
    Job& job = jobs[worker.job];
    job.world_size = std::max(job.world_size, worker.world_size);
    job.present.insert(worker.rank);
  }
  std::vector<int32_t> absent;
  for (const auto& [name, job] : jobs) {
    const size_t end = absent.size() + std::max(kMaxWorldSize / jobs.size(), kLeastListed);
    for (int32_t rank = 0; rank < job.world_size && absent.size() < end; ++rank) {
      if (!job.present.contains(rank)) absent.push_back(rank);
    }
  }
  return absent;
}

std::string DescribeMissingRanks(const CaptureInfo& info) {
  const std::string ranks = NameAbsentRanks(info, /*wanted=*/true);
  if (ranks.empty()) return "";
  return absl::StrCat("the job has ranks that did not answer at these addresses: ", ranks,
                      ". They are on other hosts, or have died; --ranks chooses a part of a job");
}

std::string DescribeOtherRanks(const CaptureInfo& info) {
  const std::string ranks = NameAbsentRanks(info, /*wanted=*/false);
  if (ranks.empty()) return "";
  if (info.imported) return "the job has ranks that are not among these files: " + ranks;
  if (!info.wanted_ranks.empty()) return "the job has ranks that --ranks left out: " + ranks;
  return absl::StrCat("the job has ranks that did not answer at these addresses: ", ranks,
                      ". They are on other hosts, or have died");
}

std::vector<std::string> ListLosses(const CaptureInfo& info) {
  std::vector<std::string> losses;
  if (!info.damage.empty()) losses.push_back(info.damage);
  for (const WorkerInfo& worker : info.workers) ListWorkerLosses(worker, losses);
  if (std::string missing = DescribeMissingRanks(info); !missing.empty()) {
    losses.push_back(std::move(missing));
  }
  if (info.damage.empty() && info.steps_kept < info.steps_asked) {
    losses.push_back(absl::StrCat(
        "only ", info.steps_kept, " of the ", info.steps_asked,
        " steps asked for were whole on every worker; check that the "
        "workers mark steps and number them alike, or allow more time with --duration"));
  }
  return losses;
}

}  // namespace profctl::trace
