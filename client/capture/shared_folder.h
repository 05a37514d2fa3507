// Where TensorFlow's profiler servers leave their traces for one capture. It is made inside a
// folder that they and profctl both see, and removed with all that is in it.
//
// A server writes ROOT/SESSION/NAME.xplane.pb, and first makes ROOT/SESSION if that is missing. So
// each NAME leads through a further folder, which only profctl makes: where ROOT turns out not to
// be shared, the server fails instead of leaving a trace behind. Immutable, so thread-safe.

#ifndef PROFCTL_CLIENT_CAPTURE_SHARED_FOLDER_H_
#define PROFCTL_CLIENT_CAPTURE_SHARED_FOLDER_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace profctl::client {

class SharedFolder {
 public:
  // With an empty `root` there is no folder, and a server that tries to write a file fails.
  // Fails with InvalidArgument if `root` cannot be written.
  static absl::StatusOr<std::unique_ptr<SharedFolder>> Create(const std::string& root);
  SharedFolder(const SharedFolder&) = delete;
  SharedFolder& operator=(const SharedFolder&) = delete;
  ~SharedFolder();

  bool exists() const { return exists_; }

  // A request's repository_root, session_id and host_name.
  const std::string& root() const { return root_; }
  const std::string& session() const { return session_; }
  std::string HostName(std::string_view name) const;

  // The file that the server then writes.
  std::string PathOf(std::string_view name) const;

 private:
  SharedFolder();

  std::string root_;
  const std::string session_;
  const std::string inner_;
  bool exists_ = false;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_CAPTURE_SHARED_FOLDER_H_
