#include "convert/import/chrome/import_stats.h"

#include <string_view>

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace profctl::trace::chrome {
namespace {

// The count goes after the verb, and a plural's "s" after the noun.
struct Words {
  std::string_view verb;
  std::string_view noun;
  std::string_view rest;
};

constexpr Words kWords[] = {
    {"skipped", "flow event", ""},
    {"skipped", "metadata event", ""},
    {"skipped", "event", " of a type that has no meaning here"},
    {"skipped", "event", " of stream:all and memcpy, which repeat the streams'"},
    {"marked", "span", " with no end as cut"},
    {"shortened", "span", " by a rounding error to make them nest"},
    {"cut the very long name or arguments of", "event", ""},
    {"matched", "collective", " by order alone, as the trace does not name their groups"},
    {"skipped", "malformed event", ""},
    {"skipped", "event", " that the file's end cuts short"},
    {"skipped", "event", " with a missing or impossible time"},
    {"skipped", "counter event", " with no value"},
    {"skipped", "end event", " with no beginning"},
    {"skipped", "span", " past the limit on how many may be open at once"},
};
static_assert(std::size(kWords) == static_cast<size_t>(Reason::kCount));

}  // namespace

void ImportStats::Report(ImportedFile& file) const {
  for (size_t i = 0; i < counts_.size(); ++i) {
    if (counts_[i] == 0) continue;
    const auto& [verb, noun, rest] = kWords[i];
    const std::string words = absl::StrCat(verb, " ", FormatCount(counts_[i]), " ", noun,
                                           counts_[i] > 1 ? "s" : "", rest);
    if (static_cast<Reason>(i) < Reason::kMalformed) {
      file.notes.push_back(words);
    } else {
      file.losses.push_back(absl::StrCat(file.path, ": ", words));
    }
  }
}

}  // namespace profctl::trace::chrome
