#include "client/discovery/schedulers/tool.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "base/system_clock.h"
#include "base/text.h"

namespace profctl::client {
namespace {

constexpr int kPollMs = 10;
constexpr size_t kQuotedBytes = 500;

// One of the child's outputs.
class Pipe {
 public:
  Pipe() {
    if (pipe2(ends_.data(), O_CLOEXEC) == 0) fcntl(ends_[0], F_SETFL, O_NONBLOCK);
  }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() {
    for (const int end : ends_) close(end);
  }

  int read_end() const { return ends_[0]; }
  int write_end() const { return ends_[1]; }
  std::string& text() { return text_; }

  // Takes what has been written. False if that makes more than `limit`.
  bool Drain(size_t limit) {
    std::array<char, 16384> bytes;
    while (text_.size() <= limit) {
      const ssize_t count = read(ends_[0], bytes.data(), bytes.size());
      if (count <= 0) return true;
      text_.append(bytes.data(), count);
    }
    return false;
  }

 private:
  std::array<int, 2> ends_ = {-1, -1};
  std::string text_;
};

std::vector<char*> Environment(const ToolOptions& options) {
  std::vector<char*> kept;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    if (name.starts_with("PROFCTL_") || (options.hides != nullptr && options.hides(name))) continue;
    kept.push_back(*entry);
  }
  kept.push_back(nullptr);
  return kept;
}

absl::StatusOr<pid_t> Start(const std::vector<std::string>& words, const ToolOptions& options,
                            const Pipe& out, const Pipe& err) {
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (const std::string& word : words) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, out.write_end(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, err.write_end(), STDERR_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, argv[0], &files, nullptr, argv.data(), Environment(options).data());
  posix_spawn_file_actions_destroy(&files);

  if (error == 0) return pid;
  if (error == ENOENT) return absl::NotFoundError(absl::StrCat(words[0], " is not on PATH"));
  return absl::UnavailableError(absl::ErrnoToStatus(error, "cannot run " + words[0]).message());
}

// Gives the status from waitpid. It waits for the process and not for the pipes to close, since a
// wrapper may leave something behind that holds them, as ssh does with a shared connection.
absl::StatusOr<int> Finish(const std::string& tool, pid_t pid, const ToolOptions& options,
                           Pipe& out, Pipe& err) {
  const int64_t deadline_ns = MonotonicNs() + options.limit_ns;
  while (true) {
    int status = 0;
    const bool ended = waitpid(pid, &status, WNOHANG) == pid;
    const bool fits = out.Drain(options.limit_bytes) && err.Drain(options.limit_bytes);
    if (ended && fits) return status;
    if (!fits || MonotonicNs() > deadline_ns) {
      if (!ended && kill(pid, SIGKILL) == 0) waitpid(pid, nullptr, 0);
      if (!fits) {
        return absl::ResourceExhaustedError(absl::StrCat(
            tool, " printed more than ", FormatBytes(options.limit_bytes), ", the limit"));
      }
      return absl::DeadlineExceededError(absl::StrCat(tool, " did not finish in ",
                                                      FormatDuration(options.limit_ns),
                                                      "; check that it works by itself"));
    }
    pollfd pipes[] = {{out.read_end(), POLLIN}, {err.read_end(), POLLIN}};
    poll(pipes, 2, kPollMs);
  }
}

// kubectl logs each retry as `E0102 15:04:05.000000 ...` before it says what is wrong.
bool IsLogLine(std::string_view line) {
  return line.size() > 6 && absl::ascii_isupper(line[0]) && line[5] == ' ' &&
         std::ranges::all_of(line.substr(1, 4), absl::ascii_isdigit);
}

std::string SummarizeErrors(std::string_view errors) {
  std::string summary;
  std::string_view last;
  for (const std::string_view line : absl::StrSplit(errors, '\n', absl::SkipWhitespace())) {
    last = absl::StripAsciiWhitespace(line);
    if (!IsLogLine(last)) absl::StrAppend(&summary, summary.empty() ? "" : " ", last);
  }
  if (summary.empty()) summary = last;
  if (summary.size() > kQuotedBytes) summary.replace(kQuotedBytes, summary.size(), "...");
  return summary;
}

}  // namespace

absl::StatusOr<std::string> RunTool(const std::vector<std::string>& words,
                                    const ToolOptions& options) {
  const std::string& tool = words[0];
  Pipe out;
  Pipe err;
  if (out.read_end() < 0 || err.read_end() < 0) {
    return absl::ErrnoToStatus(errno, "cannot make a pipe for " + tool);
  }
  // If SIGCHLD is ignored, a child leaves no exit status.
  const sighandler_t on_child = std::signal(SIGCHLD, SIG_DFL);
  const absl::StatusOr<pid_t> pid = Start(words, options, out, err);
  const absl::StatusOr<int> status = pid.ok() ? Finish(tool, *pid, options, out, err) : pid;
  std::signal(SIGCHLD, on_child);

  RETURN_IF_ERROR(status.status());
  if (WIFSIGNALED(*status)) {
    return absl::CancelledError(absl::StrCat(tool, " was ended by signal ", WTERMSIG(*status)));
  }
  if (WEXITSTATUS(*status) == 0) return std::move(out.text());
  const std::string summary = SummarizeErrors(err.text());
  return absl::AbortedError(
      summary.empty()
          ? absl::StrCat(tool, " exited with ", WEXITSTATUS(*status), " and gave no cause")
          : absl::StrCat(tool, " says: ", summary));
}

absl::StatusOr<std::vector<std::string_view>> SplitFields(std::string_view tool,
                                                          std::string_view line, size_t count) {
  std::vector<std::string_view> fields =
      absl::StrSplit(line, absl::MaxSplits('|', static_cast<int>(count) - 1));
  if (fields.size() != count) {
    return absl::DataLossError(
        absl::StrCat(tool, " printed '", line.substr(0, kQuotedBytes),
                     "', which is not the format that it was asked for; if the ", tool,
                     " on PATH is a wrapper, put the real one first"));
  }
  for (std::string_view& field : fields) field = absl::StripAsciiWhitespace(field);
  return fields;
}

std::string ListSome(const std::vector<std::string>& names) {
  constexpr ptrdiff_t kNamed = 5;
  const ptrdiff_t named = std::min(kNamed, std::ssize(names));
  std::string list = absl::StrJoin(names.begin(), names.begin() + named, ", ");
  if (named < std::ssize(names)) absl::StrAppend(&list, " and ", names.size() - named, " more");
  return list;
}

}  // namespace profctl::client
