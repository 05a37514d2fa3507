#include "tests/e2e/scale/endpoint.h"

#include <unistd.h>

#include <array>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/support/rng.h"

namespace profctl::testing {
namespace {

constexpr int kRanksOnAHost = 8;
constexpr int kOps = 95;
constexpr std::array<std::string_view, 5> kOpNames = {"matmul", "add", "relu", "norm", "copy"};

}  // namespace

Endpoint::Endpoint(int rank, int world_size, std::string fault)
    : rank(rank),
      world_size(world_size),
      fault(std::move(fault)),
      offset_ns(static_cast<int64_t>(Rng(rank).For("offset").Uniform(-10e9, 10e9))),
      drift_ppm(Rng(rank).For("drift").Below(401) - 200) {}

int64_t Endpoint::ClockAt(int64_t ns) const {
  return ns + offset_ns + static_cast<int64_t>(static_cast<double>(ns) * drift_ppm / 1e6);
}

int64_t Endpoint::TrueTimeOf(int64_t clock_ns) const {
  return static_cast<int64_t>(static_cast<double>(clock_ns - offset_ns) / (1 + (drift_ppm / 1e6)));
}

void Endpoint::Describe(v1::Worker& worker) const {
  worker.set_host(absl::StrCat("node", rank / kRanksOnAHost));
  worker.set_pid(getpid());
  worker.set_instance_id((static_cast<uint64_t>(getpid()) << 32) | rank);
  worker.set_job("fleet");
  worker.set_rank(rank);
  worker.set_world_size(world_size);
}

void Job::Encode(const Endpoint& endpoint, int step, trace::ChunkEncoder& encoder) const {
  using trace::Kind;
  const Rng rng = Rng(endpoint.rank).For(step);
  const auto at = [&](double share) {
    return endpoint.ClockAt(StartOf(step) +
                            static_cast<int64_t>(share * static_cast<double>(step_ns)));
  };
  const auto begin = [&](const trace::Name& name, double share,
                         std::initializer_list<trace::Arg> args = {}) {
    encoder.Begin(encoder.Intern(name), at(share));
    std::string bytes;
    for (const trace::Arg& arg : args) trace::AppendArg(bytes, arg);
    encoder.AddArgs(trace::Args(bytes));
  };

  encoder.StartSegment({1, 41, "main"}, /*reopened=*/0, at(0));
  begin({Kind::kStep, trace::kStepName}, 0, {{trace::kStepArg, int64_t{step}}});
  begin({Kind::kSpan, "load_batch"}, 0);
  double share = (endpoint.rank == kStraggler ? 0.35 : 0.1) + rng.Uniform(0, 0.005);
  encoder.End(at(share));
  begin({Kind::kPhase, "forward"}, share);
  for (int op = 0; op < kOps; ++op) {
    begin({Kind::kSpan, kOpNames[op % kOpNames.size()]}, share + 0.0001);
    share += rng.For(op).Uniform(0.004, 0.005);
    encoder.End(at(share));
  }
  encoder.End(at(share));
  begin({Kind::kCollective, "all_reduce"}, share,
        {{trace::kGroupArg, std::string_view("dp")}, {trace::kSequenceArg, int64_t{step}}});
  encoder.End(at(0.85));
  begin({Kind::kPhase, "optimizer"}, 0.85);
  encoder.End(at(0.99));
  encoder.End(at(0.999));
}

}  // namespace profctl::testing
