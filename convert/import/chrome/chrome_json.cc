#include <algorithm>
#include <filesystem>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "convert/import/chrome/events.h"
#include "convert/import/chrome/formats.h"
#include "convert/import/chrome/json_framer.h"
#include "convert/import/common/formats.h"
#include "profctl/v1/capture_file.pb.h"

namespace profctl::trace {
namespace {

v1::FileHeader MakeHeader(const chrome::Preamble& preamble, uint32_t categories) {
  v1::FileHeader header;
  header.set_wall_ns(preamble.base_ns);
  v1::TraceOpts& opts = *header.mutable_opts();
  opts.set_use_step_profiler(true);
  opts.set_use_kernel_profiler(true);
  opts.set_use_extended_profiler((categories & kExtendedCategory) != 0);
  opts.set_use_gpu_profiler((categories & kGpuCategory) != 0);
  opts.set_use_sample_profiler((categories & kSampleCategory) != 0);
  header.mutable_config()->set_profile_memory((categories & kMemoryCategory) != 0);
  header.mutable_config()->set_report_input_shapes((categories & kShapesCategory) != 0);
  return header;
}

v1::WorkerRecord MakeRecord(const chrome::Preamble& preamble, const chrome::TraceWorker& found) {
  v1::WorkerRecord record;
  record.set_address(ToValidUtf8(found.name));
  record.set_status(v1::WorkerRecord::STATUS_OK);
  record.set_start_ns(found.start_ns);
  record.set_end_ns(found.end_ns);
  v1::Worker& worker = *record.mutable_worker();
  worker.set_host(ToValidUtf8(found.host));
  worker.set_pid(found.pid);
  if (found.rank) worker.set_rank(*found.rank);
  if (preamble.world_size) worker.set_world_size(*preamble.world_size);
  return record;
}

void AddGroups(const chrome::Preamble& preamble, v1::Worker& worker) {
  for (const auto& [name, ranks] : preamble.groups) {
    v1::Group& group = *worker.add_groups();
    group.set_name(ToValidUtf8(name));
    group.mutable_ranks()->Add(ranks.begin(), ranks.end());
  }
}

// Pids repeat across hosts. Where Kineto does not name the host, the file's name may, as in
// "host_41.1700000000.pt.trace.json", whose last number differs from cycle to cycle.
std::string NameProcess(const chrome::TraceWorker& worker, const std::string& path) {
  constexpr char kDigits[] = "0123456789";
  std::string stem = std::filesystem::path(path).filename().string();
  stem.resize(stem.find_last_of(kDigits) + 1);
  stem.resize(stem.find_last_not_of(kDigits) + 1);
  return absl::StrCat(worker.host.empty() ? stem : worker.host, "/", worker.name);
}

// Says how the file is damaged, or returns an empty string if it is not.
std::string DescribeDamage(const chrome::TextStream& stream,
                           const chrome::JsonFramer::Outcome& outcome) {
  if (!stream.damage().empty()) return stream.damage();
  if (outcome.stray_text) return "it has text that is no part of the trace";
  return outcome.cut_object || outcome.cut_event ? "it is cut short" : "";
}

absl::Status ExplainNoEvents(const std::string& damage, const chrome::JsonFramer::Outcome& outcome,
                             bool is_kineto, bool has_events) {
  // Stray text is no sign of a damaged trace, since logs and JSON lines have it too. A trace that
  // is cut before its events is recognised by Kineto's first keys.
  if (!damage.empty() && !outcome.stray_text && (outcome.has_events || is_kineto)) {
    return absl::DataLossError(absl::StrCat("has no whole event: ", damage));
  }
  if (has_events) return absl::DataLossError("has no span, instant or counter with a usable time");
  if (outcome.stray_text) return NoTraceError("is no trace: it is not one JSON array or object");
  return NoTraceError(outcome.has_events ? "is no trace: its array has no events, which have \"ph\""
                                         : "is no trace: it has no array \"traceEvents\"");
}

absl::Status Read(chrome::TextStream& stream, const std::string& path, ImportSink& sink) {
  chrome::Preamble preamble;
  chrome::ImportStats stats;
  chrome::Events events(sink.folder(), stats);
  const auto event = [&](std::string_view text) { return events.Add(text); };
  const auto member = [&](std::string_view key, std::string_view text) {
    preamble.Take(key, text);
  };
  ASSIGN_OR_RETURN(const auto outcome,
                   chrome::JsonFramer(stream, {event, chrome::Preamble::Wants, member}).Run());
  ASSIGN_OR_RETURN(const auto workers,
                   events.Resolve(preamble, std::filesystem::path(path).filename().string()));
  const std::string damage = DescribeDamage(stream, outcome);
  if (workers.empty()) {
    return ExplainNoEvents(damage, outcome, preamble.is_kineto, events.recognised() > 0);
  }

  sink.BeginFile(path, MakeHeader(preamble, events.categories()));
  const auto first_worker = static_cast<uint32_t>(sink.workers().size());
  for (const chrome::TraceWorker& worker : workers) {
    v1::WorkerRecord record = MakeRecord(preamble, worker);
    if (workers.size() == 1) {
      record.set_alignment(v1::WorkerRecord::ALIGNMENT_WALL_CLOCK);
      AddGroups(preamble, *record.mutable_worker());
    }
    if (!preamble.gpu_model.empty() && (events.categories() & kGpuCategory) != 0) {
      v1::Source& source = *record.add_sources();
      source.set_name("gpu");
      source.set_method("kineto");
      source.set_device(ToValidUtf8(preamble.gpu_model));
    }
    sink.AddWorker(record);
  }
  ImportedFile& file = sink.file();
  file.is_one_of_a_series = true;
  file.is_own = preamble.is_export;
  file.counts_own_steps = !preamble.is_export;
  if (preamble.is_kineto && workers.size() == 1) file.process = NameProcess(workers[0], path);
  if (const absl::Status written = events.Write(preamble, first_worker, sink); !written.ok()) {
    file.losses.push_back(absl::StrCat(path, ": ", written.message()));
  }
  if (!damage.empty()) {
    file.losses.push_back(absl::StrCat(path, ": ", damage, ", and was read up to there"));
  }
  for (const std::string& loss : events.losses()) {
    file.losses.push_back(absl::StrCat(path, " is an export of a partial capture: ", loss));
  }
  if (outcome.cut_event) stats.Add(chrome::Reason::kCutEvent);
  stats.Report(file);
  return absl::OkStatus();
}

}  // namespace

bool IsChromeJson(std::string_view leading) {
  const std::string preview = chrome::TextStream::Preview(leading);
  std::string_view text = absl::StripLeadingAsciiWhitespace(preview);
  if (text.empty()) return !leading.empty();  // Only reading on can tell.
  // A protocol buffer can begin with a line end and a bracket.
  const auto is_binary = [](char c) { return absl::ascii_iscntrl(c) && !chrome::IsSpace(c); };
  if (std::ranges::any_of(text.substr(0, 8), is_binary)) return false;
  const char first = text[0];
  text = absl::StripLeadingAsciiWhitespace(text.substr(1));
  if (first != '{' && first != '[') return false;
  return text.empty() || absl::StrContains(first == '{' ? "\"}" : "{}[]\",-0123456789tfn", text[0]);
}

std::optional<int32_t> RankInFileName(const std::string& path) {
  return chrome::FindRank(std::filesystem::path(path).filename().string());
}

absl::Status ImportChromeJson(const std::string& path, ImportSink& sink) {
  ASSIGN_OR_RETURN(chrome::TextStream stream, chrome::TextStream::Open(path));
  const absl::Status read = Read(stream, path, sink);
  return read.ok() ? read : absl::Status(read.code(), absl::StrCat(path, " ", read.message()));
}

}  // namespace profctl::trace
