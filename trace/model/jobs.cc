#include "trace/model/jobs.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace profctl::trace {
namespace {

// More notes than this would bury the rest of a summary.
constexpr size_t kMaxJobNotes = 4;
// Bounds the search for a worker's first ancestor, since a file may claim parents in a circle.
constexpr int kMaxGenerations = 8;

using JobWorkers = std::vector<WorkerInfo*>;
using ByProcess = std::map<std::pair<std::string_view, int32_t>, const WorkerInfo*>;

// The worker itself, or the worker that forked it, and so on.
const WorkerInfo& FirstAncestor(const WorkerInfo& worker, const ByProcess& processes) {
  const WorkerInfo* ancestor = &worker;
  for (int i = 0; i < kMaxGenerations; ++i) {
    const auto parent = processes.find({ancestor->host, ancestor->origin.parent_pid});
    if (parent == processes.end()) break;
    ancestor = parent->second;
  }
  return *ancestor;
}

// Something that workers of one job have in common.
struct JobTrait {
  std::string_view name;
  // Whether all workers of a job always share it. Otherwise only those of one launcher may.
  bool is_job_wide;
  std::string (*of)(const WorkerInfo& worker, const WorkerInfo& ancestor);
};

// The most reliable comes first.
constexpr JobTrait kJobTraits[] = {
    {"MASTER_PORT", true,
     [](const WorkerInfo& worker, const WorkerInfo&) {
       return absl::StrCat(worker.origin.master_port);
     }},
    {"world size", true,
     [](const WorkerInfo& worker, const WorkerInfo&) { return absl::StrCat(worker.world_size); }},
    {"`profctl run`", false,
     [](const WorkerInfo& worker, const WorkerInfo&) { return worker.origin.run; }},
    {"process tree", false,
     [](const WorkerInfo&, const WorkerInfo& ancestor) {
       return absl::StrCat(ancestor.host, "/", ancestor.origin.parent_pid);
     }},
    {"process tree", false,
     [](const WorkerInfo&, const WorkerInfo& ancestor) {
       return absl::StrCat(ancestor.host, "/", ancestor.pid);
     }},
};

// How many workers have the most common rank, which is the fewest jobs that they can be.
size_t FewestJobs(const JobWorkers& workers) {
  std::map<int32_t, size_t> counts;
  size_t most = 0;
  for (const WorkerInfo* worker : workers) {
    if (worker->rank >= 0) most = std::max(most, ++counts[worker->rank]);
  }
  return most;
}

// The parts come in the order of their first workers.
std::vector<JobWorkers> DivideBy(const JobTrait& trait, const JobWorkers& workers) {
  ByProcess processes;
  for (const WorkerInfo* worker : workers) {
    if (worker->pid > 0) processes.try_emplace({worker->host, worker->pid}, worker);
  }
  std::map<std::string, size_t> indices;
  std::vector<JobWorkers> parts;
  for (WorkerInfo* worker : workers) {
    const auto [index, added] =
        indices.try_emplace(trait.of(*worker, FirstAncestor(*worker, processes)), parts.size());
    if (added) parts.emplace_back();
    parts[index->second].push_back(worker);
  }
  return parts;
}

// Whether each part holds one job's ranks, and no job was cut in two to get there.
bool SeparatesRanks(const std::vector<JobWorkers>& parts, const JobWorkers& workers) {
  size_t ranked = 0;
  for (const JobWorkers& part : parts) {
    const size_t jobs = FewestJobs(part);
    if (jobs > 1) return false;
    ranked += jobs;
  }
  return ranked == FewestJobs(workers);
}

// Workers with no name and no ranks have nothing that could repeat. On one host, they are several
// jobs if they fall into families that each have several members in collectives.
bool AreUnrankedFamilies(const std::vector<JobWorkers>& parts, const JobWorkers& workers) {
  const auto is_unknown_here = [&workers](const WorkerInfo* worker) {
    return worker->job.empty() && worker->rank < 0 && worker->host == workers[0]->host;
  };
  const auto communicates = [](const WorkerInfo* worker) { return !worker->collectives.empty(); };
  return std::ranges::all_of(workers, is_unknown_here) &&
         std::ranges::all_of(parts, [&](const JobWorkers& part) {
           return std::ranges::count_if(part, communicates) > 1;
         });
}

// Adds the names of the traits that divided the workers to `used`.
std::vector<JobWorkers> FindJobs(JobWorkers named_alike, std::set<std::string_view>& used) {
  std::vector<JobWorkers> jobs = {std::move(named_alike)};
  for (const JobTrait& trait : kJobTraits) {
    for (JobWorkers& workers : std::exchange(jobs, {})) {
      const size_t fewest = FewestJobs(workers);
      std::vector<JobWorkers> parts;
      if (fewest != 1) parts = DivideBy(trait, workers);
      if (parts.size() > 1 && (fewest == 0 ? AreUnrankedFamilies(parts, workers)
                                           : trait.is_job_wide || SeparatesRanks(parts, workers))) {
        used.insert(trait.name);
        for (JobWorkers& part : parts) jobs.push_back(std::move(part));
      } else {
        jobs.push_back(std::move(workers));
      }
    }
  }
  return jobs;
}

}  // namespace

std::vector<std::string> TellJobsApart(std::span<WorkerInfo> workers) {
  std::map<std::string, JobWorkers> by_name;
  for (WorkerInfo& worker : workers) {
    // An address that never answered has not said which job it is in.
    if (worker.pid != 0 || worker.rank >= 0) by_name[worker.job].push_back(&worker);
  }
  std::vector<std::string> notes;
  for (const auto& [name, named_alike] : by_name) {
    std::set<std::string_view> used;
    const std::vector<JobWorkers> jobs = FindJobs(named_alike, used);
    const std::string who = name.empty() ? "the workers with no job name"
                                         : absl::StrCat("the workers of the job '", name, "'");
    constexpr std::string_view kAdvice =
        "; give each job its own PROFCTL_JOB, and choose with --job";
    if (jobs.size() > 1) {
      notes.push_back(absl::StrCat(who, " are ", jobs.size(), " jobs by their ",
                                   absl::StrJoin(used, " and "), ", and are judged apart",
                                   kAdvice));
      size_t number = 0;
      for (const JobWorkers& job : jobs) {
        std::string own;
        do {
          own = absl::StrCat(name, "#", ++number);
        } while (by_name.contains(own));
        for (WorkerInfo* worker : job) worker->job = own;
      }
    }
    if (std::ranges::any_of(jobs, [](const JobWorkers& job) { return FewestJobs(job) > 1; })) {
      notes.push_back(absl::StrCat("ranks repeat among ", who,
                                   ", and nothing shows which belong together", kAdvice));
    }
  }
  if (notes.size() > kMaxJobNotes) notes.resize(kMaxJobNotes);
  return notes;
}

}  // namespace profctl::trace
