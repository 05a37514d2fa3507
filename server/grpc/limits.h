// What clients may ask of a worker. docs/reference/limits.md states each of these.

#ifndef PROFCTL_SERVER_GRPC_LIMITS_H_
#define PROFCTL_SERVER_GRPC_LIMITS_H_

#include <cstddef>
#include <cstdint>

namespace profctl::server {

inline constexpr size_t kMaxRequestBytes = 64 << 10;
inline constexpr size_t kMaxMetadataBytes = 8 << 10;
// Metadata beyond this, packed or unpacked, is not even read to its end.
inline constexpr size_t kMaxHeaderBlockBytes = 16 << 10;
// These three are for one connection.
inline constexpr size_t kMaxUnfinishedBytes = 256 << 10;
inline constexpr size_t kMaxUnreadBytes = 256 << 10;
inline constexpr int kMaxStreams = 16;
inline constexpr size_t kMaxCallThreads = 32;

// Connections are also limited to one for every kDescriptorsPerConnection descriptors of
// `ulimit -n`, which leaves some to the calls. One address gets half of them.
inline constexpr size_t kMaxConnections = 128;
inline constexpr size_t kDescriptorsPerConnection = 8;

// A client cancels its own call at its deadline, and so reports the right cause. The worker does
// this much later.
inline constexpr int64_t kDeadlineGraceNs = 1'000'000'000;
inline constexpr int kHandshakeMs = 10'000;
inline constexpr int kIdleMs = 120'000;
// A client that takes no data for this long is dropped. So is one with a call that has sent nothing
// for this long, though it was pinged after kPingAfterMs.
inline constexpr int kUntakenDataMs = 30'000;
inline constexpr int kPingAfterMs = 10'000;

// Whatever a client sends costs points, roughly in proportion to the CPU time that it takes.
inline constexpr int kFramePoints = 1;
inline constexpr int kCallPoints = 20;
inline constexpr int kConnectionPoints = 20;
inline constexpr int kTlsHandshakePoints = 100;
inline constexpr size_t kBytesPerPoint = 256;
// A reader must acknowledge what it is sent, so this many bytes of replies earn its connection a
// point back.
inline constexpr size_t kReplyBytesPerPoint = 4096;

struct Rate {
  int64_t per_second;
  int64_t burst;
};

// A connection is anonymous until the worker has admitted one of its calls other than a health
// check, and authenticated from then on.
inline constexpr size_t kMaxAnonymousBytes = 256 << 10;
inline constexpr Rate kAnonymousAddressRate{500, 10'000};
inline constexpr Rate kAllAnonymousRate{2'000, 20'000};
inline constexpr Rate kAuthenticatedConnectionRate{3'000, 10'000};
// The burst is a thousand captures of the shortest kind.
inline constexpr Rate kAuthenticatedAddressRate{4'000, 100'000};
inline constexpr Rate kAllAuthenticatedRate{6'000, 120'000};
inline constexpr Rate kAcceptRate{1'000, 1'000};  // In connections, refused ones included.

}  // namespace profctl::server

#endif  // PROFCTL_SERVER_GRPC_LIMITS_H_
