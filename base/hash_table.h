// Hash tables for code that runs in a worker. Abseil's are corrupt once an allocation has failed in
// them, so that even destroying one would crash the job. These take a std::string_view in `find`
// and `contains` where the keys are strings.

#ifndef PROFCTL_BASE_HASH_TABLE_H_
#define PROFCTL_BASE_HASH_TABLE_H_

#include <unordered_map>
#include <unordered_set>

#include "absl/container/hash_container_defaults.h"

namespace profctl {

template <typename Key, typename Value>
using HashMap = std::unordered_map<Key, Value, absl::DefaultHashContainerHash<Key>,
                                   absl::DefaultHashContainerEq<Key>>;

template <typename Key>
using HashSet =
    std::unordered_set<Key, absl::DefaultHashContainerHash<Key>, absl::DefaultHashContainerEq<Key>>;

}  // namespace profctl

#endif  // PROFCTL_BASE_HASH_TABLE_H_
