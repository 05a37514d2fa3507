// Tells which of the command's outputs a file is, from its first bytes.

#ifndef PROFCTL_CLIENT_CLI_FILE_KIND_H_
#define PROFCTL_CLIENT_CLI_FILE_KIND_H_

#include <string>
#include <string_view>

namespace profctl::cli {

// The name of each export format is a kind too.
inline constexpr std::string_view kCaptureKind = "capture";
inline constexpr std::string_view kReportKind = "profctl report";
inline constexpr std::string_view kMarkdownKind = "Markdown result";
inline constexpr std::string_view kJunitKind = "JUnit";

// Returns an empty text for any other file, and for one that cannot be read.
std::string_view KindOfFile(const std::string& path);

}  // namespace profctl::cli

#endif  // PROFCTL_CLIENT_CLI_FILE_KIND_H_
