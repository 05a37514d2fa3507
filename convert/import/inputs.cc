#include "convert/import/inputs.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <set>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "convert/import/chrome/formats.h"
#include "convert/import/common/formats.h"
#include "convert/import/tensorflow/formats.h"

namespace profctl::trace {
namespace {

namespace fs = std::filesystem;

template <auto Read>
absl::Status WithRankInName(const std::string& path, ImportSink& sink) {
  return Read(path, RankInFileName(path), sink);
}

constexpr ImportFormat kFormats[] = {
    {IsCaptureFile, ImportCaptureFile},
    {IsChromeJson, ImportChromeJson},
    {IsXSpace, WithRankInName<ImportXSpace>},
    {IsRunMetadata, WithRankInName<ImportRunMetadata>},
};
constexpr std::string_view kFormatNames =
    "import takes dumps and other .pctl files, Kineto and other Chrome JSON (in UTF-8, or in "
    "UTF-16 with a byte order mark), XSpace and RunMetadata";

// Returns null if the file is of no known format.
absl::StatusOr<const ImportFormat*> Recognise(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return absl::ErrnoToStatus(errno, absl::StrCat("cannot read ", path));
  std::string leading(kLeadingBytes, '\0');
  leading.resize(file.read(leading.data(), kLeadingBytes).gcount());
  for (const ImportFormat& format : kFormats) {
    if (format.recognises(leading)) return &format;
  }
  return nullptr;
}

bool Is(const absl::StatusOr<const ImportFormat*>& format, bool (*recognises)(std::string_view)) {
  return format.ok() && *format != nullptr && (*format)->recognises == recognises;
}

absl::Status BothInputAndOutput(const std::string& path) {
  return absl::InvalidArgumentError(
      absl::StrCat(path, " is both an input and the output; give -o another path"));
}

// Finds the files in a folder that would count other tools' traces a second time.
class Repeats {
 public:
  // Files that may repeat others are read last, once it is known which others could be read.
  static bool MayRepeat(const Input& input) {
    return !input.named &&
           (Is(Recognise(input.path), IsCaptureFile) || input.path.ends_with(kCopySuffix) ||
            fs::path(input.path).filename() == kPerfettoCopy);
  }

  void AddTrace(const std::string& path, bool is_xspace) {
    std::set<std::string>& xspaces = xspaces_by_folder_[FolderOf(path)];
    if (is_xspace) xspaces.insert(fs::path(path).filename());
  }

  bool IsBesideTraces(const std::string& path) const {
    return xspaces_by_folder_.contains(FolderOf(path));
  }

  // JAX writes each XSpace again as Chrome JSON.
  bool IsCopyOfXSpace(const std::string& path) const {
    const auto folder = xspaces_by_folder_.find(FolderOf(path));
    if (folder == xspaces_by_folder_.end() || folder->second.empty()) return false;
    const std::string name = fs::path(path).filename();
    std::string_view host = name;
    return name == kPerfettoCopy || (absl::ConsumeSuffix(&host, kCopySuffix) &&
                                     folder->second.contains(absl::StrCat(host, ".xplane.pb")));
  }

 private:
  static constexpr std::string_view kCopySuffix = ".trace.json.gz";
  static constexpr std::string_view kPerfettoCopy = "perfetto_trace.json.gz";

  static fs::path FolderOf(const std::string& path) {
    std::error_code ignored;
    return fs::canonical(fs::absolute(path, ignored).parent_path(), ignored);
  }

  std::map<fs::path, std::set<std::string>> xspaces_by_folder_;  // Of every folder with a trace.
};

}  // namespace

absl::StatusOr<std::vector<Input>> ListInputs(const std::vector<std::string>& paths,
                                              const std::string& output) {
  std::vector<Input> inputs;
  std::set<fs::path> found;
  std::set<fs::path> seen;
  std::error_code ignored;
  for (const std::string& path : paths) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (fs::is_directory(status)) {
      for (fs::directory_iterator entry(path, error); !error && entry != fs::directory_iterator();
           entry.increment(error)) {
        if (entry->is_regular_file(ignored)) found.insert(entry->path());
      }
    } else if (!error && !fs::is_regular_file(status)) {
      return absl::InvalidArgumentError(absl::StrCat(path, " is neither a file nor a folder"));
    } else if (fs::equivalent(path, output, ignored)) {
      return BothInputAndOutput(path);
    } else if (seen.insert(fs::canonical(path, ignored)).second) {
      inputs.push_back({path, true});
    }
    if (error) return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot read ", path));
  }
  for (const fs::path& path : found) {
    if (fs::equivalent(path, output, ignored)) {
      const ImportFormat* format = Recognise(path).value_or(nullptr);
      if (format != nullptr && !Is(format, IsCaptureFile)) return BothInputAndOutput(path);
    } else if (seen.insert(fs::canonical(path, ignored)).second) {
      inputs.push_back({path.string()});
    }
  }
  return inputs;
}

absl::StatusOr<InputsRead> ReadInputs(std::vector<Input> inputs, ImportSink& sink) {
  InputsRead result;
  Remarks& remarks = result.remarks;
  const auto last = std::ranges::stable_partition(inputs, std::not_fn(Repeats::MayRepeat));
  std::ranges::stable_partition(
      last, [](const Input& input) { return !Is(Recognise(input.path), IsCaptureFile); });
  Repeats repeats;
  std::vector<std::string> copies;
  std::vector<std::string> captures;
  std::vector<std::string> foreign;
  std::vector<std::string> unreadable;
  for (const Input& input : inputs) {
    const absl::StatusOr<const ImportFormat*> format = Recognise(input.path);
    if (format.ok() && *format == nullptr) {
      if (input.named) {
        std::error_code ignored;
        const bool empty = fs::is_empty(input.path, ignored);
        return absl::InvalidArgumentError(absl::StrCat(
            input.path, empty ? " is empty; " : " is no trace of a known format; ", kFormatNames));
      }
      foreign.push_back(input.path);
      continue;
    }
    const bool is_capture = Is(format, IsCaptureFile);
    if (!input.named &&
        (is_capture ? repeats.IsBesideTraces(input.path) : repeats.IsCopyOfXSpace(input.path))) {
      (is_capture ? captures : copies).push_back(input.path);
      continue;
    }
    absl::Status read = format.ok() ? (*format)->read(input.path, sink) : format.status();
    if (!read.ok() && input.named) return read;
    if (IsNoTrace(read)) {
      foreign.push_back(input.path);
    } else if (!read.ok()) {
      unreadable.emplace_back(read.message());
    } else if (!is_capture) {
      repeats.AddTrace(input.path, Is(format, IsXSpace));
    }
    if (!sink.scratch().status().ok()) return sink.scratch().status();
    if (input.named) result.named_files = sink.files().size();
  }
  if (!copies.empty()) remarks.notes.push_back(Skipped(copies, "with a copy of an XSpace"));
  if (!captures.empty()) {
    remarks.notes.push_back(
        Skipped(captures, "of profctl's own beside other tools' traces") +
        ", so as not to count an earlier import twice; name a file to include it");
  }
  if (!foreign.empty()) remarks.notes.push_back(Skipped(foreign, "of no known format"));
  if (!unreadable.empty()) remarks.losses.push_back(Skipped(unreadable, "that cannot be read"));
  if (!sink.workers().empty()) return result;
  std::string message = "found no trace to import";
  for (const auto* list : {&remarks.losses, &remarks.notes}) {
    for (const std::string& remark : *list) absl::StrAppend(&message, "; ", remark);
  }
  return absl::NotFoundError(message);
}

}  // namespace profctl::trace
