#include "client/cli/flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <span>
#include <string_view>

#include "absl/strings/str_join.h"
#include "analysis/summary/span_groups.h"
#include "base/version.h"
#include "client/cli/completion.h"
#include "convert/export/export.h"
#include "trace/file/messages.h"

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
  const HostSource& listed = HostSources().front();
  command
      .add_option_function<std::vector<std::string>>(
          std::string("-w,") + listed.flag,
          [&](const std::vector<std::string>& lists) {
            flags.hosts[listed.flag] = absl::StrJoin(lists, " ");
          },
          listed.help)
      ->type_name(listed.type);
  for (const HostSource& source : HostSources().subspan(1)) {
    command
        .add_option_function<std::string>(
            source.flag, [&](const std::string& text) { flags.hosts[source.flag] = text; },
            source.help)
        ->type_name(source.type);
  }
  AddText(command, "--namespace", flags.name_space, "NAME",
          "The namespace for --k8s (default that of kubectl's context)");
  AddText(command, "--ranks", flags.ranks, "LIST", "Only these ranks, as 0,2-3");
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

CLI::IsMember OneOf(std::span<const std::string_view> words) {
  return CLI::IsMember(std::vector<std::string>(words.begin(), words.end()));
}

void AddSummaryFlags(CLI::App& command, ResultFlags& flags) {
  AddTopFlag(command, flags);
  command.add_option("--group-by", flags.group_by, "What makes a row of ops (default op)")
      ->check(OneOf(analysis::kGroupByNames))
      ->type_name("");
  command.add_option("--sort", flags.sort, "What orders the rows (default self)")
      ->check(OneOf(analysis::kSortByNames))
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
  AddText(command, "-o,--output", flags.output, "DIR", "Where they go (default .)");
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

void AddCommands(CLI::App& app, Invocation& flags) {
  ResultFlags& result = flags.result;
  CLI::App& capture =
      *app.add_subcommand("capture", "Record workers into one file, and summarise it");
  AddCaptureFlags(capture, flags.capture);
  AddSummaryFlags(capture, result);

  CLI::App& status = *app.add_subcommand("status", "List workers, and how far each has come");
  AddTargetFlags(status, flags.capture.targets);
  AddResultFlags(status, result);

  CLI::App& summary =
      *app.add_subcommand("summary", "Show a capture's workers, step times and ops");
  summary.add_option("FILE", flags.path, "A capture file")->required()->type_name("");
  AddSummaryFlags(summary, result);

  CLI::App& convert = *app.add_subcommand("export", "Convert a capture for other tools");
  convert.add_option("FILE", flags.path, "A capture file")->required()->type_name("");
  AddExportFlags(convert, flags.convert);
  AddPartialFlag(convert, result);

  CLI::App& report = *app.add_subcommand("report", "Write a capture's findings as one HTML page");
  report.add_option("FILE", flags.path, "A capture file")->required()->type_name("");
  AddText(report, "-o,--output", flags.page, "FILE", "Where to write (default FILE with .html)");
  AddPartialFlag(report, result);

  CLI::App& diff = *app.add_subcommand("diff", "Show what changed per step between runs");
  diff.usage("profctl diff [OPTIONS] BASE... NEW");
  diff.add_option("FILES", flags.paths,
                  "Captures or saved summaries: the baselines, then the new run")
      ->type_name("");
  AddDiffFlags(diff, flags.gate, result);

  CLI::App& check = *app.add_subcommand("check", "Exit with 4 if a run is slower than it may be");
  check.add_option("FILE", flags.path, "A capture or a saved summary")->required()->type_name("");
  AddCheckFlags(check, flags.gate);
  AddDiffFlags(check, flags.gate, result);

  CLI::App& start = *app.add_subcommand("start", "Have workers record until they are stopped");
  AddTargetFlags(start, flags.capture.targets);
  AddText(start, "-d,--duration", flags.capture.duration, "TIME",
          "The limit, after which they stop by themselves (default 10m)");
  AddSourceFlags(start, flags.capture.sources);
  AddResultFlags(start, result);

  CLI::App& stop = *app.add_subcommand("stop", "Stop what start began, and keep it for dump");
  AddTargetFlags(stop, flags.capture.targets);
  AddResultFlags(stop, result);

  CLI::App& dump =
      *app.add_subcommand("dump", "Fetch what start began into one file, and summarise it");
  AddTargetFlags(dump, flags.capture.targets);
  AddOutputFlag(dump, flags.capture);
  AddSummaryFlags(dump, result);

  CLI::App& snapshot = *app.add_subcommand(
      "snapshot", "Fetch workers' recent past and their threads' stacks, and look for a hang");
  AddTargetFlags(snapshot, flags.capture.targets);
  AddText(snapshot, "--last", flags.capture.duration, "TIME", "How far to look back (default 10s)");
  AddOutputFlag(snapshot, flags.capture);
  AddSummaryFlags(snapshot, result);

  CLI::App& watch = *app.add_subcommand("watch", "Show each rank's step live, and take snapshots");
  AddWatchFlags(watch, flags.watch);
  watch.add_flag("--json", result.json, "Print one JSON object a line");
  AddPartialFlag(watch, result);

  CLI::App& merge = *app.add_subcommand("import", "Merge files into one capture, and summarise it");
  merge
      .add_option("FILES", flags.paths,
                  "Dumps, Chrome JSON, XSpace or RunMetadata files, or folders of them")
      ->required()
      ->type_name("");
  AddOutputFlag(merge, flags.capture);
  AddSummaryFlags(merge, result);

  CLI::App& run = *app.add_subcommand("run", "Run a program with the agent loaded into it");
  AddRunFlags(run, flags.run);
}

// CLI11 would take a value such as [::1]:[7470-7473] for a list in its own notation, and strip the
// outer brackets. A comma at the end prevents that. It wants the words in reverse.
std::vector<std::string> WordsToParse(int argc, char** argv) {
  std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
  bool in_list = false;
  for (std::string& word : words) {
    if (word.starts_with('-')) in_list = word.starts_with("-w") || word.starts_with("--workers");
    if (in_list && word.ends_with(']')) word += ',';
  }
  std::ranges::reverse(words);
  return words;
}

CommandSyntax Describe(const CLI::App& command) {
  CommandSyntax syntax{.name = command.get_name(), .help = command.get_description()};
  if (syntax.name == "run") syntax.operands.kind = ValueSyntax::Kind::kProgram;
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_positional()) {
      syntax.operands = ValueOfType(option->get_name(true) + option->get_type_name());
      continue;
    }
    FlagSyntax& flag = syntax.flags.emplace_back();
    flag.help = option->get_description();
    for (const std::string& name : option->get_snames()) flag.names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) flag.names.push_back("--" + name);
    if (option->get_items_expected_max() > 0) flag.value = ValueOfType(option->get_type_name());
  }
  for (const CLI::App* inner : command.get_subcommands([](const CLI::App*) { return true; })) {
    syntax.commands.push_back(Describe(*inner));
  }
  return syntax;
}

}  // namespace

std::variant<Invocation, ExitCode> ReadCommandLine(int argc, char** argv) {
  Invocation flags;
  CLI::App app("A remote profiler for distributed jobs.", "profctl");
  app.set_version_flag("--version", std::string("profctl ") + kVersion);
  app.footer("Exit codes: 0 complete, 1 failed, 2 bad usage, 3 partial, 4 regression.");
  app.require_subcommand(0, 1);
  AddCommands(app, flags);
  std::string shell;
  CLI::App& completion = *app.add_subcommand("completion", "Print a shell's completion script");
  completion.add_option("SHELL", shell, "The shell to write it for")
      ->required()
      ->check(CLI::IsMember(CompletionShells()))
      ->type_name("");
  try {
    app.parse(WordsToParse(TakeCommand(argc, argv, flags.run), argv));
  } catch (const CLI::Success& request) {
    app.exit(request);
    return ExitCode::kComplete;
  } catch (const CLI::ParseError& error) {
    return Fail(absl::InvalidArgumentError(std::string(error.what()) + "; see --help"),
                ExitCode::kUsage);
  }
  if (completion.parsed())
    return Print(CompletionScript(shell, Describe(app)), ExitCode::kComplete);
  if (app.get_subcommands().empty()) {
    std::fputs(app.help().c_str(), stderr);
    return ExitCode::kUsage;
  }
  flags.command = app.get_subcommands().front()->get_name();
  return flags;
}

}  // namespace profctl::cli
