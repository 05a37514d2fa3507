// What the command prints, and how it exits. Results go to standard output, and everything else
// to standard error.

#ifndef PROFCTL_CLIENT_CLI_CONSOLE_H_
#define PROFCTL_CLIENT_CLI_CONSOLE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace profctl::cli {

// These codes are a public interface.
enum class ExitCode : uint8_t {
  kComplete = 0,
  kFailed = 1,
  kUsage = 2,
  kPartial = 3,
  kRegression = 4,
  // `profctl run` uses these two as a shell does, and otherwise passes on its program's code.
  kCannotRun = 126,
  kNoSuchCommand = 127,
};

// Prints a result. Returns `code`, or kFailed if it could not be written.
ExitCode Print(std::string_view text, ExitCode code);

// These escape their text for the terminal.
void Warn(std::string_view message);
ExitCode Fail(const absl::Status& error, ExitCode code);

// If there are many losses, those with the same cause share a line.
void WarnOfLosses(const std::vector<std::string>& losses);

// Warns of the losses, and returns the exit code for a valid result that has them.
ExitCode ReportLosses(const std::vector<std::string>& losses, bool allow_partial);

// A line that is rewritten in place where standard error is a terminal, and absent elsewhere.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  // Erases the line.
  ~ProgressLine() { Show(""); }

  void Show(std::string_view text) const;

 private:
  bool enabled_;
};

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_CONSOLE_H_
