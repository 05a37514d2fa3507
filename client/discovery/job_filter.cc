#include "client/discovery/job_filter.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"

namespace profctl::client {
namespace {

bool IsSlurmId(std::string_view job) {
  return !job.empty() && job[0] != '0' && std::ranges::all_of(job, absl::ascii_isdigit);
}

}  // namespace

void JobFilter::Notice(const std::string& job) {
  if (!job_ && job == hint_) job_ = job;
}

bool JobFilter::Wants(const JobEvidence& evidence) const {
  if (job_) return evidence.is ? evidence.is == job_ : evidence.is_not != job_;
  if (hint_ && !evidence.slurm_job.empty()) return evidence.slurm_job == hint_;
  return !hint_ || !evidence.is || evidence.is == hint_ || !IsSlurmId(*hint_) ||
         !IsSlurmId(*evidence.is);
}

JobFilter JobFilter::Narrowed(const std::optional<std::string>& job) const {
  JobFilter narrowed = *this;
  if (job) narrowed.job_ = job;
  return narrowed;
}

}  // namespace profctl::client
