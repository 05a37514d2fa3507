#include "analysis/summary/name_budget.h"

#include "absl/hash/hash.h"
#include "absl/strings/str_split.h"
#include "trace/stats/op_stats.h"

namespace profctl::analysis {
namespace {

using trace::Kind;
using trace::OpStats;

constexpr size_t kMaxBytes = 32 << 20;

}  // namespace

bool NameBudget::Table::Admit(size_t worker, std::string_view name) {
  const size_t hash = absl::HashOf(name);
  if (hashes_.contains(hash)) return true;
  Use& use = uses_[worker];
  const auto share = [this](size_t all) { return uses_.size() == 1 ? all : all - (all / 10); };
  if (hashes_.size() == OpStats::kMaxNames || bytes_ + name.size() > kMaxBytes ||
      use.names == share(OpStats::kMaxNames) || use.bytes + name.size() > share(kMaxBytes)) {
    use.exceeded = true;
    return false;
  }
  hashes_.insert(hash);
  bytes_ += name.size();
  ++use.names;
  use.bytes += name.size();
  return true;
}

bool NameBudget::Admit(size_t worker, const trace::Name& name) {
  if (name.kind == Kind::kSample) {
    for (const std::string_view frame : absl::StrSplit(name.text, trace::kFrameSeparator)) {
      if (!functions_.Admit(worker, frame)) return false;
    }
    return true;
  }
  const bool is_kept = !trace::IsInstant(name.kind) || name.kind == Kind::kProcessCounter ||
                       name.kind == Kind::kAllocation;
  return !is_kept || spans_.Admit(worker, name.text);
}

const trace::EventBatch& NameBudget::Fit(const trace::EventBatch& batch) {
  bool fits = true;
  for (size_t i = 0; i < batch.names.size(); ++i) {
    if (Admit(batch.worker, batch.names[i])) continue;
    if (fits) fitted_ = batch;
    fits = false;
    fitted_.names[i].text = OpStats::kOtherNames;
  }
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): no batch is a temporary.
  return fits ? batch : fitted_;
}

std::vector<size_t> NameBudget::Exceeded() const {
  std::vector<size_t> workers;
  for (size_t i = 0; i < spans_.workers(); ++i) {
    if (spans_.Exceeded(i) || functions_.Exceeded(i)) workers.push_back(i);
  }
  return workers;
}

}  // namespace profctl::analysis
