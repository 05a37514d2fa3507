#include "base/json_writer.h"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

namespace profctl {
namespace {

std::string Sample(size_t indent) {
  JsonWriter json({.indent = indent});
  json.BeginObject().Field("a", std::vector<double>{2, NAN}).Field("b", std::optional<int>());
  json.Key("c").Objects(std::vector<int>(1), [](int /*item*/) {});
  return json.Field("d", true).End().text();
}

TEST(JsonWriter, PlacesCommasAndIndents) {
  EXPECT_EQ(Sample(0), R"({"a":[2,"NaN"],"b":null,"c":[{}],"d":true})");
  EXPECT_EQ(
      Sample(1),
      "{\n \"a\": [\n  2,\n  \"NaN\"\n ],\n \"b\": null,\n \"c\": [\n  {}\n ],\n \"d\": true\n}");
}

TEST(JsonWriter, EscapesAnyBytes) {
  const auto quote = [](JsonStyle::Escape escape) {
    return JsonWriter({.escape = escape}).Value("<\"\n\xff😀").text();
  };
  EXPECT_EQ(quote(JsonStyle::Escape::kMinimal), R"("<\"\u000a\\xff😀")");
  EXPECT_EQ(quote(JsonStyle::Escape::kHtml), R"("\u003c\"\u000a\\xff😀")");
  EXPECT_EQ(quote(JsonStyle::Escape::kAscii), R"("<\"\n\\xff\ud83d\ude00")");
}

}  // namespace
}  // namespace profctl
