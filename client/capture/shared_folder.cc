#include "client/capture/shared_folder.h"

#include <sys/stat.h>

#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <random>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace profctl::client {
namespace {

std::string RandomWord() {
  std::random_device random;
  return absl::StrCat(absl::Hex((uint64_t{random()} << 32) | random(), absl::kZeroPad16));
}

}  // namespace

// Nothing can be made under /dev/null. An empty root would mean the server's working directory.
SharedFolder::SharedFolder()
    : root_("/dev/null"), session_("profctl-" + RandomWord()), inner_(RandomWord()) {}

absl::StatusOr<std::unique_ptr<SharedFolder>> SharedFolder::Create(const std::string& root) {
  std::unique_ptr<SharedFolder> folder(new SharedFolder);
  if (root.empty()) return folder;
  std::error_code ignored;
  folder->root_ = std::filesystem::absolute(root, ignored);
  const std::string outer = absl::StrCat(folder->root_, "/", folder->session_);
  const std::string inner = absl::StrCat(outer, "/", folder->inner_);
  // The server may be another user's. Only those who are told the inner name can reach it.
  folder->exists_ = mkdir(outer.c_str(), 0700) == 0;
  if (folder->exists_ && mkdir(inner.c_str(), 0700) == 0) {
    // Not every file system has modes.
    chmod(outer.c_str(), 0711);
    chmod(inner.c_str(), 0733);
    return folder;
  }
  return absl::InvalidArgumentError(absl::StrCat("--shared-dir: cannot make a folder in ", root,
                                                 ": ", std::generic_category().message(errno)));
}

SharedFolder::~SharedFolder() {
  std::error_code ignored;
  if (exists_) std::filesystem::remove_all(absl::StrCat(root_, "/", session_), ignored);
}

std::string SharedFolder::HostName(std::string_view name) const {
  return absl::StrCat(inner_, "/", name);
}

std::string SharedFolder::PathOf(std::string_view name) const {
  return absl::StrCat(root_, "/", session_, "/", HostName(name), ".xplane.pb");
}

}  // namespace profctl::client
