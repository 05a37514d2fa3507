#include "client/discovery/host_file.h"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "client/transport/address_list.h"

namespace profctl::client {
namespace {

// Lower ports are root's, so a lower number is a count of processes.
constexpr uint32_t kFirstUserPort = 1024;

bool IsNumber(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

bool IsCount(std::string_view text) {
  uint32_t number = 0;
  return IsNumber(text) && absl::SimpleAtoi(text, &number) && number > 0 && number < kFirstUserPort;
}

class Parser {
 public:
  absl::StatusOr<FoundHosts> Parse(std::string_view text) && {
    if (text.size() > kMaxHostFileBytes) {
      return absl::InvalidArgumentError("it is larger than the limit of 64 MiB");
    }
    if (absl::StrContains(text, '\0')) {
      return absl::InvalidArgumentError("it is not text, or is UTF-16; save it as UTF-8");
    }
    // Files that were joined have a byte-order mark each, and web pages give no-break spaces.
    const std::string plain = absl::StrReplaceAll(
        text, {{"\xef\xbb\xbf", ""}, {"\xc2\xa0", " "}, {"\r\n", "\n"}, {"\r", "\n"}});
    for (const std::string_view line : absl::StrSplit(plain, '\n')) {
      ++line_;
      if (const absl::Status read = ReadLine(line); !read.ok()) {
        return absl::InvalidArgumentError(absl::StrCat("line ", line_, ": ", read.message()));
      }
    }
    FoundHosts found{.addresses = std::move(list_).Take(), .warnings = std::move(warnings_)};
    if (found.addresses.empty()) return absl::InvalidArgumentError("it names no host");
    return found;
  }

 private:
  absl::Status ReadLine(std::string_view line) {
    const std::vector<std::string_view> words =
        SplitOutsideBrackets(line.substr(0, line.find('#')), " \t\f\v");
    bool has_host = false;
    for (size_t i = 0; i < words.size(); ++i) {
      // Open MPI allows spaces around the = of a setting.
      const bool is_key = i + 1 < words.size() && words[i + 1].starts_with('=');
      const bool is_value = i > 0 && words[i - 1].ends_with('=');
      if (has_host && (is_key || is_value)) continue;
      for (const std::string_view entry : SplitOutsideBrackets(words[i], ",")) {
        if (has_host && absl::StrContains(entry, '=')) break;  // Its value may have commas.
        // Grid Engine goes on with a queue and a range of processors.
        if (has_host && IsCount(entry)) return absl::OkStatus();
        if (has_host && IsNumber(entry)) {
          return absl::InvalidArgumentError(
              absl::StrCat("'", entry.substr(0, 20),
                           "' could be a port or a count; write it as host:PORT or as slots=N"));
        }
        RETURN_IF_ERROR(Add(entry));
        has_host = true;
      }
    }
    return absl::OkStatus();
  }

  absl::Status Add(std::string_view entry) {
    if (const size_t at = entry.find('@'); at != std::string_view::npos)
      entry.remove_prefix(at + 1);
    const size_t colon = entry.rfind(':');
    const std::string_view host = entry.substr(0, colon);
    const bool has_count = colon != std::string_view::npos && IsCount(entry.substr(colon + 1)) &&
                           !host.empty() && (host.ends_with(']') || !absl::StrContains(host, ':'));
    if (has_count && warnings_.empty()) {
      warnings_.push_back(absl::StrCat("line ", line_, ": the number in '", entry,
                                       "' is below 1024, so it is taken for MPICH's count of "
                                       "processes and not for a port, here and on later lines"));
    }
    return list_.Add(has_count ? host : entry);
  }

  AddressList list_;
  std::vector<std::string> warnings_;
  size_t line_ = 0;
};

// The file may be a pipe, so its size is unknown. Reading stops just past the limit.
absl::StatusOr<std::string> ReadText(const std::string& path) {
  const auto failure = [](int error) {
    return absl::InvalidArgumentError("cannot read it: " + std::generic_category().message(error));
  };
  std::FILE* const file = path == "-" ? stdin : std::fopen(path.c_str(), "re");
  if (file == nullptr) return failure(errno);
  std::string text;
  char block[1 << 16];
  for (size_t got = sizeof block; got == sizeof block && text.size() <= kMaxHostFileBytes;) {
    got = std::fread(block, 1, sizeof block, file);
    text.append(block, got);
  }
  const int error = std::ferror(file) != 0 ? errno : 0;
  if (file != stdin) std::fclose(file);
  if (error != 0) return failure(error);
  return text;
}

}  // namespace

absl::StatusOr<std::vector<rpc::Address>> ParseHostFile(std::string_view text) {
  ASSIGN_OR_RETURN(FoundHosts found, Parser().Parse(text));
  return std::move(found.addresses);
}

absl::StatusOr<FoundHosts> ReadHostFile(const std::string& path) {
  const std::string source = absl::StrCat("--hostfile '", path, "': ");
  const absl::StatusOr<std::string> text = ReadText(path);
  absl::StatusOr<FoundHosts> found = text.ok() ? Parser().Parse(*text) : text.status();
  if (!found.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(source, found.status().message()));
  }
  for (std::string& warning : found->warnings) warning.insert(0, source);
  return found;
}

}  // namespace profctl::client
