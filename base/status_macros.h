// Returns early from a function that gives absl::Status or absl::StatusOr, if a call fails.
//
//   RETURN_IF_ERROR(file.Write(bytes));
//   ASSIGN_OR_RETURN(const Config config, ReadConfig(path));
//
// ASSIGN_OR_RETURN expands to several statements, so it needs braces under an `if` or a loop.

#ifndef PROFCTL_BASE_STATUS_MACROS_H_
#define PROFCTL_BASE_STATUS_MACROS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define RETURN_IF_ERROR(...)                                                                   \
  do {                                                                                         \
    if (absl::Status failure_or_ok = (__VA_ARGS__); !failure_or_ok.ok()) return failure_or_ok; \
  } while (false)

#define ASSIGN_OR_RETURN(target, ...) \
  PROFCTL_ASSIGN_VIA(PROFCTL_NUMBERED(status_or_, __LINE__), target, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define PROFCTL_ASSIGN_VIA(result, target, ...)        \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) return std::move(result).status(); \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define PROFCTL_NUMBERED(name, number) PROFCTL_PASTED(name, number)
#define PROFCTL_PASTED(name, number) name##number

#endif  // PROFCTL_BASE_STATUS_MACROS_H_
