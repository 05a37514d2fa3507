#include "client/cli/target_flags.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "client/cli/console.h"
#include "client/cli/values.h"
#include "client/discovery/host_file.h"
#include "client/discovery/schedulers/kubernetes.h"
#include "client/discovery/schedulers/slurm.h"

namespace profctl::cli {
namespace {

struct HostSource {
  const char* flag;
  const char* type;
  const char* help;
  // The hosts are those of a whole job, so every rank is wanted even if they have ports.
  bool whole_job;
  absl::StatusOr<client::FoundHosts> (*find)(const std::string& value, const TargetFlags& flags);
};

absl::StatusOr<client::FoundHosts> FindListed(const std::string& list, const TargetFlags&) {
  ASSIGN_OR_RETURN(std::vector<rpc::Address> addresses, client::ParseAddressLists({&list, 1}));
  return client::FoundHosts{.addresses = std::move(addresses)};
}

// The first is --workers, which has a short name and takes several words.
constexpr HostSource kSources[] = {
    {"--workers", "LIST",
     "Addresses and ranges, as node[01-16],head:7471. A host without a port means every worker on "
     "it",
     false, FindListed},
    {"--hostfile", "FILE", "A file of hosts, as MPI takes one, or - for standard input", false,
     [](const std::string& path, const TargetFlags&) { return client::ReadHostFile(path); }},
    {"--slurm-job", "ID", "The nodes of this Slurm job", true,
     [](const std::string& id, const TargetFlags&) { return client::FindSlurmHosts(id); }},
    {"--k8s", "SELECTOR", "The Kubernetes pods with these labels, as app=train", true,
     [](const std::string& selector, const TargetFlags& flags) {
       return client::FindKubernetesHosts(selector, flags.name_space);
     }},
};

absl::StatusOr<const HostSource*> ChooseSource(const TargetFlags& flags) {
  std::vector<const HostSource*> all;
  std::vector<const HostSource*> given;
  for (const HostSource& source : kSources) {
    all.push_back(&source);
    if (flags.hosts.at(source.flag)) given.push_back(&source);
  }
  const auto name = [](std::string* out, const HostSource* source) { *out += source->flag; };
  if (given.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("one of ", absl::StrJoin(all, ", ", name), " is required; see --help"));
  }
  if (given.size() > 1) {
    return absl::InvalidArgumentError(absl::StrCat(
        absl::StrJoin(given, " and ", name), " each say where the workers are; give only one"));
  }
  if (flags.name_space && !flags.hosts.at("--k8s")) {
    return absl::InvalidArgumentError("--namespace needs --k8s");
  }
  return given.front();
}

absl::Status ReadRanks(const std::string& text, std::vector<trace::RankRange>& ranks) {
  ASSIGN_OR_RETURN(auto ranges, ParseRanks(text));
  std::ranges::sort(ranges);
  for (const auto& [first, last] : ranges) {
    if (ranks.empty() || first > ranks.back().last) ranks.push_back({first, last});
    ranks.back().last = std::max(ranks.back().last, last);
  }
  return absl::OkStatus();
}

}  // namespace

void AddTargetFlags(FlagSet& set, TargetFlags& flags) {
  const HostSource& listed = kSources[0];
  set.JoinedList(absl::StrCat("-w,", listed.flag), flags.hosts[listed.flag], listed.type,
                 listed.help);
  for (const HostSource& source : std::span(kSources).subspan(1)) {
    set.Text(source.flag, flags.hosts[source.flag], source.type, source.help);
  }
  set.Text("--namespace", flags.name_space, "NAME",
           "The namespace for --k8s (default that of kubectl's context)");
  set.Text("--ranks", flags.ranks, "LIST", "Only these ranks, as 0,2-3");
  set.Text("--job", flags.job, "NAME", "Only the workers of this job");
  set.Text("--timeout", flags.timeout, "TIME", "How long to wait for a silent worker (default 3s)");
  set.Switch("--use-proxy", flags.use_proxy,
             "Connect through the proxy that the environment names");
}

absl::StatusOr<client::Targets> ReadTargets(const TargetFlags& flags) {
  ASSIGN_OR_RETURN(const HostSource* chosen, ChooseSource(flags));
  const HostSource& source = *chosen;
  absl::StatusOr<client::ConnectOptions> connect = client::ReadConnectOptions(flags.use_proxy);
  if (!connect.ok()) return absl::InvalidArgumentError(connect.status().message());
  client::Targets targets{.job = flags.job,
                          .connect = *std::move(connect),
                          .whole_job = source.whole_job,
                          .note = Warn};
  if (flags.ranks) {
    RETURN_IF_ERROR(ReadRanks(*flags.ranks, targets.ranks));
  }
  if (flags.timeout) {
    ASSIGN_OR_RETURN(targets.timeout_ns, ParseDurationNs("--timeout", *flags.timeout));
  }
  ASSIGN_OR_RETURN(client::FoundHosts found, source.find(*flags.hosts.at(source.flag), flags));
  WarnOfLosses(found.warnings);
  targets.addresses = std::move(found.addresses);
  targets.job_hint = std::move(found.job);
  return targets;
}

}  // namespace profctl::cli
