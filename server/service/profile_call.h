// The stream of a Profile or Dump call, whatever carries it.

#ifndef PROFCTL_SERVER_SERVICE_PROFILE_CALL_H_
#define PROFCTL_SERVER_SERVICE_PROFILE_CALL_H_

#include <functional>

namespace profctl::v1 {
class ProfileResponse;
}  // namespace profctl::v1

namespace profctl::server {

struct ProfileCall {
  // Blocks until the client has room. Returns false once the stream has closed.
  std::function<bool(const v1::ProfileResponse&)> write;
  std::function<bool()> cancelled;
  // Closes the stream. Called from another thread.
  std::function<void()> cancel;
};

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_SERVICE_PROFILE_CALL_H_
