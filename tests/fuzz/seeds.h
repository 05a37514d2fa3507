// Well-formed inputs to start from: the files in tests/fuzz/seeds/ and tests/e2e/compatibility/,
// simulated jobs, and exports of those. Making them leaves files in the current folder.

#ifndef PROFCTL_TESTS_FUZZ_SEEDS_H_
#define PROFCTL_TESTS_FUZZ_SEEDS_H_

#include <string>
#include <vector>

namespace profctl::fuzz {

using Inputs = std::vector<std::string>;

struct Seeds {
  Inputs captures;
  Inputs chunks;
  Inputs json;
  Inputs xspaces;
  Inputs run_metadata;
  Inputs replies;
  Inputs requests;
  Inputs worker_lists;
  Inputs host_files;
};

Inputs MakeRequestSeeds();

// `root` is the checkout, or a test's copy of its data.
Seeds MakeSeeds(const std::string& root);

}  // namespace profctl::fuzz

#endif  // PROFCTL_TESTS_FUZZ_SEEDS_H_
