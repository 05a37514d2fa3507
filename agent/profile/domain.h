// Finds the domain that an object of <profctl/profile.h> gave its event.

#ifndef PROFCTL_AGENT_PROFILE_DOMAIN_H_
#define PROFCTL_AGENT_PROFILE_DOMAIN_H_

#include <string_view>

#include "trace/model/event.h"

namespace profctl::profile {

struct DomainName {
  std::string_view domain;  // The name of the event's kind, where it has no other.
  std::string_view name;    // For a sample, its innermost function.
};

inline DomainName FindDomain(const trace::Name& name, trace::Args args) {
  const std::string_view kind = trace::KindName(name.kind);
  const std::string_view text = name.text;
  if (name.kind == trace::Kind::kSample) {
    return {kind, text.substr(0, text.find(trace::kFrameSeparator))};
  }
  if (name.kind == trace::Kind::kCounter) {
    const size_t end = text.rfind("::");
    if (end != std::string_view::npos) return {text.substr(0, end), text.substr(end + 2)};
  }
  return {args.Find<std::string_view>("domain").value_or(kind), text};
}

}  // namespace profctl::profile

#endif  // PROFCTL_AGENT_PROFILE_DOMAIN_H_
