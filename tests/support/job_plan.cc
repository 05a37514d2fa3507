#include "tests/support/job_plan.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/support/rng.h"

namespace profctl::testing {
namespace {

using trace::Kind;
using Type = Action::Type;

constexpr int kLayers = 4;
constexpr int kMicrobatches = 6;

// Writes one rank's actions. Times are shares of a healthy step.
class Planner {
 public:
  Planner(const JobSpec& spec, JobPlan& job, int rank)
      : spec_(spec), job_(job), rank_(rank), plan_(job.ranks[rank]) {
    plan_.replica = rank;
  }

  void Plan() {
    switch (spec_.topology) {
      case Topology::kData:
      case Topology::kUnmarked:
        return Train(Group("dp", 0, spec_.ranks));
      case Topology::kPytorch:
        return Pytorch();
      case Topology::kTensor:
        return Tensor();
      case Topology::kPipeline:
        return Pipeline();
      case Topology::kRoles:
        return Roles();
    }
  }

 private:
  void Train(int group, int layer_group = -1) {
    Load("load_batch");
    Forward(kLayers, 1, layer_group);
    Backward(kLayers, 1, layer_group);
    Meet("all_reduce", group, 0.07);
    Optimize();
  }

  void Pytorch() {
    const int group = Group("0", 0, spec_.ranks);
    Load("data_loading");
    Forward(kLayers, 1);
    Begin("backward", Kind::kPhase, 0.004);
    for (int layer = 0; layer < kLayers; ++layer) {
      BackwardLayer(1);
      Meet("gloo:all_reduce", group, 0.06, Type::kLaunch);
    }
    plan_.actions.push_back({.type = Type::kAwait, .channel = group});
    End();
    Optimize();
  }

  void Tensor() {
    const int width = spec_.ranks >= 16 && spec_.ranks % 4 == 0 ? 4 : 2;
    plan_.replica = rank_ / width;
    const int data =
        Group(absl::StrCat("dp", rank_ % width), rank_ % width, spec_.ranks / width, width);
    Train(data, Group(absl::StrCat("tp", plan_.replica), plan_.replica * width, width));
  }

  // All forward passes, then all backward ones.
  void Pipeline() {
    const int stage = rank_ % kStages;
    const bool first = stage == 0;
    const bool last = stage == kStages - 1;
    constexpr double kScale = double{kLayers} / (kMicrobatches + kStages - 1);
    constexpr double kSend = 0.002;
    plan_.role = absl::StrCat("stage", stage);
    plan_.replica = rank_ / kStages;
    if (first) Load("load_batch");
    for (int batch = 0; batch < kMicrobatches; ++batch) {
      if (!first) Meet("receive", Pair(rank_ - 1, rank_), kSend);
      Forward(1, kScale);
      if (!last) Meet("send", Pair(rank_, rank_ + 1), kSend);
    }
    if (last) Leaf("loss", 0.005);
    for (int batch = 0; batch < kMicrobatches; ++batch) {
      if (!last) Meet("receive", Pair(rank_ + 1, rank_), kSend);
      Backward(1, kScale);
      if (!first) Meet("send", Pair(rank_, rank_ - 1), kSend);
    }
    if (spec_.ranks > kStages) {
      Meet("all_reduce", Group(absl::StrCat("dp", stage), stage, spec_.ranks / kStages, kStages),
           0.04);
    }
    Optimize();
  }

  void Roles() {
    const int trainers = spec_.ranks / 2;
    if (rank_ < trainers) {
      plan_.role = "trainer";
      Train(Group("trainers", 0, trainers));
    } else {
      plan_.role = "scorer";
      Load("load_batch");
      Forward(kLayers, 1.5);
      Leaf("score", 0.1);
    }
    Meet("all_gather", Group("world", 0, spec_.ranks), 0.02);
  }

  void Load(std::string_view name) {
    Begin(name, Kind::kPhase, 0.001);
    Begin("read", Kind::kSpan, 0.001);
    plan_.actions.push_back({Type::kRead, {Kind::kSpan, "read"}, Ns(0.004)});
    End();
    Leaf("decode", 0.009);
    End();
  }

  void Forward(int layers, double scale, int group = -1) {
    Begin("forward", Kind::kPhase, 0.001 * layers * scale);
    for (int layer = 0; layer < layers; ++layer) {
      Begin("layer", Kind::kSpan, 0.001 * scale);
      Leaf("matmul", 0.06 * scale);
      if (group >= 0) Meet("tp_all_reduce", group, 0.008);
      Leaf("norm", 0.01 * scale);
      End();
    }
    End();
  }

  void Backward(int layers, double scale, int group = -1) {
    Begin("backward", Kind::kPhase, 0.001 * layers * scale);
    for (int layer = 0; layer < layers; ++layer) {
      BackwardLayer(scale);
      if (group >= 0) Meet("tp_all_reduce", group, 0.008);
    }
    End();
  }

  void BackwardLayer(double scale) {
    Begin("layer_backward", Kind::kSpan, 0.001 * scale);
    Leaf("norm_backward", 0.015 * scale);
    Leaf("matmul_backward", 0.12 * scale);
    End();
  }

  void Optimize() {
    Begin("optimizer", Kind::kPhase, 0.05);
    End();
    if (spec_.fillers == 0) return;
    Begin("small_ops", Kind::kSpan, 0);
    plan_.actions.push_back({.type = Type::kFill});
    End();
  }

  double Ns(double share) const { return share * static_cast<double>(spec_.step_ns); }

  void Begin(std::string_view name, Kind kind, double own) {
    plan_.actions.push_back({Type::kBegin, {kind, name}});
    if (own > 0) plan_.actions.push_back({Type::kWork, {kind, name}, Ns(own)});
  }

  void End() { plan_.actions.push_back({.type = Type::kEnd}); }

  void Leaf(std::string_view name, double own) {
    Begin(name, Kind::kSpan, own);
    End();
  }

  void Meet(std::string_view name, int channel, double transfer, Type type = Type::kCommunicate) {
    const Kind kind = spec_.topology == Topology::kUnmarked ? Kind::kSpan : Kind::kCollective;
    const int occurrence = occurrences_[channel]++;
    plan_.actions.push_back({type, {kind, name}, Ns(transfer), channel, occurrence});
    job_.channels[channel].occurrences =
        std::max(job_.channels[channel].occurrences, occurrence + 1);
  }

  int Group(std::string name, int first, int count, int stride = 1) {
    Channel channel{.group = std::move(name)};
    for (int i = 0; i < count; ++i) channel.ranks.push_back(first + i * stride);
    return Find(std::move(channel));
  }

  int Pair(int from, int to) { return Find({"pp", {from, to}, /*pair=*/true}); }

  int Find(Channel channel) {
    for (size_t i = 0; i < job_.channels.size(); ++i) {
      const Channel& known = job_.channels[i];
      if (known.ranks == channel.ranks && known.group == channel.group) return static_cast<int>(i);
    }
    job_.channels.push_back(std::move(channel));
    return static_cast<int>(job_.channels.size()) - 1;
  }

  const JobSpec& spec_;
  JobPlan& job_;
  int rank_;
  RankPlan& plan_;
  std::map<int, int> occurrences_;  // So far, by channel.
};

}  // namespace

JobPlan PlanJob(const JobSpec& spec) {
  JobPlan job;
  job.ranks.resize(spec.ranks);
  for (int rank = 0; rank < spec.ranks; ++rank) Planner(spec, job, rank).Plan();
  job.replicas = job.ranks.back().replica + 1;
  job.buffered_sends = Rng(spec.seed).For("buffered").Below(2) == 1;
  return job;
}

}  // namespace profctl::testing
