// An event's arguments for a format that stores them by key, where a repeated key would lose a
// value. The second `n` becomes `n#2`.
//
//   DistinctArgs args;
//   if (event.cut()) args.Add({kCutArg, CutLabel(event)});
//   args.Add(event.args);
//   for (const auto& [key, value] : args.entries()) ...

#ifndef PROFCTL_CONVERT_EXPORT_ENCODING_DISTINCT_ARGS_H_
#define PROFCTL_CONVERT_EXPORT_ENCODING_DISTINCT_ARGS_H_

#include <string>
#include <vector>

#include "base/hash_table.h"
#include "trace/model/args.h"

namespace profctl::trace {

class DistinctArgs {
 public:
  struct Entry {
    std::string key;  // Valid UTF-8 with no NUL.
    ArgValue value;   // Text is still the user's bytes, and a view of them.
  };

  void Add(const Arg& arg);
  void Add(Args args);
  void Clear();

  const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
  HashMap<std::string, int> uses_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_EXPORT_ENCODING_DISTINCT_ARGS_H_
