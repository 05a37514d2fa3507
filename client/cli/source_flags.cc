#include "client/cli/source_flags.h"

#include "trace/file/messages.h"

namespace profctl::cli {

void AddSourceFlags(FlagSet& set, client::Sources& sources) {
  const auto add = [&set](const char* name, bool& value, const char* help) {
    set.Switch(name, value, help).Group(kSourcesGroup);
  };
  add("--step,!--no-step", sources.step, "Steps, their phases and collectives (on by default)");
  add("--kernel,!--no-kernel", sources.kernel,
      "Spans, and their threads' time off the CPU (on by default)");
  add("--extended", sources.extended, "Verbose spans and process counters");
  add("--sample", sources.sample, "Sampled stacks");
  set.Count("--sample-hz", sources.sample_hz, trace::kMaxSampleHz,
            "Sampled stacks, at this rate (default 99, at most 1000)", &sources.sample)
      .Group(kSourcesGroup);
  add("--shapes", sources.shapes, "The shapes and types of ops' inputs and outputs");
  add("--memory", sources.memory, "Allocations");
  add("--stack", sources.stack, "Ops' source locations");
  add("--flops", sources.flops, "Ops' floating-point operations");
  add("--modules", sources.modules, "Ops' module paths");
  add("--all", sources.all, "Whatever each worker has");
  add("--gpu", sources.gpu, "GPU kernels, copies, runtime calls and NVTX ranges");
}

}  // namespace profctl::cli
