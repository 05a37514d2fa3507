// The process's limit on open files, of which each worker's connection takes one. Thread-safe.

#ifndef PROFCTL_CLIENT_TRANSPORT_DESCRIPTORS_H_
#define PROFCTL_CLIENT_TRANSPORT_DESCRIPTORS_H_

#include <cstddef>

#include "absl/status/status.h"

namespace profctl::client {

// Raises the soft limit to the hard one. Programs started afterwards inherit that.
void RaiseDescriptorLimit();

// Fails with FailedPrecondition, giving the limit that it would take, if that of this process has
// no room for connections to so many workers.
absl::Status CheckDescriptors(size_t workers);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_TRANSPORT_DESCRIPTORS_H_
