#include "client/watch/screen.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "client/watch/layout.h"

namespace profctl::client::watch {
namespace {

constexpr int64_t kPlainIntervalNs = 5'000'000'000;
constexpr size_t kPlainLines = 18;

bool CanRedraw() {
  const char* terminal = std::getenv("TERM");  // NOLINT(concurrency-mt-unsafe): nothing sets it.
  return isatty(STDOUT_FILENO) == 1 &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace

Screen::Screen() : terminal_(CanRedraw()) {}

std::string Screen::Draw(Readings readings, int64_t now_ns) {
  if (!terminal_) {
    if (now_ns < next_plain_ns_) return "";
    next_plain_ns_ = now_ns + kPlainIntervalNs;
    return absl::FormatTime("%Y-%m-%d %H:%M:%S\n", absl::Now(), absl::LocalTimeZone()) +
           ProgressTable(readings, kPlainLines);
  }
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row == 0 || size.ws_col == 0) {
    size = {.ws_row = 24, .ws_col = 80};
  }
  const std::string table = CutLines(ProgressTable(readings, size.ws_row - 1), size.ws_col);
  const std::string erase = Erase();
  lines_ = std::ranges::count(table, '\n');
  // Wrapping is off meanwhile, because a character may be two columns wide.
  return absl::StrCat(erase, "\x1b[?7l", table, "\x1b[?7h");
}

std::string Screen::Erase() {
  if (lines_ == 0) return "";
  return absl::StrCat("\r\x1b[", std::exchange(lines_, 0), "A\x1b[J");
}

}  // namespace profctl::client::watch
