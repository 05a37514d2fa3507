// Writes users' bytes and numbers as JSON that strict parsers accept.

#ifndef PROFCTL_AGENT_PROFILE_JSON_H_
#define PROFCTL_AGENT_PROFILE_JSON_H_

#include <span>
#include <string>
#include <string_view>

#include "trace/model/args.h"

namespace profctl::profile {

// As trace::AppendJsonValue, but a whole double has no fraction, since totals count in doubles.
std::string ToJson(const trace::ArgValue& value);

std::string ToJsonList(std::span<const std::string> texts);

}  // namespace profctl::profile

#endif  // PROFCTL_AGENT_PROFILE_JSON_H_
