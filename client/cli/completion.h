// Writes a shell's completion script from a description of the commands.

#ifndef PROFCTL_CLIENT_CLI_COMPLETION_H_
#define PROFCTL_CLIENT_CLI_COMPLETION_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace profctl::cli {

// What a flag, or a command itself, takes.
struct ValueSyntax {
  enum class Kind : uint8_t { kNone, kText, kFile, kFolder, kChoice, kProgram };

  Kind kind = Kind::kNone;
  std::vector<std::string> choices;
};

struct FlagSyntax {
  std::vector<std::string> names;  // With their dashes.
  std::string help;
  ValueSyntax value;
};

struct CommandSyntax {
  std::string name;
  std::string help;
  std::vector<FlagSyntax> flags;
  ValueSyntax operands;
  std::vector<CommandSyntax> commands;
};

// Reads the type that the help shows: FILE, DIR, or choices as {a,b}.
ValueSyntax ValueOfType(std::string_view type);

std::vector<std::string> CompletionShells();

// `shell` must be one of CompletionShells().
std::string CompletionScript(std::string_view shell, const CommandSyntax& program);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_COMPLETION_H_
