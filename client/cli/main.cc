// The profctl command: its flags, and which subcommand they lead to.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string>
#include <string_view>
#include <vector>

#include "absl/log/globals.h"
#include "client/cli/commands.h"
#include "client/cli/gate_command.h"
#include "client/cli/import_command.h"
#include "client/cli/remote_command.h"
#include "client/cli/report_command.h"
#include "client/cli/watch_command.h"
#include "trace/export/export.h"
#include "trace/messages.h"
#include "trace/version.h"

namespace profctl::cli {
namespace {

constexpr uint32_t kMaxSteps = 1'000'000;
constexpr char kSourcesGroup[] = "What to record";

// CLI11 would take an empty value, such as an unset variable in a script, for no flag at all.
void AddText(CLI::App& command, const char* name, std::optional<std::string>& value,
             const char* type, const char* help) {
  command
      .add_option_function<std::string>(
          name, [&value](const std::string& text) { value = text; }, help)
      ->type_name(type);
}

void AddTargetFlags(CLI::App& command, TargetFlags& flags) {
  command
      .add_option(
          "-w,--workers", flags.workers,
          "Addresses, with commas between. A host means every worker on it, and host:port one")
      ->required()
      ->type_name("LIST");
  AddText(command, "--job", flags.job, "NAME", "Only the workers of this job");
  AddText(command, "--timeout", flags.timeout, "TIME",
          "How long to wait for a silent worker (default 3s)");
  command.add_flag("--use-proxy", flags.use_proxy,
                   "Connect through the proxy that the environment names");
}

void AddPartialFlag(CLI::App& command, ResultFlags& flags) {
  command.add_flag("--allow-partial", flags.allow_partial, "Exit with 0 where it would be 3");
}

void AddResultFlags(CLI::App& command, ResultFlags& flags) {
  command.add_flag("--json", flags.json, "Print one JSON document");
  AddPartialFlag(command, flags);
}

void AddTopFlag(CLI::App& command, ResultFlags& flags) {
  command.add_option("--top", flags.top, "How many ops to list (default 15)")
      ->check(CLI::Range(1, INT32_MAX).description(""))
      ->type_name("N");
}

void AddSummaryFlags(CLI::App& command, ResultFlags& flags) {
  AddTopFlag(command, flags);
  command.add_option("--group-by", flags.group_by, "What makes a row of ops (default op)")
      ->check(CLI::IsMember({"op", "shape", "module", "rank"}))
      ->type_name("");
  command.add_option("--sort", flags.sort, "What orders the rows (default self)")
      ->check(CLI::IsMember({"total", "self", "mean", "min", "max", "count"}))
      ->type_name("");
  AddResultFlags(command, flags);
}

void AddSourceFlags(CLI::App& command, client::Sources& sources) {
  const auto add = [&](const char* name, bool& value, const char* help) {
    command.add_flag(name, value, help)->group(kSourcesGroup);
  };
  add("--step,!--no-step", sources.step, "Steps, their phases and collectives (on by default)");
  add("--kernel,!--no-kernel", sources.kernel,
      "Spans, and their threads' time off the CPU (on by default)");
  add("--extended", sources.extended, "Verbose spans and process counters");
  add("--sample", sources.sample, "Sampled stacks");
  command
      .add_option_function<uint32_t>(
          "--sample-hz",
          [&sources](uint32_t hz) {
            sources.sample = true;
            sources.sample_hz = hz;
          },
          "Sampled stacks, at this rate (default 99, at most 1000)")
      ->check(CLI::Range(uint32_t{1}, trace::kMaxSampleHz).description(""))
      ->type_name("N")
      ->group(kSourcesGroup);
  add("--shapes", sources.shapes, "The shapes and types of ops' inputs and outputs");
  add("--memory", sources.memory, "Allocations");
  add("--stack", sources.stack, "Ops' source locations");
  add("--flops", sources.flops, "Ops' floating-point operations");
  add("--modules", sources.modules, "Ops' module paths");
  add("--all", sources.all, "Whatever each worker has");
  command.add_flag("--gpu", sources.gpu, "GPU kernels, copies, runtime calls and NVTX ranges")
      ->group(kSourcesGroup);
}

void AddOutputFlag(CLI::App& command, CaptureFlags& flags) {
  AddText(command, "-o,--output", flags.output, "FILE",
          "Where to write (default profctl-DATE-TIME.pctl)");
}

void AddCaptureFlags(CLI::App& command, CaptureFlags& flags) {
  AddTargetFlags(command, flags.targets);
  AddText(command, "-d,--duration", flags.duration, "TIME",
          "5, 0.5, 500ms or 2m (default 5s; with --num-steps, the limit, 60s)");
  command
      .add_option("--num-steps", flags.num_steps,
                  "Keep the first N steps that are whole on every worker")
      ->check(CLI::Range(uint32_t{1}, kMaxSteps).description(""))
      ->type_name("N");
  AddOutputFlag(command, flags);
  AddText(command, "--shared-dir", flags.shared_dir, "DIR",
          "A folder that TensorFlow's own profiler servers see under the same path");
  AddSourceFlags(command, flags.sources);
}

void AddWatchFlags(CLI::App& command, WatchFlags& flags) {
  AddTargetFlags(command, flags.targets);
  AddText(command, "--on-slow-step", flags.on_slow_step, "Nx|TIME",
          "Take a snapshot when a step takes this many times the usual, or this long");
  AddText(command, "--on-stall", flags.on_stall, "TIME",
          "Take a snapshot when a worker has not advanced for this long");
  command.add_option("--max-snapshots", flags.max_snapshots, "Exit after so many (default 3)")
      ->check(CLI::Range(uint32_t{1}, kMaxSteps).description(""))
      ->type_name("N");
  AddText(command, "--last", flags.last, "TIME", "How far each looks back (default 10s)");
  AddText(command, "-o,--output", flags.output, "FOLDER", "Where they go (default .)");
  AddText(command, "--interval", flags.interval, "TIME", "How often to ask (default 500ms)");
  AddText(command, "-d,--duration", flags.duration, "TIME", "Exit after this long");
}

void AddRunFlags(CLI::App& command, RunFlags& flags) {
  command.usage("profctl run [OPTIONS] -- COMMAND...");
  command.footer("It exits as COMMAND does, or with 126 or 127 if that cannot be run.");
  AddText(command, "-o,--output", flags.output, "FILE",
          "Capture the whole run into this file (by default with --sample and --extended)");
  command
      .add_option_function<std::string>(
          "--match", [&flags](const std::string& pattern) { flags.patterns.push_back(pattern); },
          "Make workers of the programs with such a name, as 'python*' (default COMMAND)")
      ->trigger_on_parse()
      ->type_name("PATTERN");
  AddSourceFlags(command, flags.sources);
  command.callback([&command, &flags] {
    flags.sources_given = std::ranges::any_of(command.parse_order(), [](const CLI::Option* flag) {
      return flag->get_group() == kSourcesGroup;
    });
  });
}

// What comes after `run ... --` is the command's, untouched. Returns how many words come before.
int TakeCommand(int argc, char** argv, RunFlags& flags) {
  if (argc < 2 || std::string_view(argv[1]) != "run") return argc;
  char** const end = argv + argc;
  char** const mark = std::find(argv, end, std::string_view("--"));
  if (mark != end) flags.words.assign(mark + 1, end);
  return static_cast<int>(mark - argv);
}

void AddExportFlags(CLI::App& command, ExportFlags& flags) {
  command.add_option("--format", flags.format, "What to convert to")
      ->required()
      ->check(CLI::IsMember(trace::ExportFormats()))
      ->type_name("");
  command
      .add_option("-o,--output", flags.output,
                  "Where to write: gzipped if it ends in .gz, standard output if it is -")
      ->required()
      ->type_name("FILE");
  AddText(command, "--ranks", flags.ranks, "LIST", "Only these ranks, as 0,2-3");
  AddText(command, "--from", flags.from, "TIME", "Only from this long after the start");
  AddText(command, "--to", flags.to, "TIME", "Only until this long after the start");
}

void AddDiffFlags(CLI::App& command, GateFlags& flags, ResultFlags& result) {
  AddText(command, "--markdown", flags.markdown, "FILE", "Also write the result as Markdown");
  AddTopFlag(command, result);
  AddResultFlags(command, result);
}

void AddCheckFlags(CLI::App& command, GateFlags& flags) {
  command
      .add_option("--baseline", flags.baselines,
                  "Captures or saved summaries to compare with. Several show how much runs differ")
      ->type_name("FILE");
  AddText(command, "--max-regression", flags.max_regression, "N%",
          "How much longer the mean step may be than the baseline's (default 5%)");
  AddText(command, "--max-step-p99", flags.max_step_p99, "TIME",
          "A budget for the 99th percentile of step time, on every worker");
  command
      .add_option_function<std::string>(
          "--max-op", [&flags](const std::string& budget) { flags.max_ops.push_back(budget); },
          "A budget for an op's time in a step, as forward=20ms. May be repeated")
      ->trigger_on_parse()
      ->type_name("NAME=TIME");
  AddText(command, "--max-memory", flags.max_memory, "SIZE",
          "A budget for every allocator's peak, as 512MiB or 2GB");
  AddText(command, "--max-straggler-cost", flags.max_straggler_cost, "TIME|N%",
          "A budget for what slow ranks cost a step");
  AddText(command, "--junit", flags.junit, "FILE", "Also write the result as JUnit XML");
}

void PrepareProcess() {
  // NOLINTBEGIN(concurrency-mt-unsafe): there is no other thread yet.
  // The system's resolver knows all of a cluster's name services, and gRPC's own only DNS.
  setenv("GRPC_DNS_RESOLVER", "native", /*replace=*/0);
  // Failures are told in our own words.
  if (std::getenv("GRPC_VERBOSITY") == nullptr)
    absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  // NOLINTEND(concurrency-mt-unsafe)
  // A write past the limit on file size then fails, and is reported, like one to a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
}

int Run(int argc, char** argv) {
  CLI::App app("A remote profiler for distributed jobs.", "profctl");
  app.set_version_flag("--version", std::string("profctl ") + trace::kVersion);
  app.footer("Exit codes: 0 complete, 1 failed, 2 bad usage, 3 partial, 4 regression.");
  app.require_subcommand(0, 1);
  ResultFlags result;
  std::string path;

  CaptureFlags capture_flags;
  CLI::App& capture =
      *app.add_subcommand("capture", "Record workers into one file, and summarise it");
  AddCaptureFlags(capture, capture_flags);
  AddSummaryFlags(capture, result);

  TargetFlags status_flags;
  CLI::App& status = *app.add_subcommand("status", "List workers, and how far each has come");
  AddTargetFlags(status, status_flags);
  AddResultFlags(status, result);

  CLI::App& summary =
      *app.add_subcommand("summary", "Show a capture's workers, step times and ops");
  summary.add_option("FILE", path, "A capture file")->required()->type_name("");
  AddSummaryFlags(summary, result);

  ExportFlags export_flags;
  CLI::App& convert = *app.add_subcommand("export", "Convert a capture for other tools");
  convert.add_option("FILE", path, "A capture file")->required()->type_name("");
  AddExportFlags(convert, export_flags);
  AddPartialFlag(convert, result);

  std::optional<std::string> page;
  CLI::App& report = *app.add_subcommand("report", "Write a capture's findings as one HTML page");
  report.add_option("FILE", path, "A capture file")->required()->type_name("");
  AddText(report, "-o,--output", page, "FILE", "Where to write (default FILE with .html)");
  AddPartialFlag(report, result);

  GateFlags gate_flags;
  std::vector<std::string> paths;
  CLI::App& diff = *app.add_subcommand("diff", "Show what changed per step between runs");
  diff.usage("profctl diff [OPTIONS] BASE... NEW");
  diff.add_option("FILES", paths, "Captures or saved summaries: the baselines, then the new run")
      ->type_name("");
  AddDiffFlags(diff, gate_flags, result);

  CLI::App& check = *app.add_subcommand("check", "Exit with 4 if a run is slower than it may be");
  check.add_option("FILE", path, "A capture or a saved summary")->required()->type_name("");
  AddCheckFlags(check, gate_flags);
  AddDiffFlags(check, gate_flags, result);

  CLI::App& start = *app.add_subcommand("start", "Have workers record until they are stopped");
  AddTargetFlags(start, capture_flags.targets);
  AddText(start, "-d,--duration", capture_flags.duration, "TIME",
          "The limit, after which they stop by themselves (default 10m)");
  AddSourceFlags(start, capture_flags.sources);
  AddResultFlags(start, result);

  CLI::App& stop = *app.add_subcommand("stop", "Stop what start began, and keep it for dump");
  AddTargetFlags(stop, capture_flags.targets);
  AddResultFlags(stop, result);

  CLI::App& dump =
      *app.add_subcommand("dump", "Fetch what start began into one file, and summarise it");
  AddTargetFlags(dump, capture_flags.targets);
  AddOutputFlag(dump, capture_flags);
  AddSummaryFlags(dump, result);

  CLI::App& snapshot = *app.add_subcommand(
      "snapshot", "Fetch workers' recent past and their threads' stacks, and look for a hang");
  AddTargetFlags(snapshot, capture_flags.targets);
  AddText(snapshot, "--last", capture_flags.duration, "TIME", "How far to look back (default 10s)");
  AddOutputFlag(snapshot, capture_flags);
  AddSummaryFlags(snapshot, result);

  WatchFlags watch_flags;
  CLI::App& watch = *app.add_subcommand("watch", "Show each rank's step live, and take snapshots");
  AddWatchFlags(watch, watch_flags);
  watch.add_flag("--json", result.json, "Print one JSON object a line");
  AddPartialFlag(watch, result);

  CLI::App& merge = *app.add_subcommand("import", "Merge files into one capture, and summarise it");
  merge
      .add_option("FILES", paths,
                  "Dumps, Chrome JSON, XSpace or RunMetadata files, or folders of them")
      ->required()
      ->type_name("");
  AddOutputFlag(merge, capture_flags);
  AddSummaryFlags(merge, result);

  RunFlags run_flags;
  CLI::App& run = *app.add_subcommand("run", "Run a program with the agent loaded into it");
  AddRunFlags(run, run_flags);

  try {
    app.parse(TakeCommand(argc, argv, run_flags), argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return static_cast<int>(ExitCode::kComplete);
  } catch (const CLI::ParseError& error) {
    return static_cast<int>(Fail(
        absl::InvalidArgumentError(std::string(error.what()) + "; see --help"), ExitCode::kUsage));
  }
  // Its command must inherit this process as it came.
  if (run.parsed()) return RunProgram(run_flags);

  PrepareProcess();
  const auto dispatch = [&] {
    if (capture.parsed()) return RunCapture(capture_flags, result);
    if (status.parsed()) return RunStatus(status_flags, result);
    if (summary.parsed()) return RunSummary(path, result);
    if (convert.parsed()) return RunExport(path, export_flags, result);
    if (report.parsed()) return RunReport(path, page, result);
    if (diff.parsed()) return RunDiff(paths, gate_flags, result);
    if (check.parsed()) return RunCheck(path, gate_flags, result);
    if (start.parsed()) return RunStart(capture_flags, result);
    if (stop.parsed()) return RunStop(capture_flags.targets, result);
    if (dump.parsed()) return RunDump(capture_flags, result);
    if (snapshot.parsed()) return RunSnapshot(capture_flags, result);
    if (watch.parsed()) return RunWatch(watch_flags, result);
    if (merge.parsed()) return RunImport(paths, capture_flags.output, result);
    std::fputs(app.help().c_str(), stderr);
    return ExitCode::kUsage;
  };
  return static_cast<int>(dispatch());
}

}  // namespace
}  // namespace profctl::cli

int main(int argc, char** argv) {
  namespace cli = profctl::cli;
  try {
    return cli::Run(argc, argv);
  } catch (const std::exception& error) {
    return static_cast<int>(cli::Fail(absl::InternalError(error.what()), cli::ExitCode::kFailed));
  }
}
