// Writes users' bytes and arguments as JSON that strict parsers accept.

#ifndef PROFCTL_CONVERT_EXPORT_ENCODING_JSON_H_
#define PROFCTL_CONVERT_EXPORT_ENCODING_JSON_H_

#include <string>
#include <string_view>

#include "convert/export/encoding/distinct_args.h"

namespace profctl::trace {

// With its quotes. Bytes that are not UTF-8 are spelled as by ToValidUtf8.
void AppendJsonString(std::string& out, std::string_view bytes);

// Numbers that a parser would refuse or round become strings: NaN, the infinities, and integers
// beyond 2^53 - 1.
void AppendJsonValue(std::string& out, const ArgValue& value);

void AppendJsonObject(std::string& out, const DistinctArgs& args);

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_EXPORT_ENCODING_JSON_H_
