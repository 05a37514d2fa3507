#include "convert/import/chrome/json_object.h"

#include <simdjson.h>

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "convert/import/chrome/json_framer.h"
#include "convert/import/chrome/numbers.h"

namespace profctl::trace::chrome {
namespace {

namespace ondemand = simdjson::ondemand;

// An event could not keep more than this anyway.
constexpr size_t kMaxMembers = 1 << 16;
// This is above the framer's limit, but JSON that was inside a string has not been through the
// framer.
constexpr int32_t kMaxDepth = 256;

bool IsEscape(std::string_view rest) {
  if (rest.starts_with('u')) {
    return rest.size() > 4 && std::ranges::all_of(rest.substr(1, 4), absl::ascii_isxdigit);
  }
  return !rest.empty() && std::string_view(R"("\/bfnrt)").find(rest[0]) != std::string_view::npos;
}

std::string Repair(std::string_view broken) {
  const std::string valid = ToValidUtf8(broken);
  const std::string_view text = valid;
  std::string repaired;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const auto next = [&] {
      const size_t at = text.find_first_not_of(" \n\r\t", i + 1);
      return at == std::string_view::npos ? '}' : text[at];
    };
    if (!quoted) {
      quoted = c == '"';
      if (c != ',' || (next() != '}' && next() != ']')) repaired += c;
      if (c == ':' && (next() == ',' || next() == '}')) repaired += "null";
    } else if (c == '"') {
      quoted = !EndsString(text.substr(i + 1)).value_or(true);
      repaired += quoted ? "\\\"" : "\"";
    } else if (c == '\\') {
      repaired += c;
      repaired += IsEscape(text.substr(i + 1)) ? text[++i] : c;
    } else if (static_cast<uint8_t>(c) < ' ') {
      absl::StrAppend(&repaired, "\\u", absl::Hex(c, absl::kZeroPad4));
    } else {
      repaired += c;
    }
  }
  return repaired;
}

// Empty if the token is punctuation.
std::string_view WordOf(std::string_view token) {
  while (!token.empty() && IsSpace(token.back())) token.remove_suffix(1);
  return token.empty() || FollowsValue(token[0]) ? std::string_view() : token;
}

}  // namespace

class JsonObject::Parser {
 public:
  bool Parse(std::string_view text, std::vector<Member>& members, std::vector<Member>& args) {
    members.clear();
    args.clear();
    padded_.assign(text).append(simdjson::SIMDJSON_PADDING, ' ');
    // Members point into this buffer, so it must not move. No value grows more than "1e18" does.
    nested_.clear();
    nested_.reserve(5 * text.size());
    ondemand::document document;
    ondemand::object object;
    return Ok(parser_.iterate(padded_.data(), text.size(), padded_.size()).get(document)) &&
           Ok(document.get_object().get(object)) && ReadMembers(object, members, &args) &&
           document.at_end();
  }

 private:
  static bool Ok(simdjson::error_code error) { return error == simdjson::SUCCESS; }

  bool ReadMembers(ondemand::object& object, std::vector<Member>& members,
                   std::vector<Member>* args) {
    for (auto entry : object) {
      ondemand::field field;
      if (!Ok(std::move(entry).get(field))) return false;
      Member member{field.escaped_key()};
      if (member.key.find('\\') != std::string_view::npos &&
          !Ok(field.unescaped_key(true).get(member.key))) {
        return false;
      }
      ondemand::value& value = field.value();
      const std::string_view token = WordOf(value.raw_json_token());
      if (token.empty()) return false;
      if (token[0] == '{' && args != nullptr && member.key == "args") {
        ondemand::object inner;
        if (!Ok(value.get_object().get(inner)) || !ReadMembers(inner, *args, nullptr)) return false;
        continue;
      }
      if (token[0] == '{' || token[0] == '[') {
        const size_t from = nested_.size();
        if (!AppendNested(value)) return false;
        member = {member.key, std::string_view(nested_).substr(from), Member::Type::kNested};
      } else if (token[0] == '"') {
        member.type = Member::Type::kString;
        if (!Ok(value.get_string(true).get(member.text))) return false;
      } else if (token == "null") {
        continue;
      } else {
        member.text = token;
      }
      if (members.size() < kMaxMembers) members.push_back(member);
    }
    return true;
  }

  bool AppendNested(ondemand::value& value) {
    const std::string_view token = WordOf(value.raw_json_token());
    if (token.empty() || value.current_depth() > kMaxDepth) return false;
    if (token[0] == '[') return AppendArray(value);
    if (token[0] == '{') return AppendObject(value);
    const std::optional<int64_t> whole =
        token[0] != '"' && token.find_first_of(".eE") != std::string_view::npos
            ? ParseInteger(token)
            : std::nullopt;
    whole ? absl::StrAppend(&nested_, *whole) : void(nested_ += token);
    return true;
  }

  bool AppendArray(ondemand::value& value) {
    ondemand::array array;
    if (!Ok(value.get_array().get(array))) return false;
    nested_ += '[';
    bool first = true;
    for (auto entry : array) {
      if (!std::exchange(first, false)) nested_ += ',';
      ondemand::value element;
      if (!Ok(entry.get(element)) || !AppendNested(element)) return false;
    }
    nested_ += ']';
    return true;
  }

  bool AppendObject(ondemand::value& value) {
    ondemand::object object;
    if (!Ok(value.get_object().get(object))) return false;
    nested_ += '{';
    bool first = true;
    for (auto entry : object) {
      ondemand::field field;
      if (!Ok(std::move(entry).get(field))) return false;
      nested_.append(std::exchange(first, false) ? "\"" : ",\"").append(field.escaped_key());
      nested_ += "\":";
      if (!AppendNested(field.value())) return false;
    }
    nested_ += '}';
    return true;
  }

  ondemand::parser parser_;
  std::string padded_;
  std::string nested_;
};

JsonObject::JsonObject() : parser_(std::make_unique<Parser>()) {}
JsonObject::~JsonObject() = default;

bool JsonObject::Parse(std::string_view text) {
  return text.starts_with('{') && text.ends_with('}') &&
         (parser_->Parse(text, members_, args_) || parser_->Parse(Repair(text), members_, args_));
}

std::string_view TextOf(std::span<const Member> members, std::string_view key) {
  const auto found = std::ranges::find(members, key, &Member::key);
  return found != members.end() ? found->text : std::string_view();
}

std::vector<std::string_view> SplitArray(std::string_view text) {
  std::vector<std::string_view> elements;
  if (text.size() <= 2 || text[0] != '[') return elements;
  elements.reserve(8);
  size_t from = 1;
  int depth = 0;
  bool quoted = false;
  for (size_t i = 1; i < text.size() && elements.size() < kMaxMembers; ++i) {
    const char c = text[i];
    if (c == '"') quoted = !quoted;
    if (quoted) {
      if (c == '\\') ++i;
    } else if (depth == 0 && (c == ',' || c == ']')) {
      const size_t quotes = text[from] == '"' && i - from >= 2 ? 1 : 0;
      elements.push_back(text.substr(from + quotes, i - from - (2 * quotes)));
      from = i + 1;
    } else {
      depth += int{c == '[' || c == '{'} - int{c == ']' || c == '}'};
    }
  }
  return elements;
}

}  // namespace profctl::trace::chrome
