#include "client/cli/flag_set.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <list>

#include "absl/strings/str_join.h"
#include "base/version.h"

namespace profctl::cli {
namespace {

// CLI11 would take a value such as [::1]:[7470-7473] for a list in its own notation, and strip the
// outer brackets. A comma at the end prevents that. CLI11 wants the words in reverse order.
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

CommandSyntax SyntaxOf(const CLI::App& command) {
  CommandSyntax syntax{.name = command.get_name(), .help = command.get_description()};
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
  return syntax;
}

}  // namespace

Flag& Flag::Required() {
  option_->required();
  return *this;
}

Flag& Flag::OneOf(const std::vector<std::string>& choices) {
  option_->check(CLI::IsMember(std::vector<std::string>(choices)));
  return *this;
}

Flag& Flag::Group(const char* heading) {
  option_->group(heading);
  return *this;
}

Flag FlagSet::Switch(const char* name, bool& value, const char* help) {
  return Flag(command_.add_flag(name, value, help));
}

Flag FlagSet::Count(const char* name, uint32_t& value, uint32_t max, const char* help, bool* given,
                    uint32_t min) {
  const auto take = [&value, given](uint32_t count) {
    value = count;
    if (given != nullptr) *given = true;
  };
  return Flag(command_.add_option_function<uint32_t>(name, take, help)
                  ->check(CLI::Range(min, max).description(""))
                  ->type_name("N"));
}

// Given the optional itself, CLI11 would take an empty value for no flag at all.
Flag FlagSet::Text(const std::string& name, std::optional<std::string>& value, const char* type,
                   const char* help) {
  const auto take = [&value](const std::string& text) { value = text; };
  return Flag(command_.add_option_function<std::string>(name, take, help)->type_name(type));
}

Flag FlagSet::Text(const char* name, std::string& value, const char* type, const char* help) {
  return Flag(command_.add_option(name, value, help)->type_name(type));
}

Flag FlagSet::Repeated(const char* name, std::vector<std::string>& values, const char* type,
                       const char* help) {
  const auto take = [&values](const std::string& text) { values.push_back(text); };
  return Flag(command_.add_option_function<std::string>(name, take, help)
                  ->trigger_on_parse()
                  ->type_name(type));
}

Flag FlagSet::List(const char* name, std::vector<std::string>& values, const char* type,
                   const char* help) {
  return Flag(command_.add_option(name, values, help)->type_name(type));
}

Flag FlagSet::JoinedList(const std::string& name, std::optional<std::string>& value,
                         const char* type, const char* help) {
  using Words = std::vector<std::string>;
  const auto take = [&value](const Words& words) { value = absl::StrJoin(words, " "); };
  return Flag(command_.add_option_function<Words>(name, take, help)->type_name(type));
}

void FlagSet::Usage(const char* line) { command_.usage(line); }

void FlagSet::Footer(const char* text) { command_.footer(text); }

bool FlagSet::AnyGiven(std::string_view group) const {
  return std::ranges::any_of(command_.parse_order(), [group](const CLI::Option* flag) {
    return flag->get_group() == group;
  });
}

CommandSyntax FlagSet::DescribeAllCommands() const {
  CommandSyntax all = SyntaxOf(*command_.get_parent());
  for (const FlagSet& set : all_) {
    CommandSyntax& syntax = all.commands.emplace_back(SyntaxOf(set.command_));
    if (set.program_ != nullptr) syntax.operands.kind = ValueSyntax::Kind::kProgram;
  }
  return all;
}

ExitCode RunCommandLine(int argc, char** argv, std::span<const Command> commands,
                        void (*prepare_process)()) {
  CLI::App app("A remote profiler for distributed jobs.", "profctl");
  app.set_version_flag("--version", std::string("profctl ") + kVersion);
  app.footer("Exit codes: 0 complete, 1 failed, 2 bad usage, 3 partial, 4 regression.");
  app.require_subcommand(0, 1);
  std::list<FlagSet> sets;
  Runner run;
  bool takes_program = false;
  for (const Command& command : commands) {
    CLI::App& parser = *app.add_subcommand(command.name, command.help);
    FlagSet& set = sets.emplace_back(parser, sets);
    parser.callback([&run, &takes_program, &set, runner = command.define(set)] {
      run = runner;
      takes_program = set.program() != nullptr;
    });
    std::vector<std::string>* const program = set.program();
    if (program != nullptr && argc > 1 && std::string_view(argv[1]) == command.name) {
      char** const end = argv + argc;
      char** const mark = std::find(argv, end, std::string_view("--"));
      if (mark != end) program->assign(mark + 1, end);
      argc = static_cast<int>(mark - argv);
    }
  }
  try {
    app.parse(WordsToParse(argc, argv));
  } catch (const CLI::Success& request) {
    app.exit(request);
    return ExitCode::kComplete;
  } catch (const CLI::ParseError& error) {
    return Fail(absl::InvalidArgumentError(std::string(error.what()) + "; see --help"),
                ExitCode::kUsage);
  }
  if (!run) {
    std::fputs(app.help().c_str(), stderr);
    return ExitCode::kUsage;
  }
  if (!takes_program) prepare_process();
  return run();
}

}  // namespace profctl::cli
