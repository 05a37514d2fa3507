// Small changes to numbers, texts and lists, of the sorts that find the edges of a parser.

#ifndef PROFCTL_TESTS_FUZZ_VALUES_H_
#define PROFCTL_TESTS_FUZZ_VALUES_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>

#include "tests/fuzz/random.h"

namespace profctl::fuzz {

void MutateNumber(Random& random, uint64_t& number);

// Knows nothing of what the bytes mean.
void MutateBytes(Random& random, std::string& bytes);

// Often gives a name that means something to an importer or an analysis.
void MutateText(Random& random, std::string& text);

// Removes, repeats, moves or swaps a few neighbours.
template <typename Items>
void MutateOrder(Random& random, Items& items) {
  if (items.empty()) return;
  const auto at = [&items](size_t index) { return items.begin() + static_cast<ptrdiff_t>(index); };
  const size_t first = random.Below(items.size());
  const size_t last = std::min(first + 1 + random.Below(random.OneIn(2) ? 1 : 8), items.size());
  const Items run(at(first), at(last));
  switch (random.Below(5)) {
    case 0:
      items.erase(at(first), at(last));
      break;
    case 1:
      for (size_t left = random.OneIn(8) ? 300 : 1; left > 0; --left) {
        items.insert(at(first), run.begin(), run.end());
      }
      break;
    case 2:
      items.erase(at(first), at(last));
      [[fallthrough]];
    case 3:
      items.insert(at(random.Below(items.size() + 1)), run.begin(), run.end());
      break;
    default:
      std::swap(items[first], random.Among(items));
  }
}

}  // namespace profctl::fuzz

#endif  // PROFCTL_TESTS_FUZZ_VALUES_H_
