// The bytes of a file that holds one protobuf message, plain or gzipped. A large one is copied to a
// file with no name and mapped: so it takes little memory, and nobody can cut it while it is read.
// Not thread-safe.

#ifndef PROFCTL_CONVERT_IMPORT_TENSORFLOW_MESSAGE_FILE_H_
#define PROFCTL_CONVERT_IMPORT_TENSORFLOW_MESSAGE_FILE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace profctl::trace {

class MessageFile {
 public:
  // Protobuf's own limit.
  static constexpr uint64_t kMaxBytes = uint64_t{1} << 31;

  // The copy goes in `folder`.
  static absl::StatusOr<std::unique_ptr<MessageFile>> Open(const std::string& path,
                                                           const std::string& folder);
  MessageFile(const MessageFile&) = delete;
  MessageFile& operator=(const MessageFile&) = delete;
  ~MessageFile();

  std::string_view bytes() const { return mapped_.empty() ? held_ : mapped_; }
  // Its gzip stream is cut or corrupt, and `bytes` is what came before.
  bool damaged() const { return damaged_; }

  // Gives back the memory that reading has taken. `bytes` stays valid.
  void Release() const;

 private:
  MessageFile() = default;

  std::string held_;
  std::string_view mapped_;
  bool damaged_ = false;
};

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_TENSORFLOW_MESSAGE_FILE_H_
