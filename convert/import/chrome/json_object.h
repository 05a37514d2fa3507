// Parses one JSON object, such as an event, into flat lists of members. It forgives what tracers
// get wrong: bad UTF-8, control characters, unescaped quotes and backslashes, NaN, a missing value
// and a trailing comma. Not thread-safe.

#ifndef PROFCTL_CONVERT_IMPORT_CHROME_JSON_OBJECT_H_
#define PROFCTL_CONVERT_IMPORT_CHROME_JSON_OBJECT_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace profctl::trace::chrome {

struct Member {
  enum class Type : uint8_t { kWord, kString, kNested };  // A word is a number, true or false.

  std::string_view key;
  // A string is unescaped. An array or an object has no spaces, and whole numbers in plain digits.
  std::string_view text;
  Type type = Type::kWord;
};

// Returns an empty value if there is no such member.
std::string_view TextOf(std::span<const Member> members, std::string_view key);

// The elements of an array in a Member's form, with no quotes around strings.
std::vector<std::string_view> SplitArray(std::string_view text);

class JsonObject {
 public:
  JsonObject();
  ~JsonObject();

  // Returns false if it is no object. The members last until the next call.
  bool Parse(std::string_view text);

  // Both lists leave out nulls. The second has the members of the object "args".
  std::span<const Member> members() const { return members_; }
  std::span<const Member> args() const { return args_; }

 private:
  class Parser;

  std::vector<Member> members_;
  std::vector<Member> args_;
  std::unique_ptr<Parser> parser_;
};

}  // namespace profctl::trace::chrome

#endif  // PROFCTL_CONVERT_IMPORT_CHROME_JSON_OBJECT_H_
