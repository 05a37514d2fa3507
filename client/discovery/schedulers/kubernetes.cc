#include "client/discovery/schedulers/kubernetes.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "client/discovery/schedulers/tool.h"

namespace profctl::client {
namespace {

// Whole pods would be tens of kilobytes each, and their environments may hold secrets.
constexpr char kOutput[] =
    "--output=jsonpath={range .items[*]}{.metadata.name}|{.status.phase}|"
    "{.metadata.deletionTimestamp}|{.status.podIP}{\"\\n\"}{end}";

struct Pod {
  std::string_view name;
  std::string_view phase;
  std::string_view deleted;
  std::string_view ip;
};

// Returns an empty string for a running pod. Any other pod's address may have been reused.
std::string_view WhyLeftOut(const Pod& pod) {
  if (pod.phase == "Succeeded") return "finished";
  if (pod.phase == "Failed") return "failed";
  if (!pod.deleted.empty()) return "terminating";
  if (pod.phase == "Pending") return "pending";
  if (pod.phase != "Running") return "in an unknown state";
  return pod.ip.empty() ? "without an address" : "";
}

bool IsNamespace(std::string_view name) {
  return !name.empty() && name.size() <= 63 && std::ranges::all_of(name, [](char c) {
    return absl::ascii_islower(c) || absl::ascii_isdigit(c) || c == '-';
  });
}

absl::Status Explain(const absl::Status& error) {
  const std::string_view said = error.message();
  if (absl::IsNotFound(error)) {
    return absl::NotFoundError(absl::StrCat("--k8s needs kubectl, and ", said,
                                            "; install it, or give --workers a headless service"));
  }
  if (!absl::IsAborted(error)) return error;
  if (absl::StrContains(said, "(BadRequest)")) {
    return absl::InvalidArgumentError(
        absl::StrCat("--k8s must be a label selector, such as app=train; ", said));
  }
  if (absl::StrContains(said, "(Forbidden)")) {
    return absl::PermissionDeniedError(absl::StrCat(
        "--k8s needs the right to list pods; ask for it, or check --namespace; ", said));
  }
  return absl::UnavailableError(absl::StrCat(
      "cannot list pods; check the cluster and login with `kubectl get pods`; ", said));
}

}  // namespace

absl::StatusOr<FoundHosts> FindKubernetesHosts(std::string_view selector,
                                               const std::optional<std::string>& name_space) {
  // kubectl would take an unset shell variable for every pod, or for its own namespace.
  if (absl::StripAsciiWhitespace(selector).empty()) {
    return absl::InvalidArgumentError(
        "--k8s is empty, and must be a label selector, such as app=train");
  }
  if (name_space && !IsNamespace(*name_space)) {
    return absl::InvalidArgumentError(
        absl::StrCat("--namespace is '", name_space->substr(0, 100),
                     "', and must be 1 to 63 lower-case letters, digits and hyphens"));
  }
  std::vector<std::string> words = {"kubectl", "get", "pods", absl::StrCat("--selector=", selector),
                                    kOutput};
  if (name_space) words.push_back("--namespace=" + *name_space);
  const absl::StatusOr<std::string> output = RunTool(words);
  if (!output.ok()) return Explain(output.status());

  FoundHosts found;
  std::map<std::string_view, std::vector<std::string>> left_out;
  absl::flat_hash_set<std::string_view> seen;  // Pods on a node's own network share its address.
  for (const std::string_view line : absl::StrSplit(*output, '\n', absl::SkipWhitespace())) {
    ASSIGN_OR_RETURN(const std::vector<std::string_view> fields, SplitFields("kubectl", line, 4));
    const Pod pod{fields[0], fields[1], fields[2], fields[3]};
    if (const std::string_view why = WhyLeftOut(pod); !why.empty()) {
      left_out[why].emplace_back(pod.name);
    } else if (seen.insert(pod.ip).second) {
      absl::StatusOr<rpc::Address> address = rpc::ParseAddress(pod.ip);
      if (!address.ok()) {
        return absl::DataLossError(
            absl::StrCat("kubectl gives a pod a ", address.status().message()));
      }
      found.addresses.push_back(*std::move(address));
    }
  }

  std::vector<std::string> kinds;
  kinds.reserve(left_out.size());
  for (const auto& [why, names] : left_out) {
    kinds.push_back(absl::StrCat(why, ": ", ListSome(names)));
  }
  const std::string not_running = absl::StrJoin(kinds, "; ");
  if (!found.addresses.empty()) {
    if (!kinds.empty()) found.warnings.push_back("left out pods that are " + not_running);
    return found;
  }
  const std::string where =
      name_space ? "the namespace " + *name_space : "the namespace of kubectl's context";
  if (!kinds.empty()) {
    return absl::FailedPreconditionError(absl::StrCat("no pod that matches '", selector, "' in ",
                                                      where, " is running; ", not_running));
  }
  return absl::NotFoundError(
      absl::StrCat("no pod matches '", selector, "' in ", where,
                   "; check --namespace, and `kubectl get pods --show-labels`"));
}

}  // namespace profctl::client
