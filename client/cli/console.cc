#include "client/cli/console.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "client/cli/loss_groups.h"

namespace profctl::cli {
namespace {

void Log(spdlog::level::level_enum level, std::string_view message) {
  static spdlog::logger logger = [] {
    spdlog::logger made("profctl", std::make_shared<spdlog::sinks::stderr_color_sink_st>());
    made.set_pattern("%n: %^%l%$: %v");
    return made;
  }();
  const std::string text = ToTerminalText(message);
  logger.log(spdlog::source_loc(), level, spdlog::string_view_t(text));
}

bool CanRewriteLines() {
  const char* terminal = std::getenv("TERM");  // NOLINT(concurrency-mt-unsafe): nothing sets it.
  return isatty(STDERR_FILENO) == 1 &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace

ExitCode Print(std::string_view text, ExitCode code) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) {
    return code;
  }
  return Fail(absl::ErrnoToStatus(errno, "cannot write to standard output"), ExitCode::kFailed);
}

void Warn(std::string_view message) { Log(spdlog::level::warn, message); }

ExitCode Fail(const absl::Status& error, ExitCode code) {
  Log(spdlog::level::err, error.message());
  return code;
}

void WarnOfLosses(const std::vector<std::string>& losses) {
  for (const std::string& line : GroupLosses(losses)) Warn(line);
}

ExitCode ReportLosses(const std::vector<std::string>& losses, bool allow_partial) {
  WarnOfLosses(losses);
  return losses.empty() || allow_partial ? ExitCode::kComplete : ExitCode::kPartial;
}

ProgressLine::ProgressLine() : enabled_(CanRewriteLines()) {}

void ProgressLine::Show(std::string_view text) const {
  if (!enabled_) return;
  // A line that wraps cannot be rewritten.
  if (winsize size{}; ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
    text = text.substr(0, size.ws_col - 1);
  }
  std::fputs(absl::StrCat("\r", text, "\x1b[K").c_str(), stderr);
}

}  // namespace profctl::cli
