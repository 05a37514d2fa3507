#include <filesystem>
#include <fstream>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "analysis/report/report.h"
#include "analysis/summary/summary.h"
#include "base/output_file.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "client/cli/commands.h"
#include "client/cli/output_path.h"
#include "client/cli/result_flags.h"
#include "trace/file/capture_reader.h"

namespace profctl::cli {
namespace {

struct ReportFlags {
  std::string path;
  OutputFlags output;
  ResultFlags result;
};

std::string TitleOf(const std::string& capture) {
  return std::filesystem::path(capture).filename().string();
}

// Only .pctl is dropped, since any other ending may be all that tells two captures apart.
std::string DefaultPage(std::string_view capture) {
  return absl::StrCat(absl::StripSuffix(capture, ".pctl"), ".html");
}

absl::Status CheckPage(const ReportFlags& flags, const std::string& target) {
  RETURN_IF_ERROR(CheckOutputPath(target, kReportKind, flags.output.force, {&flags.path, 1}));
  std::error_code ignored;
  if (flags.output.path || flags.output.force || !std::filesystem::is_regular_file(target, ignored))
    return absl::OkStatus();
  std::string page;
  std::getline(std::ifstream(target), page, '\0');
  if (page.empty() || analysis::report::HasTitle(page, TitleOf(flags.path)))
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(target,
                   " is the report of another capture; name another output, or give --force to "
                   "replace it"));
}

ExitCode RunReport(const ReportFlags& flags) {
  const std::string& path = flags.path;
  const std::string target = flags.output.path.value_or(DefaultPage(path));
  if (const absl::Status usable = CheckPage(flags, target); !usable.ok()) {
    return Fail(usable, ExitCode::kUsage);
  }
  absl::StatusOr<trace::CaptureReader> reader = trace::CaptureReader::Open(path);
  if (!reader.ok()) return Fail(reader.status(), ExitCode::kFailed);
  absl::StatusOr<OutputFile> file = OutputFile::Create(target, OutputFile::Mode::kAllOrNothing);
  if (!file.ok()) return Fail(file.status(), ExitCode::kFailed);
  const absl::StatusOr<analysis::Summary> summary = analysis::Summarize(
      *reader, {.skip_steps = flags.result.skip_steps, .step_span = flags.result.step_span});
  if (!summary.ok()) return Fail(summary.status(), ExitCode::kFailed);

  const absl::StatusOr<std::string> page =
      analysis::report::MakeReport(*reader, *summary, TitleOf(path));
  absl::Status written = page.ok() ? file->Write(*page) : page.status();
  if (written.ok()) written = file->Commit();
  if (!written.ok()) return Fail(written, ExitCode::kFailed);

  const ExitCode code = ReportLosses(summary->losses, flags.result.allow_partial);
  // A pipe or a device may be standard output under another name.
  if (std::error_code ignored; target == "-" || !std::filesystem::is_regular_file(target, ignored))
    return code;
  return Print(absl::StrCat(ToTerminalText(target), "\n"), code);
}

}  // namespace

Runner DefineReport(FlagSet& set) {
  auto& flags = set.New<ReportFlags>();
  set.Text("FILE", flags.path, "", "A capture file").Required();
  set.Text("-o,--output", flags.output.path, "FILE", "Where to write (default FILE with .html)");
  AddForceFlag(set, flags.output.force);
  AddStepFlags(set, flags.result);
  AddPartialFlag(set, flags.result);
  return [&flags] { return RunReport(flags); };
}

}  // namespace profctl::cli
