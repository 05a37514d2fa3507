#include "server/service/request.h"

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "agent/worker/description.h"
#include "base/text.h"
#include "base/version.h"
#include "profctl/v1/profiler.pb.h"
#include "trace/chunk/chunk_format.h"
#include "trace/file/messages.h"

namespace profctl::server {
namespace {

constexpr int64_t kMaxLeadNs = 60'000'000'000;

}  // namespace

absl::StatusOr<agent::ConsumerOptions> ReadRequest(const v1::ProfileRequest& request,
                                                   int64_t now_ns) {
  const double seconds = request.opts().duration();
  if (const bool valid = seconds > 0 && seconds <= trace::kMaxDurationSeconds; !valid) {
    return absl::InvalidArgumentError(absl::StrCat("opts.duration is ", seconds,
                                                   ", and must be more than 0 and at most ",
                                                   trace::kMaxDurationSeconds, " seconds"));
  }
  if (!v1::ProfileRequest::Encoding_IsValid(request.encoding())) {
    return absl::InvalidArgumentError(absl::StrCat(
        "encoding ", static_cast<int>(request.encoding()), " is unknown to this agent"));
  }
  if (request.config().sample_hz() > trace::kMaxSampleHz) {
    return absl::InvalidArgumentError(
        absl::StrCat("config.sample_hz must be at most ", trace::kMaxSampleHz));
  }
  agent::ConsumerOptions options{
      .categories = trace::CategoriesOf(request.opts(), request.config(), request.all_available()),
      .duration_ns = static_cast<int64_t>(seconds * 1e9),
      .sample_hz = request.config().sample_hz(),
      .is_patient = request.large_job()};
  options.optional_categories =
      options.categories & ~trace::CategoriesOf(request.opts(), request.config(), false);
  if (request.has_start_ns()) {
    if (!trace::IsValidTime(request.start_ns()) || request.start_ns() > now_ns + kMaxLeadNs) {
      return absl::InvalidArgumentError(
          "start_ns must be at most a minute ahead of the time that the Clock call gives");
    }
    options.start_ns = request.start_ns();
  }
  return options;
}

void ListSources(const v1::ProfileRequest& request, const agent::Consumer& consumer,
                 v1::CaptureStarted& started) {
  const uint32_t by_name = trace::CategoriesOf(request.opts(), request.config(), false);
  for (const auto& [info, field, category] : consumer.sources()) {
    if (info.method.empty() && field != nullptr && (category & by_name) != 0) {
      v1::Unavailable& unavailable = *started.add_unavailable();
      unavailable.set_name(field);
      unavailable.set_reason(ToValidUtf8(info.note));
      continue;
    }
    agent::DescribeSource(info, *started.add_sources());
  }

  const auto lacks = [&started](bool asked, std::string_view name, std::string_view what) {
    if (!asked) return;
    v1::Unavailable& unavailable = *started.add_unavailable();
    unavailable.set_name(name);
    unavailable.set_reason(absl::StrCat("agent ", kVersion, " has no ", what));
  };
  const v1::ProfilerConfig& config = request.config();
  lacks(!config.state().empty() && config.state() != "CPU" && config.state() != "KINETO",
        absl::StrCat("state ", config.state()), "such state");
  for (const auto& [key, value] : config.experimental()) {
    lacks(true, absl::StrCat("experimental ", key), "such option");
  }
}

}  // namespace profctl::server
