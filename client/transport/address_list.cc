#include "client/transport/address_list.h"

#include <algorithm>
#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "base/text.h"

namespace profctl::client {
namespace {

constexpr size_t kMaxAddressBytes = 300;
constexpr size_t kMaxQuotedAddressBytes = 100;
constexpr size_t kMaxDigits = 18;

struct Range {
  uint64_t first = 0;
  uint64_t last = 0;
  int width = 0;
};

// Text, and the brackets that follow it. Only an entry's last part has no ranges.
struct Part {
  std::string_view text;
  std::vector<Range> ranges;
  // Where the expansion stands.
  size_t range = 0;
  uint64_t offset = 0;
};

absl::Status Bad(std::string_view entry, std::string_view cause) {
  return absl::InvalidArgumentError(
      absl::StrCat("bad address '", entry.substr(0, kMaxQuotedAddressBytes),
                   entry.size() > kMaxQuotedAddressBytes ? "..." : "", "': ", cause));
}

absl::Status TooMany(std::string_view entry) {
  return Bad(entry, absl::StrCat("it takes the list past the limit of ", FormatCount(kMaxAddresses),
                                 " addresses"));
}

bool ReadNumber(std::string_view text, uint64_t& number) {
  return text.size() <= kMaxDigits && std::ranges::all_of(text, absl::ascii_isdigit) &&
         absl::SimpleAtoi(text, &number);
}

absl::StatusOr<Range> ReadRange(std::string_view entry, std::string_view text) {
  const size_t dash = text.find('-');
  const std::string_view first = absl::StripAsciiWhitespace(text.substr(0, dash));
  const std::string_view last =
      dash == std::string_view::npos ? first : absl::StripAsciiWhitespace(text.substr(dash + 1));
  Range range{.width = static_cast<int>(first.size())};
  if (!ReadNumber(first, range.first) || !ReadNumber(last, range.last)) {
    return Bad(entry,
               "brackets must hold an IPv6 address, or numbers and ranges such as [01-16,20]");
  }
  if (range.last < range.first) {
    return Bad(entry, absl::StrCat("the range ", first, "-", last, " runs backwards"));
  }
  if (last.starts_with('0') && last.size() > first.size()) {
    return Bad(entry, absl::StrCat("only the end of the range ", first, "-", last,
                                   " has leading zeros; write them at both ends or at neither"));
  }
  return range;
}

// Fails if the parts stand for more than `room` addresses.
absl::StatusOr<std::vector<Part>> ReadParts(std::string_view entry, size_t room) {
  const bool ipv6 =
      entry.starts_with('[') && absl::StrContains(entry.substr(0, entry.find(']')), ':');
  std::vector<Part> parts;
  uint64_t product = 1;
  size_t from = 0;
  for (size_t open = entry.find('[', ipv6 ? 1 : 0); open != std::string_view::npos;
       open = entry.find('[', from)) {
    const size_t close = entry.find(']', open);
    if (close == std::string_view::npos) return Bad(entry, "the [ is not closed");
    if (parts.size() == kMaxAddressBytes) return Bad(entry, "it is too long");
    // Its digits are hexadecimal, so [8-11] could mean two things.
    if (ipv6 ? open < entry.find(']') : std::ranges::count(entry.substr(0, open), ':') > 1) {
      return Bad(entry, "an IPv6 address takes ranges only for its port, as [::1]:[7470-7473]");
    }
    Part& part = parts.emplace_back(entry.substr(from, open - from));
    uint64_t count = 0;
    for (const std::string_view text :
         absl::StrSplit(entry.substr(open + 1, close - open - 1), ',')) {
      ASSIGN_OR_RETURN(const Range range, ReadRange(entry, text));
      count += range.last - range.first + 1;
      if (count > room / product) return TooMany(entry);
      part.ranges.push_back(range);
    }
    product *= count;
    from = close + 1;
  }
  if (product > room) return TooMany(entry);
  parts.emplace_back(entry.substr(from));
  return parts;
}

std::string Spell(const std::vector<Part>& parts) {
  std::string text;
  for (const Part& part : parts) {
    text += part.text;
    if (part.ranges.empty()) continue;
    const Range& range = part.ranges[part.range];
    absl::StrAppendFormat(&text, "%0*d", range.width, range.first + part.offset);
  }
  return text;
}

// Moves to the next combination, last range first. Returns false after the last one.
bool Advance(std::vector<Part>& parts) {
  for (auto part = parts.rbegin() + 1; part != parts.rend(); ++part) {
    const Range& range = part->ranges[part->range];
    if (++part->offset <= range.last - range.first) return true;
    part->offset = 0;
    if (++part->range < part->ranges.size()) return true;
    part->range = 0;
  }
  return false;
}

}  // namespace

std::vector<std::string_view> SplitOutsideBrackets(std::string_view text,
                                                   std::string_view separators) {
  std::vector<std::string_view> pieces;
  bool inside = false;
  size_t from = 0;
  for (size_t i = 0; i <= text.size(); ++i) {
    if (i < text.size()) {
      if (text[i] == '[' || text[i] == ']') inside = text[i] == '[';
      if (inside || !absl::StrContains(separators, text[i])) continue;
    }
    if (i > from) pieces.push_back(text.substr(from, i - from));
    from = i + 1;
  }
  return pieces;
}

absl::Status AddressList::Add(std::string_view entry) {
  if (entries_.contains(entry)) return absl::OkStatus();
  ASSIGN_OR_RETURN(std::vector<Part> parts, ReadParts(entry, kMaxAddresses - expanded_));
  do {
    ++expanded_;
    RETURN_IF_ERROR(AddOne(Spell(parts)));
  } while (Advance(parts));
  entries_.emplace(entry);
  return absl::OkStatus();
}

absl::Status AddressList::AddOne(const std::string& text) {
  ASSIGN_OR_RETURN(rpc::Address address, rpc::ParseAddress(text));
  if (text.size() > kMaxAddressBytes) return Bad(text, "it is too long");
  if (address.port == 0) return Bad(text, "no worker listens on port 0");
  if (seen_.insert(address.ToString()).second) addresses_.push_back(std::move(address));
  return absl::OkStatus();
}

}  // namespace profctl::client
