#include <filesystem>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "analysis/report/report.h"
#include "analysis/summary/summary.h"
#include "base/output_file.h"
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

ExitCode RunReport(const ReportFlags& flags) {
  const std::string& path = flags.path;
  namespace fs = std::filesystem;
  const std::string target =
      flags.output.path.value_or(fs::path(path).replace_extension(".html").string());
  if (const absl::Status usable =
          CheckOutputPath(target, kReportKind, flags.output.force, {&path, 1});
      !usable.ok()) {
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
      analysis::report::MakeReport(*reader, *summary, fs::path(path).filename().string());
  absl::Status written = page.ok() ? file->Write(*page) : page.status();
  if (written.ok()) written = file->Commit();
  if (!written.ok()) return Fail(written, ExitCode::kFailed);

  const ExitCode code = ReportLosses(summary->losses, flags.result.allow_partial);
  // A pipe or a device may be standard output under another name.
  if (std::error_code ignored; target == "-" || !fs::is_regular_file(target, ignored)) return code;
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
