#include "convert/export/encoding/distinct_args.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "convert/export/encoding/labels.h"

namespace profctl::trace {

void DistinctArgs::Add(const Arg& arg) {
  std::string key = ToNulFreeText(arg.key);
  // The numbered key may be taken too.
  for (int use = ++uses_[key]; use > 1; use = ++uses_[key]) absl::StrAppend(&key, "#", use);
  entries_.push_back({std::move(key), arg.value});
}

void DistinctArgs::Add(Args args) {
  for (const Arg& arg : args) Add(arg);
}

void DistinctArgs::Clear() {
  entries_.clear();
  uses_.clear();
}

}  // namespace profctl::trace
