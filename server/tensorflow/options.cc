#include "server/tensorflow/options.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "profctl/v1/tensorflow_profiler.pb.h"
#include "trace/chunk/chunk_format.h"
#include "trace/file/messages.h"

namespace profctl::server {
namespace {

constexpr int64_t kMaxLeadNs = 60'000'000'000;
constexpr auto kMaxDurationMs = static_cast<uint64_t>(trace::kMaxDurationSeconds * 1000);

uint32_t CategoriesOf(const v1::TfProfileOptions& opts) {
  const bool defaults = opts.version() == 0;
  const uint32_t host = defaults ? 2 : opts.host_tracer_level();
  uint32_t categories = 0;
  if (host >= 1)
    categories |= trace::kInstantCategory | trace::kStepCategory | trace::kKernelCategory;
  if (host >= 2) categories |= trace::kOperatorCategory;
  if (host >= 3) categories |= trace::kExtendedCategory;
  if (defaults || opts.device_tracer_level() > 0) categories |= trace::kGpuCategory;
  return categories;
}

}  // namespace

absl::StatusOr<agent::ConsumerOptions> ReadTensorFlowRequest(const v1::TfProfileRequest& request,
                                                             const agent::Clock& clock,
                                                             std::optional<int64_t> time_left_ns,
                                                             std::vector<std::string>& warnings) {
  const v1::TfProfileOptions& opts = request.opts();
  const uint64_t duration_ms = opts.duration_ms() != 0 ? opts.duration_ms() : request.duration_ms();
  if (duration_ms == 0 || duration_ms > kMaxDurationMs) {
    return absl::InvalidArgumentError(absl::StrCat("opts.duration_ms is ", duration_ms,
                                                   ", and must be from 1 to ", kMaxDurationMs));
  }
  agent::ConsumerOptions options{.categories = CategoriesOf(opts),
                                 .duration_ns = static_cast<int64_t>(duration_ms) * 1'000'000};
  options.optional_categories = trace::kGpuCategory;
  if (options.categories == 0) {
    return absl::InvalidArgumentError(
        "opts.host_tracer_level and opts.device_tracer_level are both 0, which records nothing");
  }
  if (opts.python_tracer_level() > 0) {
    warnings.emplace_back(
        "python_tracer_level is ignored: the agent does not trace Python calls; use `profctl "
        "capture --sample`");
  }

  const auto start_wall_ns = std::min<uint64_t>(opts.start_timestamp_ns(), trace::kMaxTimeNs);
  const int64_t lead_ns = static_cast<int64_t>(start_wall_ns) - clock.WallNs();
  if (lead_ns <= 0) return options;
  if (lead_ns > kMaxLeadNs || (time_left_ns && lead_ns + options.duration_ns > *time_left_ns)) {
    warnings.push_back(absl::StrCat(
        "recording began at once: start_timestamp_ns was ", FormatDuration(lead_ns),
        " ahead of the worker's wall clock, which is over a minute or too late for the call's "
        "deadline; check the delay, and the clocks of both hosts"));
  } else {
    options.start_ns = clock.NowNs() + lead_ns;
  }
  return options;
}

}  // namespace profctl::server
