// The time limit, which is too long to wait for through the command. The rest is tested by
// tests/e2e/test_scheduler_tools.py.

#include "client/discovery/schedulers/tool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>

namespace profctl::client {
namespace {

TEST(RunTool, EndsAProgramThatTakesTooLong) {
  const absl::Status status = RunTool({"sleep", "3600"}, {.limit_ns = 50'000'000}).status();
  EXPECT_EQ(status.message(), "sleep did not finish in 50.0 ms; check that it works by itself");
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1) << "a child is left";
}

}  // namespace
}  // namespace profctl::client
