#include <zlib.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tests/fuzz/mutations.h"
#include "tests/fuzz/values.h"

namespace profctl::fuzz {
namespace {

// Runs of letters and digits, texts in quotes, and single bytes of any other sort.
std::vector<std::string> Tokens(std::string_view text, std::string_view also_in_words) {
  const auto in_word = [also_in_words](char byte) {
    return absl::ascii_isalnum(byte) || also_in_words.find(byte) != std::string_view::npos;
  };
  std::vector<std::string> tokens;
  while (!text.empty()) {
    size_t size = std::ranges::find_if_not(text, in_word) - text.begin();
    if (text[0] == '"') {
      for (size = 1; size < text.size() && text[size] != '"';) size += text[size] == '\\' ? 2 : 1;
      ++size;
    }
    size = std::clamp<size_t>(size, 1, text.size());
    tokens.emplace_back(text.substr(0, size));
    text.remove_prefix(size);
  }
  return tokens;
}

bool IsValue(const std::string& token) {
  return token[0] == '"' || absl::ascii_isalnum(token.back());
}

std::string OtherNumber(Random& random, const std::string& token) {
  int64_t old = 0;
  uint64_t number = absl::SimpleAtoi(token.substr(0, token.find('.')), &old) ? old : 0;
  MutateNumber(random, number);
  return absl::StrCat(static_cast<int64_t>(number));
}

void MutateJsonValue(Random& random, std::span<const std::string> tokens, std::string& token) {
  constexpr std::string_view kOdd[] = {"null",
                                       "true",
                                       "[]",
                                       "{}",
                                       "-0",
                                       "1e400",
                                       "-1e-400",
                                       "NaN",
                                       "1e18",
                                       "0.0005",
                                       "2305843009213693.951",
                                       "-2305843009213693.951",
                                       "9223372036854775.807",
                                       "99999999999999999999999",
                                       R"("0x7fffffffffffffff")",
                                       R"("\ud800")",
                                       R"("\u0000")",
                                       R"([[1,[2]],[],[-1,9223372036854775807]])",
                                       R"({"global":"0x1"})"};
  const size_t choice = random.Below(10);
  const std::string& other = random.Among(tokens);
  if (choice < 2) {
    token = random.Among(kOdd);
  } else if (choice == 2 && random.OneIn(10)) {
    token = std::string(300, '[') + std::string(300, ']');
  } else if (choice < 5 && other[0] == '"') {
    token = other;
  } else if (token[0] != '"') {
    token = OtherNumber(random, token);
  } else if (token.size() == 3) {
    token[1] = random.Among("XBEbeSFiInRCMstfP");
  } else {
    std::string text = token.substr(1, token.size() - 2);
    MutateText(random, text);
    token = absl::StrCat(
        "\"", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}), "\"");
  }
}

}  // namespace

void MutateJson(Random& random, std::string& json) {
  const size_t choice = random.Below(20);
  if (json.empty() || choice == 0) return MutateBytes(random, json);
  if (choice < 4) {
    // The seeds have an event to a line.
    std::vector<std::string> lines = absl::StrSplit(json, '\n');
    MutateOrder(random, lines);
    json = absl::StrJoin(lines, "\n");
    return;
  }
  std::vector<std::string> tokens = Tokens(json, "+-.");
  for (int tries = 0; choice > 4 && tries < 50; ++tries) {
    const size_t at = random.Below(tokens.size());
    const bool is_key = at + 1 < tokens.size() && tokens[at + 1] == ":";
    if (!IsValue(tokens[at]) || (is_key && !random.OneIn(8))) continue;
    MutateJsonValue(random, tokens, tokens[at]);
    break;
  }
  if (choice == 4) MutateOrder(random, tokens);
  json = absl::StrJoin(tokens, "");
}

void MutateHostList(Random& random, std::string& list) {
  constexpr std::string_view kParts[] = {"[",
                                         "]",
                                         "-",
                                         ",",
                                         ":",
                                         "::",
                                         " ",
                                         "\n",
                                         "\r\n",
                                         "#",
                                         "%",
                                         ".",
                                         "[0-9]",
                                         "[001-300]",
                                         "[0-99999]",
                                         "[9-1]",
                                         "[1,2][3,4]",
                                         " slots=8",
                                         "\xef\xbb\xbf",
                                         "99999999999999999999999",
                                         "[0-18446744073709551615]"};
  const size_t choice = random.Below(10);
  if (list.empty() || choice == 0) return MutateBytes(random, list);
  std::vector<std::string> tokens = Tokens(list, "");
  std::string& token = random.Among(tokens);
  if (choice < 3) {
    token += random.Among(kParts);
  } else if (choice < 7) {
    if (absl::ascii_isalnum(token[0])) token = OtherNumber(random, token);
  } else if (choice == 7) {
    MutateText(random, token);
  } else {
    MutateOrder(random, tokens);
  }
  list = absl::StrJoin(tokens, "");
}

void Gzip(Random& random, std::string& bytes) {
  z_stream stream{};
  deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  bytes = packed.substr(0, stream.total_out);
  deflateEnd(&stream);
  if (random.OneIn(3)) MutateBytes(random, bytes);
}

}  // namespace profctl::fuzz
