// Turns what a stock profiler server delivered into chunks. That can take seconds, so it is made to
// run on a thread of its own.

#ifndef PROFCTL_CLIENT_CAPTURE_STOCK_TRACE_H_
#define PROFCTL_CLIENT_CAPTURE_STOCK_TRACE_H_

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "convert/import/tensorflow/conversion.h"

namespace profctl::client {

struct StockTrace {
  trace::ConvertedWorker worker;
  std::vector<std::string> chunks;
  uint64_t events = 0;
  uint32_t categories = 0;
  std::vector<std::string> notes;
  std::vector<std::string> losses;
};

// The XSpace in a reply to Profile, if it has one.
std::optional<std::string_view> FindXSpace(std::string_view reply);

// Reads the XSpace in `reply`, or else the file at `path`. Scratch files go in `folder`. An error's
// message can follow "its trace".
absl::StatusOr<StockTrace> ReadStockTrace(absl::Cord reply, const std::string& path,
                                          const std::string& folder,
                                          const std::atomic<bool>& cancelled);

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_CAPTURE_STOCK_TRACE_H_
