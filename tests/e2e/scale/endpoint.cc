#include "tests/e2e/scale/endpoint.h"

#include <unistd.h>

#include <array>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/support/rng.h"
#include "trace/file/messages.h"
#include "trace/model/step_summary.h"

namespace profctl::testing {
namespace {

constexpr int kRanksOnAHost = 8;
constexpr int kOps = 96;  // Collectives included.
constexpr std::array<std::string_view, 5> kOpNames = {"matmul", "add", "relu", "norm", "copy"};
constexpr int kTensorRanks = 8;
constexpr int kStages = 4;
constexpr int kReplicaRanks = kTensorRanks * kStages;

// These are shares of a step.
constexpr double kOpShare = 0.0045;
constexpr double kOptimizerBegins = 0.85;
constexpr double kOptimizerEnds = 0.99;

double LoadedAt(int rank, const Rng& rng) {
  return (rank == Job::kStraggler ? 0.35 : 0.1) + rng.Uniform(0, 0.005);
}

struct Collective {
  std::string_view group;
  double ends;
};

// The straggler holds up its tensor group, that its replica, and that the whole job.
std::vector<Collective> CollectivesOf(const Endpoint& endpoint) {
  if (!endpoint.has_groups()) return {{"dp", kOptimizerBegins}};
  return {{"tp", endpoint.rank < kTensorRanks ? 0.81 : 0.56},
          {"pp", endpoint.rank < kReplicaRanks ? 0.82 : 0.57},
          {"dp", kOptimizerBegins}};
}

std::string GroupName(const Endpoint& endpoint, std::string_view group) {
  const int rank = endpoint.rank;
  if (!endpoint.has_groups()) return std::string(group);
  if (group == "tp") return absl::StrCat(group, rank / kTensorRanks);
  if (group == "dp") return absl::StrCat(group, rank % kReplicaRanks);
  return absl::StrCat(group, (rank / kReplicaRanks * kTensorRanks) + (rank % kTensorRanks));
}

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
  if (!has_groups()) return;
  const auto define = [&](std::string_view name, int first, int stride, uint32_t count) {
    trace::RankList ranks;
    ranks.Add({first, stride, count});
    v1::Group& group = *worker.add_groups();
    group.set_name(GroupName(*this, name));
    trace::ToMessage(ranks, group);
  };
  define("tp", rank - (rank % kTensorRanks), 1, kTensorRanks);
  define("pp", rank - (rank % kReplicaRanks) + (rank % kTensorRanks), kTensorRanks, kStages);
  define("dp", rank % kReplicaRanks, kReplicaRanks, world_size / kReplicaRanks);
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
  double share = LoadedAt(endpoint.rank, rng);
  const std::vector<Collective> collectives = CollectivesOf(endpoint);
  encoder.End(at(share));
  begin({Kind::kPhase, "forward"}, share);
  for (int op = 0; op < kOps - std::ssize(collectives); ++op) {
    begin({Kind::kSpan, kOpNames[op % kOpNames.size()]}, share + 0.0001);
    share += kOpShare + rng.For(op).Uniform(-0.0005, 0.0005);
    encoder.End(at(share));
  }
  encoder.End(at(share));
  for (const auto& [group, ends] : collectives) {
    const std::string name = GroupName(endpoint, group);
    begin({Kind::kCollective, "all_reduce"}, std::exchange(share, ends),
          {{trace::kGroupArg, std::string_view(name)}, {trace::kSequenceArg, int64_t{step}}});
    encoder.End(at(ends));
  }
  begin({Kind::kPhase, "optimizer"}, kOptimizerBegins);
  encoder.End(at(kOptimizerEnds));
  encoder.End(at(0.999));
}

std::string Job::Summarize(const Endpoint& endpoint, int first, int end) const {
  using Part = trace::SummaryPart::Kind;
  const std::vector<Collective> collectives = CollectivesOf(endpoint);
  trace::StepSummaries summaries{.parts = {{},
                                           {Part::kPhase, "load_batch"},
                                           {Part::kPhase, "forward"},
                                           {Part::kPhase, "optimizer"}}};
  for (const Collective& each : collectives)
    summaries.parts.push_back({Part::kGroupWait, GroupName(endpoint, each.group)});
  summaries.steps.reserve(end - first);
  for (int number = first; number < end; ++number) {
    const Rng rng = Rng(endpoint.rank).For(number);
    const int64_t began_ns = endpoint.ClockAt(StartOf(number));
    trace::StepSummary& step = summaries.steps.emplace_back(
        trace::StepSummary{.number = number,
                           .start_ns = began_ns,
                           .ns = endpoint.ClockAt(StartOf(number + 1)) - began_ns,
                           .flags = trace::StepSummary::kHasSplit,
                           .collectives = std::ssize(collectives)});
    int64_t used_ns = 0;
    const auto fill = [&](size_t part, double until) {
      const auto ns = static_cast<int64_t>(until * static_cast<double>(step.ns)) - used_ns;
      step.parts[part] = {ns, summaries.parts[part].is_wait() ? 0 : ns};
      step.collective_ns += summaries.parts[part].is_wait() ? ns : 0;
      used_ns += ns;
    };
    const double loaded = LoadedAt(endpoint.rank, rng);
    fill(1, loaded);
    fill(2, loaded + (kOpShare * (kOps - static_cast<int>(collectives.size()))) +
                rng.For(0).Uniform(-0.005, 0.005));
    for (size_t i = 0; i < collectives.size(); ++i) fill(4 + i, collectives[i].ends);
    fill(3, kOptimizerEnds);
    fill(0, 1);
  }
  return trace::Encode(summaries);
}

}  // namespace profctl::testing
