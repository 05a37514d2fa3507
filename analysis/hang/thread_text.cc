#include "analysis/hang/thread_text.h"

#include <csignal>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"

namespace profctl::analysis {

std::string DescribeState(const trace::ThreadState& thread) {
  constexpr std::string_view kWords[] = {"", "running", "blocked", "blocked uninterruptibly",
                                         "stopped"};
  if (thread.state == trace::RunState::kUnknown) return "";
  return absl::StrCat(
      kWords[static_cast<size_t>(thread.state)],
      thread.system_call.empty() ? "" : absl::StrCat(" in `", thread.system_call, "`"),
      thread.holds_gil ? " with the GIL" : "");
}

std::string NameSignal(int32_t signal) {
  constexpr std::pair<int32_t, std::string_view> kNames[] = {
      {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},   {SIGILL, "SIGILL"},
      {SIGINT, "SIGINT"},   {SIGQUIT, "SIGQUIT"}, {SIGSEGV, "SIGSEGV"}, {SIGSYS, "SIGSYS"},
      {SIGTERM, "SIGTERM"}, {SIGTRAP, "SIGTRAP"}};
  for (const auto& [number, name] : kNames) {
    if (number == signal) return std::string(name);
  }
  return absl::StrCat("signal ", signal);
}

}  // namespace profctl::analysis
