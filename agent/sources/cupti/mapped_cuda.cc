#include "agent/sources/cupti/mapped_cuda.h"

#include <charconv>
#include <fstream>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "agent/os/proc_file.h"

namespace profctl::agent::cupti {
namespace {

// Wheels may put a hash into the name: libcudart-d0da41ae.so.12.
bool IsLibrary(std::string_view file, std::string_view stem) {
  return absl::ConsumePrefix(&file, stem) &&
         (file.starts_with(".so") || (file.starts_with('-') && file.find(".so") != file.npos));
}

int NumberAfterSo(std::string_view file) {
  const size_t at = file.find(".so.");
  int number = 0;
  if (at != file.npos) std::from_chars(file.data() + at + 4, file.data() + file.size(), number);
  return number;
}

}  // namespace

MappedCuda FindMappedCuda() {
  MappedCuda found;
  ForEachLine("/proc/self/maps", [&found](std::string_view line) {
    if (line.find('/') == line.npos) return;
    const std::string_view path = absl::StripSuffix(line.substr(line.find('/')), " (deleted)");
    const std::string_view file = path.substr(path.rfind('/') + 1);
    if (IsLibrary(file, "libcuda")) {
      found.driver = path;
    } else if (IsLibrary(file, "libcupti")) {
      found.cupti = path;
    } else if (IsLibrary(file, "libcudart") ||
               (found.toolkit.empty() &&
                (IsLibrary(file, "libcublas") || IsLibrary(file, "libnvrtc")))) {
      found.toolkit = path;
      found.major = NumberAfterSo(file);
    }
  });
  return found;
}

std::string FindInjectedCupti() {
  std::ifstream file("/proc/self/environ");
  for (std::string entry; std::getline(file, entry, '\0');) {
    std::string_view path = entry;
    if (absl::ConsumePrefix(&path, "NVTX_INJECTION64_PATH=") &&
        absl::StrContains(path.substr(path.rfind('/') + 1), "libcupti")) {
      return std::string(path);
    }
  }
  return "";
}

}  // namespace profctl::agent::cupti
