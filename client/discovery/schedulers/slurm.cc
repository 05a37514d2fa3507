#include "client/discovery/schedulers/slurm.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "client/discovery/schedulers/tool.h"
#include "client/transport/targets.h"

namespace profctl::client {
namespace {

using Row = std::vector<std::string>;

// What the user asked for, without leading zeros.
struct JobId {
  std::string job;  // `12`, `12_3` or `12+1`.
  std::string step;
};

// A job, a task of an array, or a component of a heterogeneous job.
struct Allocation {
  std::string number;  // Its own job id, such as `14`.
  std::string name;    // As squeue shows it: `14`, `12_3`, `12_[4-9]` or `13+1`.
  std::string state;
  std::string nodes;
  std::string reason;

  bool running() const { return state == "RUNNING" || state == "RESIZING" || state == "SIGNALING"; }
};

// Slurm's tools wrap larger numbers round, to those of other jobs.
bool Normalize(std::string& digits) {
  int32_t number = 0;
  if (!std::ranges::all_of(digits, absl::ascii_isdigit) || !absl::SimpleAtoi(digits, &number)) {
    return false;
  }
  digits = absl::StrCat(number);
  return true;
}

absl::StatusOr<JobId> ParseJobId(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  const size_t dot = text.find('.');
  const std::string_view job = text.substr(0, dot);
  const size_t mark = job.find_first_of("_+");
  JobId id{.job = std::string(job.substr(0, mark))};
  bool valid = Normalize(id.job) && id.job != "0";
  if (mark != std::string_view::npos) {
    std::string part(job.substr(mark + 1));
    valid = valid && Normalize(part);
    absl::StrAppend(&id.job, job.substr(mark, 1), part);
  }
  if (dot != std::string_view::npos) {
    id.step = text.substr(dot + 1);
    valid = valid && (id.step == "batch" || id.step == "extern" || id.step == "interactive" ||
                      Normalize(id.step));
  }
  if (valid) return id;
  return absl::InvalidArgumentError(
      absl::StrCat("--slurm-job is '", text.substr(0, 100),
                   "', and must be one job's id as squeue shows it: 12, 12_3, 12+1 or 12.0"));
}

// Users keep their own formats and filters in these variables. The two exceptions choose the
// cluster.
bool ChangesListing(std::string_view name) {
  return (name.starts_with("SQUEUE_") || name.starts_with("SINFO_")) &&
         !name.ends_with("_FEDERATION") && !name.ends_with("_LOCAL");
}

// Runs squeue or sinfo, for hidden partitions too.
absl::StatusOr<std::vector<Row>> List(std::vector<std::string> words, std::string_view format) {
  words.insert(words.end(), {"--noheader", "--all", absl::StrCat("--format=", format)});
  ASSIGN_OR_RETURN(const std::string output, RunTool(words, {.hides = ChangesListing}));
  std::vector<Row> rows;
  for (const std::string_view line : absl::StrSplit(output, '\n', absl::SkipWhitespace())) {
    if (line.starts_with("CLUSTER: ")) continue;  // With SLURM_CLUSTERS.
    ASSIGN_OR_RETURN(const auto fields,
                     SplitFields(words[0], line, std::ranges::count(format, '%')));
    rows.emplace_back(fields.begin(), fields.end());
  }
  return rows;
}

absl::StatusOr<std::vector<Allocation>> ListAllocations(const std::string& job) {
  // squeue does not select by component.
  const std::string whole = job.substr(0, job.find('+'));
  const absl::StatusOr<std::vector<Row>> rows =
      List({"squeue", "--jobs=" + whole, "--states=all"}, "%A|%i|%T|%N|%r");
  const std::string_view error = rows.status().message();
  if (absl::IsNotFound(rows.status())) {
    return absl::NotFoundError(
        absl::StrCat("--slurm-job needs Slurm's commands, and ", error,
                     "; run this on a login node, or name the nodes with --workers"));
  }
  if (!rows.ok() && !absl::StrContains(error, "Invalid job id")) {
    return absl::UnavailableError(absl::StrCat("cannot look up Slurm job ", job, ": ", error));
  }
  std::vector<Allocation> allocations;
  for (const Row& row : rows.value_or(std::vector<Row>())) {
    if (job == whole || job == row[1]) {
      allocations.push_back({row[0], row[1], row[2], row[3], row[4]});
    }
  }
  if (allocations.empty()) {
    return absl::NotFoundError(absl::StrCat(
        "Slurm knows no job ", job, ", or it ended a while ago; `squeue --me` lists yours"));
  }
  std::ranges::sort(allocations, {}, [](const Allocation& allocation) {
    return std::pair(allocation.name.size(), std::string_view(allocation.name));
  });
  return allocations;
}

absl::Status WhyNotRunning(const Allocation& allocation) {
  const std::string& state = allocation.state;
  std::string why;
  if (state == "PENDING") {
    why = absl::StrCat("is pending (reason: ", allocation.reason, "); try again once it runs");
  } else if (state == "SUSPENDED" || state == "STOPPED") {
    why = absl::StrCat("is ", absl::AsciiStrToLower(state),
                       ", so its workers cannot answer; try again once it is resumed");
  } else if (state == "CONFIGURING" || state == "SPECIAL_EXIT" || state.starts_with("RE")) {
    why = absl::StrCat("is not running (", state, "); try again once it is");
  } else {
    why = absl::StrCat("has ended (", state, "); only a running job can be reached");
  }
  return absl::FailedPreconditionError(absl::StrCat("Slurm job ", allocation.name, " ", why));
}

// Each task of an array is a job of its own, with its own ranks.
absl::StatusOr<std::vector<Allocation>> KeepRunning(const std::string& job,
                                                    std::vector<Allocation> allocations) {
  if (std::ranges::none_of(allocations, &Allocation::running)) {
    const auto pending = std::ranges::find(allocations, "PENDING", &Allocation::state);
    return WhyNotRunning(pending != allocations.end() ? *pending : allocations.front());
  }
  std::erase_if(allocations, [](const Allocation& each) { return !each.running(); });
  if (allocations.size() == 1 || !absl::StrContains(allocations.front().name, '_')) {
    return allocations;
  }
  std::vector<std::string> names;
  names.reserve(allocations.size());
  for (const Allocation& task : allocations) names.push_back(task.name);
  return absl::InvalidArgumentError(absl::StrCat(
      "Slurm job ", job, " is an array, and several tasks run; choose one: ", ListSome(names)));
}

absl::StatusOr<std::vector<std::string>> StepNodeLists(const JobId& id,
                                                       std::span<const Allocation> allocations) {
  std::vector<std::string> jobs;
  jobs.reserve(allocations.size());
  for (const Allocation& each : allocations) {
    // The last task's number also stands for its whole array.
    jobs.push_back(absl::StrContains(each.name, '_') ? each.name : each.number);
  }
  const absl::StatusOr<std::vector<Row>> rows =
      List({"squeue", "--jobs=" + absl::StrJoin(jobs, ","), "--steps"}, "%i|%N");
  if (!rows.ok()) {
    return absl::UnavailableError(
        absl::StrCat("cannot list the steps of Slurm job ", id.job, ": ", rows.status().message()));
  }
  std::vector<std::string> lists;
  std::vector<std::string> others;
  for (const Row& row : *rows) {
    // A heterogeneous step has a line for each part: `12.0+1`.
    const std::string step = row[0].substr(row[0].find('.') + 1);
    if (step.substr(0, step.find('+')) == id.step) lists.push_back(row[1]);
    others.push_back(row[0]);
  }
  if (!lists.empty()) return lists;
  return absl::NotFoundError(absl::StrCat("Slurm job ", id.job, " is not running a step ", id.step,
                                          "; it has ", others.empty() ? "none" : ListSome(others)));
}

// A node's name is Slurm's own, and need not be known to DNS. srun reaches it by its NodeAddr.
void AddNodes(const std::vector<rpc::Address>& nodes, const std::string& list, FoundHosts& found) {
  const absl::StatusOr<std::vector<Row>> rows =
      List({"sinfo", "--Node", "--nodes=" + list}, "%N|%o");
  absl::flat_hash_map<std::string, std::string> node_addresses;
  if (rows.ok()) {
    for (const Row& row : *rows) node_addresses[row[0]] = row[1];
  } else {
    found.warnings.push_back(
        absl::StrCat("the nodes' names are used as host names, since their addresses are unknown: ",
                     rows.status().message()));
  }
  absl::flat_hash_set<std::string> seen;
  for (const rpc::Address& node : nodes) {
    rpc::Address address = rpc::ParseAddress(node_addresses[node.host]).value_or(node);
    if (seen.insert(address.host).second) found.addresses.push_back(std::move(address));
  }
}

}  // namespace

absl::StatusOr<FoundHosts> FindSlurmHosts(std::string_view job_id) {
  ASSIGN_OR_RETURN(const JobId id, ParseJobId(job_id));
  absl::StatusOr<std::vector<Allocation>> allocations = ListAllocations(id.job);
  if (allocations.ok()) allocations = KeepRunning(id.job, *std::move(allocations));
  RETURN_IF_ERROR(allocations.status());

  std::vector<std::string> lists;
  if (id.step.empty()) {
    lists.reserve(allocations->size());
    for (const Allocation& allocation : *allocations) lists.push_back(allocation.nodes);
  } else {
    ASSIGN_OR_RETURN(std::vector<std::string> of_step, StepNodeLists(id, *allocations));
    lists = std::move(of_step);
  }
  const absl::StatusOr<std::vector<rpc::Address>> nodes = ParseAddressLists(lists);
  if (!nodes.ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot use the nodes of Slurm job ", id.job, ": ", nodes.status().message()));
  }

  // Agents report SLURM_JOB_ID: in an array the task's own number, and in every component of a
  // heterogeneous job the first one's.
  const Allocation& first = allocations->front();
  const size_t plus = first.name.find('+');
  FoundHosts found{.job = plus == std::string::npos ? first.number : first.name.substr(0, plus)};
  AddNodes(*nodes, absl::StrJoin(lists, ","), found);
  return found;
}

}  // namespace profctl::client
