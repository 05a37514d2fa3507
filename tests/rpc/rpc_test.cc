#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "rpc/address.h"
#include "rpc/token.h"

namespace profctl::rpc {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TEST(Address, TakesEveryUsualForm) {
  EXPECT_EQ(*ParseAddress(" node-1.a_b\r\n"), (Address{"node-1.a_b"}));
  EXPECT_EQ(*ParseAddress("10.0.0.1:65535"), (Address{"10.0.0.1", 65535}));
  EXPECT_EQ(*ParseAddress("::1"), (Address{"::1"}));
  EXPECT_EQ(*ParseAddress("fe80::1:7470"), (Address{"fe80::1:7470"}));
  EXPECT_EQ(*ParseAddress("[::1]"), (Address{"::1"}));
  EXPECT_EQ(ParseAddress("[fe80::1%eth0]:7470")->ToString(), "[fe80::1%eth0]:7470");
}

TEST(Address, NamesWhatIsWrong) {
  for (const auto& [text, cause] : std::initializer_list<std::pair<std::string, const char*>>{
           {"", "host is missing"},
           {":7470", "host is missing"},
           {"7470", "neither a host name nor"},
           {"10.0.0.256", "neither a host name nor"},
           {"host:", "port must be"},
           {"host:-1", "port must be"},
           {"host:65536", "port must be"},
           {"host:99999999999999999999", "port must be"},
           {"[::1]7470", "port must be"},
           {"a:b:c", "several colons"},
           {"[::1", "not closed"},
           {"[host]:1", "IPv6"},
           {"grpc://host", "no scheme"},
           {"user@host", "letters, digits"},
           {std::string(254, 'a'), "up to 253"}}) {
    EXPECT_THAT(ParseAddress(text).status().message(), HasSubstr(cause)) << text;
  }
}

TEST(Token, OnlyTheWholeTokenAuthorizes) {
  EXPECT_TRUE(Authorizes(Authorization("abc"), "abc"));
  EXPECT_TRUE(Authorizes("bearer abc", "abc"));
  for (const char* wrong : {"", "abc", "Bearer ", "Bearer ab", "Bearer abcabc", "Bearer abC"}) {
    EXPECT_FALSE(Authorizes(wrong, "abc")) << wrong;
  }
}

TEST(Token, OneThatCannotTravelIsRefusedWithoutBeingQuoted) {
  const absl::Status status = LoadToken("first\nsecond").status();
  EXPECT_THAT(status.message(), HasSubstr("one line"));
  EXPECT_THAT(status.message(), Not(HasSubstr("first")));
}

}  // namespace

}  // namespace profctl::rpc
