#include "analysis/model/unmarked_collectives.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "analysis/thresholds.h"
#include "base/status_macros.h"

namespace profctl::analysis {
namespace {

constexpr uint32_t kMaxRepeats = 16;  // Of one name in one step.
constexpr uint16_t kMaxDepth = 4;
constexpr size_t kMaxColumns = 200;
constexpr uint64_t kMaxEvents = 4'000'000;
constexpr size_t kMaxPlaces = 200'000;
constexpr size_t kMaxWaits = 600'000;

// A span's name, or the gap before it. With the step's name, it is the gap before a step's end,
// or else before its start.
struct Candidate {
  uint16_t name;
  bool is_gap;

  uint32_t key() const { return (2 * uint32_t{name}) + (is_gap ? 1 : 0); }
};

struct Stretch {
  Candidate candidate;
  Cell cell;
  uint32_t repeat;
  int64_t start_ns;
  int64_t end_ns;
};

// Visits the candidates, or just those in `only` if it has any, in the grid's first `columns`.
absl::Status Visit(trace::CaptureReader& reader, const StepGrid& grid, Records& records,
                   size_t columns, const absl::flat_hash_set<uint32_t>& only,
                   absl::FunctionRef<void(const Stretch&)> visit) {
  struct Row {
    size_t index = 0;
    size_t column = 0;
    int64_t outer_end_ns = 0;  // Of the last outermost span, or the step's last edge.
    bool in_step = false;
    absl::flat_hash_map<uint32_t, uint32_t> repeats;
  };
  absl::flat_hash_map<size_t, Row> rows;
  for (size_t i = 0; i < grid.rows(); ++i) rows[grid.workers[i]].index = i;
  const uint16_t step_name = records.Intern(trace::kStepName);
  const auto emit = [&](Row& row, Candidate candidate, int64_t start_ns, int64_t end_ns) {
    if (!only.empty() && !only.contains(candidate.key())) return;
    const uint32_t repeat = row.repeats[candidate.key()]++;
    if (repeat < kMaxRepeats) visit({candidate, {row.index, row.column}, repeat, start_ns, end_ns});
  };
  const auto enter_step = [&](Row& row) {
    const int64_t start_ns = grid.steps[row.index][row.column].start_ns;
    if (std::exchange(row.in_step, true)) return;
    if (row.column > 0) {
      emit(row, {step_name, false}, std::min(row.outer_end_ns, start_ns), start_ns);
    }
    row.outer_end_ns = start_ns;
  };
  const auto finish_step = [&](Row& row) {
    enter_step(row);
    const int64_t end_ns = grid.steps[row.index][row.column].end_ns;
    emit(row, {step_name, true}, std::min(row.outer_end_ns, end_ns), end_ns);
    row.outer_end_ns = end_ns;
    row.in_step = false;
    ++row.column;
    row.repeats.clear();
  };

  trace::Selection selection{.workers = grid.workers};
  selection.wants_chunk = [&](size_t worker, int64_t from_ns, int64_t /*to_ns*/) {
    return from_ns <= grid.steps[rows[worker].index][columns - 1].end_ns;
  };
  std::vector<uint16_t> names;
  absl::Status read = reader.Read(selection, [&](const trace::EventBatch& batch) {
    Row& row = rows[batch.worker];
    const WorkerRecords& worker = records.workers[batch.worker];
    const std::vector<Step>& steps = grid.steps[row.index];
    names.clear();
    for (const trace::Name& name : batch.names) {
      const bool is_span = !trace::IsInstant(name.kind) && name.kind != trace::Kind::kStep &&
                           trace::CategoryOf(name.kind) != trace::kGpuCategory;
      names.push_back(is_span ? records.Intern(name.text) : step_name);
    }
    for (const trace::Event& event : batch.events) {
      if (event.depth > kMaxDepth || names[event.name] == step_name) continue;
      const bool is_outer = event.parent == trace::kNoName || names[event.parent] == step_name;
      if (!only.empty() && !is_outer && !only.contains(Candidate{names[event.name], false}.key())) {
        continue;
      }
      const trace::Track& track = batch.tracks[event.track];
      if (!worker.TakesSteps(track.tid)) continue;
      while (row.column < columns && event.end_ns > steps[row.column].end_ns) finish_step(row);
      if (row.column == columns) break;
      const int64_t step_ns = steps[row.column].start_ns;
      if (event.start_ns >= step_ns) enter_step(row);
      const bool is_before = event.end_ns <= step_ns && row.column > 0 &&
                             event.start_ns >= steps[row.column - 1].end_ns;
      if (event.start_ns < step_ns && !is_before) continue;
      if (is_outer) {
        emit(row, {names[event.name], true}, std::min(row.outer_end_ns, event.start_ns),
             event.start_ns);
      }
      emit(row, {names[event.name], false}, event.start_ns, event.end_ns);
      if (!is_outer) continue;
      row.outer_end_ns = event.end_ns;
    }
    return absl::OkStatus();
  });
  for (const size_t worker : grid.workers) {
    for (Row& row = rows[worker]; row.column < columns;) finish_step(row);
  }
  return read;
}

// Of one moment over all workers.
struct Spread {
  void Add(double ns) {
    sum += ns;
    squares += ns * ns;
  }
  double Of(double count) const {
    return std::sqrt(std::max((squares - (sum * sum / count)) / count, 0.0));
  }

  double sum = 0;
  double squares = 0;
};

absl::StatusOr<absl::flat_hash_set<uint32_t>> FindWaits(trace::CaptureReader& reader,
                                                        const StepGrid& grid, Records& records) {
  uint64_t events_per_column = 1;
  for (const size_t worker : grid.workers) {
    events_per_column += records.workers[worker].events / records.workers[worker].steps_seen;
  }
  const size_t columns =
      std::min(std::clamp<size_t>(kMaxEvents / events_per_column, kEnoughSteps, kMaxColumns),
               grid.columns());

  struct Place {
    size_t workers = 0;
    Spread start;
    Spread end;
  };
  absl::flat_hash_map<std::tuple<uint32_t, size_t, uint32_t>, Place> places;
  RETURN_IF_ERROR(Visit(reader, grid, records, columns, {}, [&](const Stretch& stretch) {
    const std::tuple key(stretch.candidate.key(), stretch.cell.column, stretch.repeat);
    if (places.size() >= kMaxPlaces && !places.contains(key)) return;
    Place& place = places[key];
    const int64_t origin_ns = grid.steps[0][stretch.cell.column].end_ns;
    ++place.workers;
    place.start.Add(static_cast<double>(stretch.start_ns - origin_ns));
    place.end.Add(static_cast<double>(stretch.end_ns - origin_ns));
  }));

  struct Score {
    size_t columns = 0;
    double start_ns = 0;
    double end_ns = 0;
  };
  std::map<uint32_t, Score> scores;
  for (const auto& [key, place] : places) {
    if (place.workers != grid.rows()) continue;
    Score& score = scores[std::get<0>(key)];
    score.columns += std::get<2>(key) == 0 ? 1 : 0;
    score.start_ns += place.start.Of(static_cast<double>(place.workers));
    score.end_ns += place.end.Of(static_cast<double>(place.workers));
  }
  std::map<uint32_t, double> evened_ns;
  double most_ns = 0;
  for (const auto& [key, score] : scores) {
    const double ns = score.start_ns - score.end_ns;
    if (2 * score.columns > columns && ns > kUnmarkedWaitEvening * score.end_ns) {
      most_ns = std::max(most_ns, evened_ns[key] = ns);
    }
  }
  absl::flat_hash_set<uint32_t> waits;
  for (const auto& [key, ns] : evened_ns) {
    if (ns >= kLesserUnmarkedWait * most_ns) waits.insert(key);
  }
  return waits;
}

}  // namespace

absl::Status InferCollectives(trace::CaptureReader& reader, const StepGrid& grid,
                              Records& records) {
  const absl::StatusOr<absl::flat_hash_set<uint32_t>> waits = FindWaits(reader, grid, records);
  if (!waits.ok() || waits->empty()) return waits.status();
  absl::flat_hash_map<uint32_t, uint32_t> channels;
  for (const uint32_t key : *waits) {
    channels[key] = records.channels.size();
    records.channels.push_back({.is_inferred = true});
  }
  const size_t most_in_step = std::max<size_t>(kMaxWaits / (grid.rows() * grid.columns()), 1);
  std::vector<std::pair<size_t, size_t>> counts(grid.rows());  // A column, and the waits in it.
  return Visit(reader, grid, records, grid.columns(), *waits, [&](const Stretch& stretch) {
    std::vector<Collective>& found = records.workers[grid.workers[stretch.cell.row]].collectives;
    auto& [column, count] = counts[stretch.cell.row];
    if (std::exchange(column, stretch.cell.column) != stretch.cell.column) count = 0;
    // A span around a wait ends after it, and is none itself.
    if ((!found.empty() && stretch.start_ns < found.back().end_ns) || ++count > most_in_step) {
      return;
    }
    found.push_back(
        {.call_ns = stretch.start_ns,
         .start_ns = stretch.start_ns,
         .end_ns = stretch.end_ns,
         .sequence = static_cast<int64_t>((stretch.cell.column * kMaxRepeats) + stretch.repeat),
         .channel = channels[stretch.candidate.key()],
         .name = stretch.candidate.name});
  });
}

}  // namespace profctl::analysis
