#include "client/capture/request.h"

#include <filesystem>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "base/system_clock.h"
#include "base/version.h"
#include "trace/file/messages.h"

namespace profctl::client {

absl::Status CheckOptions(const CaptureOptions& options) {
  const Sources& sources = options.sources;
  if (options.duration_ns <= 0 ||
      static_cast<double>(options.duration_ns) > trace::kMaxDurationSeconds * 1e9) {
    return absl::InvalidArgumentError(
        absl::StrCat(options.mode == Mode::kSnapshot ? "--last" : "the duration",
                     " must be more than 0 and at most 24 hours"));
  }
  if (options.num_steps > 0 && !sources.step) {
    return absl::InvalidArgumentError("--num-steps needs steps, which --no-step switches off");
  }
  if (!sources.step && !sources.kernel && !sources.extended && !sources.gpu && !sources.sample) {
    return absl::InvalidArgumentError("--no-step and --no-kernel leave nothing to record");
  }
  if (std::error_code ignored;
      !options.shared_dir.empty() && !std::filesystem::is_directory(options.shared_dir, ignored)) {
    return absl::InvalidArgumentError(
        absl::StrCat("--shared-dir: ", options.shared_dir, " is not a folder"));
  }
  return absl::OkStatus();
}

v1::ProfileRequest MakeRequest(const CaptureOptions& options) {
  const Sources& sources = options.sources;
  v1::ProfileRequest request;
  request.set_encoding(v1::ProfileRequest::ENCODING_CHUNKS);
  request.set_all_available(sources.all);
  v1::TraceOpts& opts = *request.mutable_opts();
  opts.set_duration(static_cast<double>(options.duration_ns) / 1e9);
  opts.set_use_step_profiler(sources.step);
  opts.set_use_kernel_profiler(sources.kernel);
  opts.set_use_extended_profiler(sources.extended);
  opts.set_use_gpu_profiler(sources.gpu);
  opts.set_use_sample_profiler(sources.sample);
  v1::ProfilerConfig& config = *request.mutable_config();
  config.set_report_input_shapes(sources.shapes);
  config.set_profile_memory(sources.memory);
  config.set_sample_hz(sources.sample_hz);
  config.set_with_stack(sources.stack);
  config.set_with_flops(sources.flops);
  config.set_with_modules(sources.modules);
  return request;
}

v1::FileHeader MakeHeader(const CaptureOptions& options) {
  const v1::ProfileRequest request = MakeRequest(options);
  v1::FileHeader header;
  header.set_writer_version(kVersion);
  header.set_time_ns(MonotonicNs());
  header.set_wall_ns(WallNs());
  *header.mutable_opts() = request.opts();
  *header.mutable_config() = request.config();
  header.set_all_available(request.all_available() || options.mode == Mode::kDump);
  header.set_snapshot(options.mode == Mode::kSnapshot);
  header.set_num_steps(options.num_steps);
  for (const trace::RankRange& wanted : WantedRanks(options.targets)) {
    trace::ToMessage(wanted, *header.add_wanted_ranks());
  }
  return header;
}

}  // namespace profctl::client
