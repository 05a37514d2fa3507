// Lets a subcommand declare its flags, and runs the subcommand that the command line names.
// flag_set.cc is the only file that includes CLI11, which is slow to compile.
//
//   Runner DefineGreet(FlagSet& set) {
//     auto& name = set.New<std::string>();
//     set.Text("--name", name, "NAME", "Whom to greet").Required();
//     return [&name] { return Print("Hello, " + name, ExitCode::kComplete); };
//   }
//
// The help lists flags in the order of their declaration. `type` is the placeholder that it shows
// for the value, and FILE and DIR also tell shells what to complete.

#ifndef PROFCTL_CLIENT_CLI_FLAG_SET_H_
#define PROFCTL_CLIENT_CLI_FLAG_SET_H_

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/completion.h"
#include "client/cli/console.h"

namespace CLI {  // NOLINT(readability-identifier-naming): it is CLI11's.
class App;
class Option;
}  // namespace CLI

namespace profctl::cli {

// Refines a flag that has just been declared.
class Flag {
 public:
  explicit Flag(CLI::Option* option) : option_(option) {}

  Flag& Required();
  Flag& OneOf(const std::vector<std::string>& choices);
  // Lists the flag under this heading in the help.
  Flag& Group(const char* heading);

 private:
  CLI::Option* option_;
};

// A name is "--flag", "-f,--flag", or one without dashes for an operand. The variables are filled
// in before the subcommand runs, and keep their values if their flags are not given.
class FlagSet {
 public:
  // `all` has the sets of all subcommands.
  FlagSet(CLI::App& command, const std::list<FlagSet>& all) : command_(command), all_(all) {}

  // Makes a variable that lives as long as this set.
  template <typename T>
  T& New() {
    return *static_cast<T*>(variables_.emplace_back(std::make_shared<T>()).get());
  }

  // "--flag,!--no-flag" also declares the opposite.
  Flag Switch(const char* name, bool& value, const char* help);
  // Takes a number from 1 to `max`. If the flag is given, it also sets `*given`.
  Flag Count(const char* name, uint32_t& value, uint32_t max, const char* help,
             bool* given = nullptr, uint32_t min = 1);
  // An empty value, such as an unset variable in a script, counts as given.
  Flag Text(const std::string& name, std::optional<std::string>& value, const char* type,
            const char* help);
  Flag Text(const char* name, std::string& value, const char* type, const char* help);
  // Takes one word each time that it is given.
  Flag Repeated(const char* name, std::vector<std::string>& values, const char* type,
                const char* help);
  // Takes any number of words.
  Flag List(const char* name, std::vector<std::string>& values, const char* type, const char* help);
  // Takes any number of words, and joins them with spaces.
  Flag JoinedList(const std::string& name, std::optional<std::string>& value, const char* type,
                  const char* help);

  // Takes everything after `--`, untouched, as a program to run. That program must inherit the
  // process as it came, so such a subcommand runs with the environment and signals unchanged.
  void Program(std::vector<std::string>& words) { program_ = &words; }
  std::vector<std::string>* program() const { return program_; }

  void Usage(const char* line);
  void Footer(const char* text);

  // These two are for a subcommand that is running.
  bool AnyGiven(std::string_view group) const;
  CommandSyntax DescribeAllCommands() const;

 private:
  CLI::App& command_;
  const std::list<FlagSet>& all_;
  std::vector<std::shared_ptr<void>> variables_;
  std::vector<std::string>* program_ = nullptr;
};

using Runner = std::function<ExitCode()>;

struct Command {
  const char* name;
  const char* help;
  // Declares the subcommand's flags, and returns the function that runs it.
  Runner (*define)(FlagSet& set);
};

// Runs the subcommand that the command line names, or else prints the help, the version or an
// error. `prepare_process` is called first, unless the subcommand takes a program.
ExitCode RunCommandLine(int argc, char** argv, std::span<const Command> commands,
                        void (*prepare_process)());

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_FLAG_SET_H_
