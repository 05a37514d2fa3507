#include <algorithm>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "analysis/summary/path_lanes.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "client/cli/commands.h"
#include "client/cli/output_path.h"
#include "client/cli/result_flags.h"
#include "client/cli/values.h"
#include "convert/export/export.h"
#include "trace/file/capture_reader.h"

namespace profctl::cli {
namespace {

struct ExportFlags {
  std::string path;
  std::string format;
  std::string output;
  bool force = false;
  std::optional<std::string> ranks;
  std::optional<std::string> from;
  std::optional<std::string> to;
  ResultFlags result;
};

absl::Status SelectRanks(const std::string& text, const trace::CaptureInfo& info,
                         trace::Selection& selection) {
  ASSIGN_OR_RETURN(const auto ranges, ParseRanks(text));
  for (const auto& [first, last] : ranges) {
    const size_t before = selection.workers.size();
    for (size_t i = 0; i < info.workers.size(); ++i) {
      const int32_t rank = info.workers[i].rank;
      if (rank >= first && rank <= last) selection.workers.push_back(i);
    }
    if (selection.workers.size() == before) {
      return absl::InvalidArgumentError(absl::StrCat("--ranks: the capture has no rank ", first,
                                                     last > first ? absl::StrCat(" to ", last) : "",
                                                     "; `profctl summary` lists them"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<trace::Selection> ReadSelection(const ExportFlags& flags,
                                               const trace::CaptureInfo& info) {
  trace::Selection selection;
  if (flags.ranks) {
    RETURN_IF_ERROR(SelectRanks(*flags.ranks, info, selection));
  }
  ASSIGN_OR_RETURN(const int64_t from_ns,
                   ParseDurationNs("--from", flags.from.value_or("0"), /*allow_zero=*/true));
  ASSIGN_OR_RETURN(const int64_t to_ns,
                   flags.to ? ParseDurationNs("--to", *flags.to) : selection.to_ns);
  if (from_ns >= to_ns) return absl::InvalidArgumentError("--from must be before --to");
  if (from_ns > info.duration_ns) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--from is past the end of the capture, which lasts ", FormatDuration(info.duration_ns)));
  }
  selection.from_ns = from_ns;
  selection.to_ns = to_ns;
  return selection;
}

bool HasEvent(trace::CaptureReader& reader, absl::FunctionRef<bool(trace::Kind)> wanted) {
  const auto stop_at_first = [wanted](const trace::EventBatch& batch) {
    const bool found = std::ranges::any_of(batch.events, [&](const trace::Event& event) {
      return wanted(batch.names[event.name].kind);
    });
    return found ? absl::CancelledError() : absl::OkStatus();
  };
  return !reader.Read({}, stop_at_first).ok();
}

ExitCode RunExport(const ExportFlags& flags) {
  const std::string& path = flags.path;
  if (const absl::Status usable =
          CheckOutputPath(flags.output, flags.format, flags.force, {&path, 1});
      !usable.ok()) {
    return Fail(usable, ExitCode::kUsage);
  }
  absl::StatusOr<trace::CaptureReader> reader = trace::CaptureReader::Open(path);
  if (!reader.ok()) return Fail(reader.status(), ExitCode::kFailed);
  if (reader->info().only_summaries) {
    return Fail(absl::FailedPreconditionError(
                    path + " has only step summaries, and no events to export; take a capture"),
                ExitCode::kFailed);
  }
  absl::StatusOr<trace::Selection> selection = ReadSelection(flags, reader->info());
  if (!selection.ok()) return Fail(selection.status(), ExitCode::kUsage);
  if (flags.format == "perfetto") {
    const auto path = analysis::FindCriticalPath(*reader);
    if (!path.ok()) return Fail(path.status(), ExitCode::kFailed);
    analysis::AddPathLanes(*path, *selection);
  }
  const absl::Status exported = trace::Export(*reader, *selection, flags.format, flags.output);
  if (!exported.ok()) return Fail(exported, ExitCode::kFailed);
  std::vector<std::string> losses = trace::ListLosses(reader->info());
  if (!HasEvent(*reader, [](trace::Kind kind) {
        return kind != trace::Kind::kOffCpu && kind != trace::Kind::kWallSample;
      })) {
    losses.emplace_back("nothing was recorded in this capture");
  }
  if (flags.format == "pprof" &&
      !HasEvent(*reader, [](trace::Kind kind) { return kind == trace::Kind::kSample; })) {
    Warn(
        "the capture has no samples, so the profile holds only the wall time of its spans; for "
        "CPU time by function, capture with --sample");
  }
  return ReportLosses(losses, flags.result.allow_partial);
}

}  // namespace

Runner DefineExport(FlagSet& set) {
  auto& flags = set.New<ExportFlags>();
  set.Text("FILE", flags.path, "", "A capture file").Required();
  set.Text("--format", flags.format, "", "What to convert to")
      .Required()
      .OneOf(trace::ExportFormats());
  set.Text("-o,--output", flags.output, "FILE",
           "Where to write: gzipped if it ends in .gz, standard output if it is -")
      .Required();
  AddForceFlag(set, flags.force);
  set.Text("--ranks", flags.ranks, "LIST", "Only these ranks, as 0,2-3");
  set.Text("--from", flags.from, "TIME", "Only from this long after the start");
  set.Text("--to", flags.to, "TIME", "Only until this long after the start");
  AddPartialFlag(set, flags.result);
  return [&flags] { return RunExport(flags); };
}

}  // namespace profctl::cli
