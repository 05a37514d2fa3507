#include "client/cli/completion.h"
#include "client/cli/commands.h"

namespace profctl::cli {

Runner DefineCompletion(FlagSet& set) {
  auto& shell = set.New<std::string>();
  set.Text("SHELL", shell, "", "The shell to write it for").Required().OneOf(CompletionShells());
  return [&] {
    return Print(CompletionScript(shell, set.DescribeAllCommands()), ExitCode::kComplete);
  };
}

}  // namespace profctl::cli
