#include "client/watch/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/exposer.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <algorithm>
#include <exception>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "rpc/address.h"
#include "trace/model/limits.h"

namespace profctl::client::watch {
namespace {

constexpr size_t kMaxFindingSeries = 8;
constexpr size_t kMaxRanksInLabel = 8;
constexpr size_t kMaxLabelBytes = 100;

double Seconds(int64_t ns) { return static_cast<double>(ns) / 1e9; }

// Six to each power of ten, from 100 microseconds to 1,000 seconds.
prometheus::Histogram::BucketBoundaries StepBuckets() {
  prometheus::Histogram::BucketBoundaries buckets;
  for (int us = 10; us <= 10'000'000; us *= 10) {
    for (const int times : {10, 15, 20, 30, 50, 70}) buckets.push_back(times * us / 1e6);
  }
  buckets.push_back(1000);
  return buckets;
}

prometheus::Labels LabelsOf(const Incident& incident) {
  const analysis::Finding& finding = *incident.finding;
  std::vector<int32_t> ranks;
  ranks.reserve(finding.workers.size());
  for (const size_t worker : finding.workers)
    ranks.push_back(incident.summary->info.workers[worker].rank);
  if (finding.hang) ranks = finding.hang->ranks;
  const bool is_cut = ranks.size() > kMaxRanksInLabel;
  if (is_cut) ranks.resize(kMaxRanksInLabel);
  return {{"kind", std::string(analysis::kFindingKindNames[static_cast<size_t>(finding.kind)])},
          {"cause", std::string(analysis::kCauseNames[static_cast<size_t>(finding.cause)])},
          {"ranks", absl::StrCat(absl::StrJoin(ranks, ","), is_cut ? ",..." : "")},
          {"where", ToValidUtf8(finding.where.substr(0, kMaxLabelBytes))}};
}

// A step with no finding and no routine in it.
int64_t ProductiveNs(const analysis::Verdict& verdict, const trace::WorkerInfo& pacesetter) {
  int64_t ns = verdict.mean_step_ns;
  for (const analysis::Finding& finding : verdict.findings) ns -= finding.cost_ns_per_step;
  return std::clamp<int64_t>(ns, 0,
                             UsualStepNs(pacesetter.recent_step_ns).value_or(trace::kMaxTimeNs));
}

class ServedMetrics final : public Metrics {
 public:
  // Throws if it cannot listen.
  explicit ServedMetrics(rpc::Address address)
      : address_(std::move(address)), exposer_(address_.ToString()) {
    address_.port = exposer_.GetListeningPorts().at(0);
    exposer_.RegisterCollectable(registry_);
  }

  std::string url() const override {
    return absl::StrCat("http://", address_.ToString(), "/metrics");
  }

  void Update(const Judgement& judgement, std::span<const Incident> incidents,
              int64_t now_ns) override {
    const analysis::Verdict& verdict = judgement.summary->verdict;
    SetWorkers(judgement.summary->info);
    for (size_t i = 0; i < std::size(analysis::kVerdictStatusNames); ++i) {
      verdict_.Add({{"status", std::string(analysis::kVerdictStatusNames[i])}})
          .Set(i == static_cast<size_t>(verdict.status) ? 1 : 0);
    }
    const analysis::Breakdown breakdown = verdict.account.breakdown.value_or(analysis::Breakdown());
    for (size_t i = 0; i < breakdown.ns.size(); ++i) {
      parts_.Add({{"part", std::string(absl::StripSuffix(analysis::kStepParts[i].key, "_ns"))}})
          .Set(Seconds(breakdown.ns[i]));
    }
    SetFindings(incidents);
    AddSteps(judgement, now_ns);
  }

  void CountSnapshot() override { snapshots_.Increment(); }
  void CountFailedAlert() override { failed_alerts_.Increment(); }

 private:
  prometheus::Family<prometheus::Gauge>& Gauges(const char* name, const char* help) {
    return prometheus::BuildGauge().Name(name).Help(help).Register(*registry_);
  }
  prometheus::Counter& Counter(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(*registry_).Add({});
  }

  void SetWorkers(const trace::CaptureInfo& info) {
    const int64_t up = std::ranges::count_if(info.workers, &trace::WorkerInfo::recorded);
    int64_t all = std::ssize(info.workers);
    if (info.wanted_ranks.size() == 1 && info.wanted_ranks[0].last == INT32_MAX) {
      for (const trace::WorkerInfo& worker : info.workers)
        all = std::max<int64_t>(all, worker.world_size);
    }
    workers_.Add({{"state", "up"}}).Set(static_cast<double>(up));
    workers_.Add({{"state", "down"}}).Set(static_cast<double>(all - up));
  }

  void SetFindings(std::span<const Incident> incidents) {
    std::map<uint64_t, prometheus::Gauge*> shown;
    int64_t hang_ns = 0;
    for (const Incident& incident : incidents) {
      if (incident.id == 0) continue;
      if (incident.finding->hang) hang_ns = incident.finding->hang->duration_ns;
      if (incident.finding->hang || shown.size() == kMaxFindingSeries) continue;
      // It keeps its first labels, so that a rule sees one series.
      const auto known = shown_.find(incident.id);
      prometheus::Gauge* gauge =
          known != shown_.end() ? known->second : &findings_.Add(LabelsOf(incident));
      shown.emplace(incident.id, gauge).first->second->Set(incident.cost());
    }
    for (const auto& [id, gauge] : std::exchange(shown_, shown)) {
      const auto is_same = [gauge](const auto& each) { return each.second == gauge; };
      if (std::ranges::none_of(shown, is_same)) findings_.Remove(gauge);
    }
    hang_.Set(Seconds(hang_ns));
  }

  void AddSteps(const Judgement& judgement, int64_t now_ns) {
    if (updated_ns_) watched_.Increment(Seconds(now_ns - *updated_ns_));
    const trace::WorkerInfo* const worker = judgement.pacesetter;
    // The clock starts with the first steps, so the wait for a job is no lost time.
    if (updated_ns_ || worker != nullptr) updated_ns_ = now_ns;
    if (worker == nullptr) return;
    const bool is_same =
        std::exchange(pacesetter_id_, judgement.pacesetter_id) == judgement.pacesetter_id;
    const uint64_t before = std::exchange(steps_entered_, worker->steps_entered);
    if (!is_same || before >= steps_entered_) return;
    const uint64_t steps = steps_entered_ - before;
    const std::span<const int64_t> times = worker->recent_step_ns;
    for (const int64_t ns : times.last(std::min<uint64_t>(steps, times.size())))
      steps_.Observe(Seconds(ns));
    const double productive =
        static_cast<double>(steps) * Seconds(ProductiveNs(judgement.summary->verdict, *worker));
    productive_.Increment(std::min(productive, watched_.Value() - productive_.Value()));
  }

  const std::shared_ptr<prometheus::Registry> registry_ = std::make_shared<prometheus::Registry>();
  prometheus::Histogram& steps_ = prometheus::BuildHistogram()
                                      .Name("profctl_step_seconds")
                                      .Help("The job's step times.")
                                      .Register(*registry_)
                                      .Add({}, StepBuckets());
  prometheus::Family<prometheus::Gauge>& parts_ =
      Gauges("profctl_step_part_seconds", "The mean recent step, in parts that add up to it.");
  prometheus::Family<prometheus::Gauge>& findings_ =
      Gauges("profctl_finding_cost_ratio", "The share of a step that a lasting finding costs.");
  prometheus::Family<prometheus::Gauge>& verdict_ =
      Gauges("profctl_verdict", "1 for the status of the last verdict.");
  prometheus::Family<prometheus::Gauge>& workers_ =
      Gauges("profctl_workers", "Workers that answer, and that do not.");
  prometheus::Gauge& hang_ =
      Gauges("profctl_hang_seconds", "How long the job has hung, or 0.").Add({});
  prometheus::Counter& watched_ =
      Counter("profctl_watched_seconds_total", "The time since the job's first steps were seen.");
  prometheus::Counter& productive_ = Counter(
      "profctl_productive_seconds_total", "The part of that in steps, less findings and routines.");
  prometheus::Counter& snapshots_ = Counter("profctl_snapshots_total", "Snapshots written.");
  prometheus::Counter& failed_alerts_ =
      Counter("profctl_failed_alerts_total", "Alerts whose command failed or hung.");

  std::map<uint64_t, prometheus::Gauge*> shown_;  // By incident.
  std::optional<int64_t> updated_ns_;
  uint64_t pacesetter_id_ = 0;
  uint64_t steps_entered_ = 0;
  rpc::Address address_;
  prometheus::Exposer exposer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Metrics>> Metrics::Serve(std::string_view address) {
  absl::StatusOr<rpc::Address> parsed = rpc::Address{"127.0.0.1"};
  if (uint32_t port = 0;
      absl::SimpleAtoi(absl::StripPrefix(address, ":"), &port) && port <= UINT16_MAX) {
    parsed->port = port;
  } else if (parsed = rpc::ParseAddress(address); !parsed.ok() || !parsed->port) {
    return absl::InvalidArgumentError(
        absl::StrCat("--metrics '", address, "' is not PORT or HOST:PORT"));
  }
  try {
    return std::make_unique<ServedMetrics>(*parsed);
  } catch (const std::exception&) {
    return absl::UnavailableError(
        absl::StrCat("--metrics: cannot listen on ", parsed->ToString(),
                     "; the port may be in use, or the address not this host's"));
  }
}

}  // namespace profctl::client::watch
