#include "convert/import/alignment.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "convert/import/common/collective_bounds.h"
#include "profctl/v1/capture_file.pb.h"
#include "trace/file/capture_reader.h"

namespace profctl::trace {
namespace {

constexpr size_t kPingsPerRecord = 4096;
constexpr int64_t kLargeOffsetNs = 1'000'000'000;

// Workers whose clocks are shifted together.
struct ClockGroup {
  std::vector<size_t> members;  // Indices into `kept`.
  // True if its pings were measured, or it has several members. Otherwise the pings are exact, and
  // amount to one shift.
  bool rigid = false;
};

int64_t ValidOrZero(int64_t ns) { return IsValidTime(ns) ? ns : 0; }

// Moves pings on the coordinator's side, and widens them.
void Shift(std::vector<Ping>& pings, int64_t by_ns, int64_t error_ns = 0) {
  for (Ping& ping : pings) {
    ping.sent_ns = ValidOrZero(ping.sent_ns + by_ns - error_ns);
    ping.received_ns = ValidOrZero(ping.received_ns + by_ns + error_ns);
  }
}

class Aligner {
 public:
  Aligner(ImportSink& sink, const std::vector<uint32_t>& kept) : sink_(sink), kept_(kept) {}

  absl::StatusOr<Alignment> Run(const std::optional<std::string>& step_span, Numbering& numbering) {
    PlaceByWallClocks();
    ASSIGN_OR_RETURN(CaptureReader reader, OpenScratch());
    const CaptureInfo info = reader.info();
    const std::optional<size_t> repeated = FindRepeatedRank();
    ASSIGN_OR_RETURN(const auto timings, numbering.Settle(step_span, kept_.size() > 1 && !repeated,
                                                          sink_, kept_, std::move(reader)));
    if (clock_groups_.size() == 1) return std::move(result_);
    std::ranges::stable_sort(clock_groups_, std::greater(), [](const ClockGroup& clock_group) {
      return std::pair(clock_group.members.size(), clock_group.rigid);
    });
    if (repeated) {
      result_.placements[*repeated].note =
          "several processes have this rank, so the files are of several runs and collectives "
          "were not used to align them; import one run's files to get that";
    }
    Apply(TieClocks(GroupByClock(info, timings)));
    return std::move(result_);
  }

 private:
  const ImportedWorker& WorkerAt(size_t i) const { return sink_.workers()[kept_[i]]; }
  const v1::FileHeader& HeaderAt(size_t i) const { return *sink_.files()[WorkerAt(i).file].header; }

  void PlaceByWallClocks() {
    result_.zero_wall_ns = ValidOrZero(HeaderAt(0).wall_ns());
    std::map<size_t, size_t> clock_group_of_file;
    for (size_t i = 0; i < kept_.size(); ++i) {
      const ImportedWorker& worker = WorkerAt(i);
      const bool alone = worker.record->alignment() == v1::WorkerRecord::ALIGNMENT_WALL_CLOCK;
      std::vector<Ping> pings = worker.pings;
      const bool measured = !alone && !pings.empty();
      if (!measured) {
        const int64_t offset_ns = ValidOrZero(ClockModel(pings).OffsetAt(worker.EndNs()));
        pings = {{worker.StartNs(), worker.StartNs(), worker.StartNs()},
                 {worker.EndNs(), worker.EndNs(), worker.EndNs()}};
        Shift(pings, -offset_ns);
      }
      Shift(pings, ValidOrZero(ValidOrZero(HeaderAt(i).wall_ns()) - result_.zero_wall_ns -
                               ValidOrZero(HeaderAt(i).time_ns())));
      result_.placements.push_back({std::move(pings)});
      const size_t index =
          alone ? clock_groups_.size()
                : clock_group_of_file.try_emplace(worker.file, clock_groups_.size()).first->second;
      if (index == clock_groups_.size()) clock_groups_.emplace_back();
      ClockGroup& clock_group = clock_groups_[index];
      clock_group.members.push_back(i);
      clock_group.rigid = measured || clock_group.members.size() > 1;
    }
  }

  // Runs of one job number their collectives alike.
  std::optional<size_t> FindRepeatedRank() const {
    std::set<std::pair<std::string, int32_t>> ranks;
    for (size_t i = 0; i < kept_.size(); ++i) {
      const v1::Worker& worker = WorkerAt(i).record->worker();
      if (worker.has_rank() && !ranks.emplace(worker.job(), worker.rank()).second) return i;
    }
    return std::nullopt;
  }

  absl::StatusOr<CaptureReader> OpenScratch() {
    for (size_t i = 0; i < kept_.size(); ++i) {
      WriteAllPings(kept_[i], result_.placements[i].pings, sink_.scratch());
    }
    if (!sink_.scratch().status().ok()) return sink_.scratch().status();
    ASSIGN_OR_RETURN(CaptureReader reader, CaptureReader::Open(sink_.scratch().working_path()));
    const CaptureInfo& info = reader.info();
    if (info.workers.size() != sink_.workers().size()) {
      return absl::DataLossError(absl::StrCat("cannot read back what was imported: ", info.damage));
    }
    return reader;
  }

  std::vector<std::vector<CollectiveTime>> GroupByClock(
      const CaptureInfo& info, const std::vector<std::vector<CollectiveTime>>& of_workers) const {
    // The scratch header says that zero on the common clock is the epoch.
    const int64_t origin_ns = info.start_wall_ns;
    std::vector<std::vector<CollectiveTime>> timings(clock_groups_.size());
    for (size_t p = 0; p < clock_groups_.size(); ++p) {
      for (const size_t i : clock_groups_[p].members) {
        const int64_t error_ns = clock_groups_[p].rigid ? info.workers[kept_[i]].clock.error_ns : 0;
        for (CollectiveTime own : of_workers[kept_[i]]) {
          own.entered_ns += origin_ns - error_ns;
          own.exited_ns += origin_ns + error_ns;
          if (IsValidTime(own.entered_ns) && IsValidTime(own.exited_ns)) timings[p].push_back(own);
        }
      }
    }
    return timings;
  }

  // Only the largest set of tied workers has a known error. Any other is in order within itself.
  void Apply(const std::vector<ClockTie>& ties) {
    std::vector<size_t> sizes(ties.size());
    for (size_t p = 0; p < ties.size(); ++p)
      sizes[ties[p].reference] += clock_groups_[p].members.size();
    const size_t main = std::ranges::max_element(sizes) - sizes.begin();
    for (size_t p = 0; p < ties.size(); ++p) {
      const ClockTie& tie = ties[p];
      const ClockModel model(tie.pings);
      for (const size_t i : clock_groups_[p].members) {
        Placement& placement = result_.placements[i];
        const bool bounded = tie.reference == main && sizes[main] > 1;
        if (p != main || !clock_groups_[p].rigid) {
          placement.by = bounded ? AlignedBy::kCollectives : AlignedBy::kWallClock;
        }
        if (tie.contradicted) {
          placement.note =
              "no clock offset fits most of the collectives that it shares with others";
        }
        if (model.measured()) Move(tie.pings, model, clock_groups_[p].rigid, placement);
      }
    }
  }

  static void Move(const std::vector<Ping>& bounds, const ClockModel& model, bool rigid,
                   Placement& placement) {
    const int64_t offset_ns = ValidOrZero(model.OffsetAt(bounds[bounds.size() / 2].worker_ns));
    if (std::abs(offset_ns) >= kLargeOffsetNs) {
      placement.note = absl::StrCat(
          "by its collectives, its wall clock was ", FormatDuration(std::abs(offset_ns)),
          offset_ns > 0 ? " ahead" : " behind", ", unless it is of another run of the job");
    }
    std::vector<Ping>& pings = placement.pings;
    if (!rigid) {
      const int64_t to_own_ns = pings.back().worker_ns - pings.back().sent_ns;
      pings = bounds;
      for (Ping& ping : pings) ping.worker_ns = ValidOrZero(ping.worker_ns + to_own_ns);
      return;
    }
    // One shift for all members, with an error that covers whatever the bounds say instead.
    const auto [first, last] = std::ranges::minmax(pings, {}, &Ping::sent_ns);
    int64_t change_ns = 0;
    const auto cover = [&](int64_t ns) {
      change_ns = std::max(change_ns, std::abs(model.OffsetAt(ns) - offset_ns));
    };
    cover(first.sent_ns);
    for (const Ping& bound : bounds) cover(bound.worker_ns);
    Shift(pings, -offset_ns,
          std::min(kMaxTimeNs, std::min(change_ns, kMaxTimeNs) +
                                   model.ErrorWithin(first.sent_ns, last.sent_ns)));
  }

  ImportSink& sink_;
  const std::vector<uint32_t>& kept_;
  std::vector<ClockGroup> clock_groups_;
  Alignment result_;
};

}  // namespace

absl::StatusOr<Alignment> Align(ImportSink& sink, const std::vector<uint32_t>& kept,
                                const std::optional<std::string>& step_span, Numbering& numbering) {
  return Aligner(sink, kept).Run(step_span, numbering);
}

void WriteAllPings(uint32_t worker, const std::vector<Ping>& pings, CaptureWriter& writer) {
  for (size_t i = 0; i < pings.size(); i += kPingsPerRecord) {
    writer.WritePings(worker,
                      std::span(pings).subspan(i, std::min(kPingsPerRecord, pings.size() - i)));
  }
}

}  // namespace profctl::trace
