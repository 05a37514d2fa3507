// Host files as Open MPI, MPICH, DeepSpeed and PBS have them. docs/reference/command.md lists the
// forms.

#ifndef PROFCTL_CLIENT_DISCOVERY_HOST_FILE_H_
#define PROFCTL_CLIENT_DISCOVERY_HOST_FILE_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/discovery/found.h"
#include "rpc/address.h"

namespace profctl::client {

inline constexpr size_t kMaxHostFileBytes = size_t{64} << 20;

// Gives each address once. The error names the line.
absl::StatusOr<std::vector<rpc::Address>> ParseHostFile(std::string_view text);

// "-" is standard input. Every error is InvalidArgument.
absl::StatusOr<FoundHosts> ReadHostFile(const std::string& path);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_HOST_FILE_H_
