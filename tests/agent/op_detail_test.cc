#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "profctl/profctl.h"
#include "tests/agent/recording.h"
#include "trace/model/op_keys.h"

namespace profctl::agent {
namespace {

using testing::Collected;
using testing::CollectedEvent;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::Recording;

constexpr uint32_t kSpans = trace::kKernelCategory | trace::kInstantCategory;
constexpr uint32_t kEveryDetail = kSpans | trace::kShapesCategory | trace::kMemoryCategory |
                                  trace::kFlopsCategory | trace::kModulesCategory |
                                  trace::kStackCategory;

std::vector<std::string> Spelled(const CollectedEvent& event) {
  std::vector<std::string> args;
  for (const trace::Arg& arg : event.args()) {
    args.push_back(std::visit([&](const auto& value) { return absl::StrCat(arg.key, "=", value); },
                              arg.value));
  }
  return args;
}

TEST(OpDetail, ArrivesInOrderAlsoAcrossChunksAndFromInsideOtherSpans) {
  Recording recording(kEveryDetail & ~trace::kStackCategory);
  const char block = 0;
  const std::string address = absl::StrCat("address=", reinterpret_cast<uintptr_t>(&block));
  {
    PROFCTL_OP(op, "matmul", "given", 1);
    PROFCTL_OP_INPUT(op, "float32", {size_t{64}, 128});
    PROFCTL_OP_INPUT(op, "int64", {});
    recording.CatchUp();
    {
      PROFCTL_SPAN("inner");
      PROFCTL_OP_FLOPS(op, 2e9);
    }
    recording.CatchUp();
    PROFCTL_OP_MODULE(op, std::string("encoder.") + "fc1");
    PROFCTL_OP_OUTPUT(op, "bfloat16", std::vector<int>{64, -1}, {"cpu", &block, 512});
    PROFCTL_OP_REFERENCE(op, {"pinned", &block, 8});
    PROFCTL_OP_MEMORY(op, 100, 200);
  }
  const Collected collected = recording.Stop();
  EXPECT_THAT(Spelled(collected.Named("matmul")),
              ElementsAre("given=1", "input=float32[64,128]", "input=int64[]", "flops=2000000000",
                          "module=encoder.fc1", "output=bfloat16[64,-1]", "output_block=cpu",
                          address, "bytes=512", "reference=pinned", address, "bytes=8",
                          "temporary_bytes=100", "persistent_bytes=200"));
  EXPECT_TRUE(collected.Named("inner").args().empty());
  EXPECT_EQ(collected.events.size(), 2U);
}

TEST(OpDetail, EachSwitchEvaluatesOnlyItsOwn) {
  for (const auto& [category, expected] :
       std::initializer_list<std::pair<uint32_t, std::string>>{{0, ""},
                                                               {trace::kShapesCategory, "io"},
                                                               {trace::kFlopsCategory, "f"},
                                                               {trace::kModulesCategory, "m"},
                                                               {trace::kStackCategory, "s"},
                                                               {trace::kMemoryCategory, "t"},
                                                               {trace::kExtendedCategory, "v"}}) {
    Recording recording(kSpans | category);
    std::string evaluated;
    {
      PROFCTL_OP(op, "op");
      PROFCTL_OP_INPUT(op, evaluated += "i", {1});
      PROFCTL_OP_OUTPUT(op, evaluated += "o", {1});
      PROFCTL_OP_FLOPS(op, (evaluated += "f").size());
      PROFCTL_OP_MODULE(op, evaluated += "m");
      PROFCTL_OP_STACK(op, evaluated += "s");
      PROFCTL_OP_MEMORY(op, (evaluated += "t").size(), 0);
      PROFCTL_SPAN_VERBOSE("verbose", "n", evaluated += "v");
    }
    const Collected collected = recording.Stop();
    EXPECT_EQ(evaluated, expected);
    const auto source = collected.Named("op").args().Find<std::string_view>(trace::kSourceArg);
    EXPECT_EQ(source.value_or("").find("op_detail_test.cc:") != std::string::npos,
              category == trace::kStackCategory);
    EXPECT_EQ(collected.Counts().contains("verbose"), category == trace::kExtendedCategory);
  }
}

TEST(OpDetail, OfAnOpThatIsNotRecordedLandsOnNoOtherSpan) {
  PROFCTL_OP(early, "began before the capture");
  Recording recording(kEveryDetail & ~trace::kStackCategory);
  PROFCTL_OP(op, "op");
  PROFCTL_OP_FLOPS(early, 1);
  std::thread([&op] {
    PROFCTL_SPAN("other thread");
    PROFCTL_OP_FLOPS(op, 1);
  }).join();
  for (const CollectedEvent& event : recording.Stop().events)
    EXPECT_TRUE(event.args().empty()) << event.name;
}

TEST(OpDetail, MomentsAreRelativeToTheOpsStart) {
  constexpr int64_t kMs = 1'000'000;
  const auto pause = [] { std::this_thread::sleep_for(std::chrono::milliseconds(2)); };
  Recording recording(kSpans);
  const int64_t queued = Now();
  pause();
  {
    PROFCTL_OP(op, "op");
    pause();
    PROFCTL_OP_SCHEDULED(op, queued);
    {
      PROFCTL_OP_COMPUTE(op);
      pause();
    }
    pause();
  }
  const CollectedEvent op = recording.Stop().Named("op");
  const auto moment = [&op](std::string_view key) { return op.args().Find<int64_t>(key).value(); };
  EXPECT_LT(moment(trace::kScheduledArg), moment(trace::kComputeStartArg) - (3 * kMs));
  EXPECT_GE(op.event.start_ns + moment(trace::kScheduledArg), queued - kMs);
  EXPECT_GT(moment(trace::kComputeStartArg), kMs);
  EXPECT_GT(moment(trace::kComputeEndArg), moment(trace::kComputeStartArg) + kMs);
  EXPECT_LT(moment(trace::kComputeEndArg), op.event.duration_ns() - kMs);
}

TEST(OpDetail, PastItsLimitsIsCutAndMarked) {
  Recording recording(kEveryDetail);
  {
    PROFCTL_OP(op, "op");
    for (int i = 0; i < 2000; ++i) PROFCTL_OP_INPUT(op, "float32", std::vector<int>(40, 1));
  }
  const CollectedEvent op = recording.Stop().Named("op");
  EXPECT_THAT(std::string(op.args().Find<std::string_view>(trace::kInputArg).value()),
              HasSubstr("1,1,...]"));
  EXPECT_EQ(Spelled(op).back(), "[detail cut]=1");
}

TEST(Allocations, TheTimelineAndThePeakEqualTheProgramsOwnCount) {
  RecordAllocation("cpu", nullptr, 1 << 30);  // Before the capture.
  Recording recording(kSpans | trace::kMemoryCategory);
  std::mt19937 random(::testing::UnitTest::GetInstance()->random_seed());
  std::vector<int64_t> held;
  std::vector<int64_t> timeline;
  int64_t in_use = 0;
  for (int i = 0; i < 3000; ++i) {
    // A new thread now and then, so that the decoded order is not the order in time.
    const auto step = [&] {
      PROFCTL_SPAN("op");
      if (held.empty() || random() % 5 < 3) {
        held.push_back(1 + static_cast<int64_t>(random() % 4096));
        RecordAllocation("cpu", &held, held.back());
        in_use += held.back();
      } else {
        RecordDeallocation("cpu", &held, held.back());
        in_use -= held.back();
        held.pop_back();
      }
      RecordAllocation("other", nullptr, 1);
    };
    i % 50 == 0 ? std::thread(step).join() : step();
    timeline.push_back(in_use);
  }
  std::vector<CollectedEvent> events = recording.Stop().events;
  std::erase_if(events, [](const CollectedEvent& event) { return event.name != "cpu"; });
  std::ranges::stable_sort(events, {},
                           [](const CollectedEvent& each) { return each.event.start_ns; });
  std::vector<int64_t> recorded;
  int64_t sum = 0;
  for (const CollectedEvent& event : events) {
    recorded.push_back(event.args().Find<int64_t>(trace::kInUseArg).value());
    sum += event.args().Find<int64_t>(trace::kBytesArg).value();
    ASSERT_EQ(event.parent, "op");
  }
  EXPECT_EQ(recorded, timeline);
  EXPECT_EQ(sum, in_use);
}

}  // namespace

}  // namespace profctl::agent
