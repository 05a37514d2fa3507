// Writes an event's arguments as JSON.

#ifndef PROFCTL_CONVERT_EXPORT_ENCODING_JSON_ARGS_H_
#define PROFCTL_CONVERT_EXPORT_ENCODING_JSON_ARGS_H_

#include "base/json_writer.h"
#include "convert/export/encoding/distinct_args.h"

namespace profctl::trace {

// The style of exports, in which a whole double ends in ".0" so that a reader can tell its type.
JsonStyle TypedJsonStyle();

// Writes an object. Integers beyond 2^53 - 1 become strings, because a parser would round them.
void WriteArgs(const DistinctArgs& args, JsonWriter& json);

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_EXPORT_ENCODING_JSON_ARGS_H_
