// What a call has to send, between its handler and the thread that serves the connection.
// Thread-safe.

#ifndef PROFCTL_SERVER_GRPC_REPLY_H_
#define PROFCTL_SERVER_GRPC_REPLY_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "base/mutex.h"
#include "server/grpc/method.h"

namespace profctl::server {

// Each message has a flag and its length in front.
inline constexpr size_t kMessagePrefixBytes = 5;

class Reply final : public Call {
 public:
  struct State {
    bool cancelled = false;
    size_t unsent_bytes = 0;
    std::optional<absl::Status> status;  // Set once the handler has finished.
  };

  // `wake` tells the serving thread of a change. It is null where the handler runs on that thread,
  // and Write then keeps a copy of the message instead of waiting.
  Reply(std::optional<int64_t> deadline_ns, std::function<void()> wake);

  bool Write(std::string_view message) override;
  bool cancelled() const override;
  void Cancel() override;
  std::optional<int64_t> time_left_ns() const override;

  // Only the first status counts.
  void Finish(absl::Status status);

  // These two are for the serving thread. Take fills `out` as far as it can, and returns how far.
  State state() const;
  size_t Take(std::span<char> out);

 private:
  const std::optional<int64_t> deadline_ns_;
  const std::function<void()> wake_;

  mutable Mutex mutex_;
  CondVar taken_;
  std::string copied_ ABSL_GUARDED_BY(mutex_);
  std::string_view lent_ ABSL_GUARDED_BY(mutex_);  // A waiting writer's. It follows `copied_`.
  bool cancelled_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<absl::Status> status_ ABSL_GUARDED_BY(mutex_);
};

// Runs a handler, which may run out of memory.
absl::Status Handle(const Method& method, std::string_view request, Call& call);

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_GRPC_REPLY_H_
