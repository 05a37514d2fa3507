// Writes the capture of a simulated job, and prints the truth about it.

#include <cstdio>
#include <span>
#include <string>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "tests/support/simulated_job.h"

namespace profctl::testing {
namespace {

constexpr char kUsage[] = R"(Usage: generate_capture [OPTION]... -o FILE

Simulates a job, writes its capture to FILE, and prints the truth as JSON.

  --seed N         the same arguments give the same file (1)
  --ranks N        (8)
  --steps N        whole steps; one more is cut at each edge (50)
  --step-ms N      about how long a healthy step takes (drawn from 10 to 60)
  --topology NAME  data, pytorch, tensor, pipeline, unmarked or roles (data)
  --fault NAME     none; compute, blocked or preempted for one slow rank; several, gc, uneven,
                   stall, stage, input or link (none)
  --size X         the time that the fault adds, as a share of a healthy step; for uneven, the
                   deviation of the work (0.2)
  --culprits A,B   the ranks that have the fault (drawn)
  --where SPAN     the span that has it, such as read, decode, matmul or optimizer (drawn)
  --fillers N      small spans in each step of each rank, 250 ns apart (0)
  --samples        record stacks at 99 Hz
  --allocations    record allocations
  --no-noise       exact times and clocks
)";

template <typename Enum>
bool ParseName(std::string_view text, std::span<const std::string_view> names, Enum& value) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] != text) continue;
    value = static_cast<Enum>(i);
    return true;
  }
  return false;
}

struct Request {
  JobSpec spec;
  Fault fault;
  bool faulty = false;
  std::string path;

  bool SetSwitch(std::string_view flag) {
    spec.samples |= flag == "--samples";
    spec.allocations |= flag == "--allocations";
    spec.noise &= flag != "--no-noise";
    return flag == "--samples" || flag == "--allocations" || flag == "--no-noise";
  }

  bool Set(std::string_view flag, std::string_view value) {
    if (flag == "--seed") return absl::SimpleAtoi(value, &spec.seed);
    if (flag == "--ranks") return absl::SimpleAtoi(value, &spec.ranks);
    if (flag == "--steps") return absl::SimpleAtoi(value, &spec.steps);
    if (flag == "--fillers") return absl::SimpleAtoi(value, &spec.fillers);
    if (flag == "--size") return absl::SimpleAtod(value, &fault.size);
    if (flag == "--topology") return ParseName(value, kTopologyNames, spec.topology);
    if (flag == "--fault") {
      faulty = value != "none";
      return !faulty || ParseName(value, kFaultKindNames, fault.kind);
    }
    if (flag == "--step-ms") {
      double ms = 0;
      if (!absl::SimpleAtod(value, &ms) || !(ms > 0 && ms < 1e6)) return false;
      spec.step_ns = static_cast<int64_t>(ms * 1e6);
    } else if (flag == "--culprits") {
      for (const std::string_view rank : absl::StrSplit(value, ',')) {
        if (!absl::SimpleAtoi(rank, &fault.ranks.emplace_back())) return false;
      }
    } else if (flag == "--where") {
      fault.where = value;
    } else if (flag == "-o" || flag == "--output") {
      path = value;
    } else {
      return false;
    }
    return true;
  }
};

int Main(int argc, char** argv) {
  Request request;
  for (int i = 1; i < argc; ++i) {
    const std::string_view flag = argv[i];
    if (flag == "--help" || flag == "-h") {
      std::fputs(kUsage, stdout);
      return 0;
    }
    if (request.SetSwitch(flag)) continue;
    const char* value = ++i < argc ? argv[i] : "";
    if (!request.Set(flag, value)) {
      std::fprintf(stderr, "generate_capture: cannot use %s '%s'; see --help\n", argv[i - 1],
                   value);
      return 2;
    }
  }
  if (request.path.empty()) {
    std::fputs("generate_capture: give the output with -o FILE; see --help\n", stderr);
    return 2;
  }
  if (request.faulty) request.spec.faults.push_back(request.fault);
  const absl::StatusOr<Truth> truth = SimulateJob(request.spec, request.path);
  if (!truth.ok()) {
    std::fprintf(stderr, "generate_capture: %s\n", std::string(truth.status().message()).c_str());
    return absl::IsInvalidArgument(truth.status()) ? 2 : 1;
  }
  std::puts(TruthJson(*truth).c_str());
  return 0;
}

}  // namespace
}  // namespace profctl::testing

int main(int argc, char** argv) { return profctl::testing::Main(argc, argv); }
