#include "base/text.h"

#include <gtest/gtest.h>

namespace profctl::trace {
namespace {

TEST(Text, SpellsOutWhatIsNotUtf8) {
  EXPECT_EQ(ToValidUtf8("größe 行 😀\n"), "größe 行 😀\n");
  EXPECT_EQ(ToValidUtf8("\xc0\x80"), R"(\xc0\x80)");                  // Overlong.
  EXPECT_EQ(ToValidUtf8("\xed\xa0\x80"), R"(\xed\xa0\x80)");          // A surrogate.
  EXPECT_EQ(ToValidUtf8("\xf4\x90\x80\x80"), R"(\xf4\x90\x80\x80)");  // Past U+10FFFF.
  EXPECT_EQ(ToValidUtf8("a\xe2\x82"), R"(a\xe2\x82)");                // Cut short.
}

TEST(Text, SpellsOutWhatATerminalWouldActOn) {
  EXPECT_EQ(ToTerminalText("é\x1b[2J\r\x7f\xc2\x9b\xe2\x80\xa8"),
            R"(é\x1b[2J\x0d\x7f\u009b\u2028)");
}

TEST(Text, PrintsQuantitiesToThreeDigits) {
  EXPECT_EQ(FormatDuration(999), "999 ns");
  EXPECT_EQ(FormatDuration(999'600), "1.00 ms");
  EXPECT_EQ(FormatDuration(9'996'000), "10.0 ms");
  EXPECT_EQ(FormatDuration(3'600'000'000'000), "3600 s");
  EXPECT_EQ(FormatBytes(1'250'000), "1.25 MB");
  EXPECT_EQ(FormatCount(999), "999");
  EXPECT_EQ(FormatCount(1'234'567), "1,234,567");
}

}  // namespace

}  // namespace profctl::trace
