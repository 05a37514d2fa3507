#include "agent/profile/config.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "trace/model/event.h"

namespace profctl::profile {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

std::string ErrorOf(const Settings& settings) {
  return std::string(ReadConfig(settings).status().message());
}

TEST(Config, RoundTripsThroughItsProto) {
  const Settings settings = {{"filename", "größe.pctl"},
                             {"profile_all", "true"},
                             {"profile_symbolic", "false"},
                             {"profile_imperative", "false"},
                             {"profile_api", "false"},
                             {"profile_memory", "false"},
                             {"continuous_dump", "false"},
                             {"dump_period", "0.30000000000000004"},
                             {"aggregate_stats", "true"},
                             {"profile_process", "worker"},
                             {"gpu_memory_profile_filename_prefix", "gpu_memory_profile"},
                             {"sample", "false"},
                             {"sample_hz", "1000"},
                             {"shapes", "true"},
                             {"stack", "true"},
                             {"flops", "true"},
                             {"modules", "true"},
                             {"gpu", "true"}};
  const absl::StatusOr<v1::ProfileConfig> config = ReadConfig(settings);
  ASSERT_TRUE(config.ok()) << config.status();
  v1::ProfileConfig parsed;
  ASSERT_TRUE(parsed.ParseFromString(config->SerializeAsString()));
  EXPECT_EQ(ListSettings(parsed), settings);
}

TEST(Config, DefaultsAreMxnets) {
  const v1::ProfileConfig config = *ReadConfig({});
  EXPECT_EQ(config.filename(), "profile.json");
  EXPECT_TRUE(config.continuous_dump());
  EXPECT_EQ(config.dump_period(), 1);
  EXPECT_FALSE(config.aggregate_stats());
  EXPECT_EQ(CategoriesOf(config), trace::kInstantCategory | trace::kStepCategory |
                                      trace::kKernelCategory | trace::kOperatorCategory |
                                      trace::kExtendedCategory | trace::kMemoryCategory);
  EXPECT_EQ(ReadConfig(ListSettings(config))->SerializeAsString(), config.SerializeAsString());
}

TEST(Config, TakesPythonsSpelling) {
  EXPECT_TRUE(ReadConfig({{"aggregate_stats", "True"}})->aggregate_stats());
  EXPECT_FALSE(ReadConfig({{"profile_api", "False"}})->profile_api());
}

TEST(Config, ErrorsNameTheKey) {
  EXPECT_THAT(ErrorOf({{"file_name", "a.json"}}), HasSubstr("no key 'file_name'"));
  for (const auto& [key, value] : Settings{{"filename", "a.txt"},
                                           {"filename", ""},
                                           {"filename", "\xff.json"},
                                           {"filename", std::string("a\0.json", 7)},
                                           {"profile_all", "maybe"},
                                           {"dump_period", "0"},
                                           {"dump_period", "-1"},
                                           {"dump_period", "nan"},
                                           {"dump_period", "inf"},
                                           {"sample_hz", "0"},
                                           {"sample_hz", "1001"},
                                           {"profile_process", "scheduler"}}) {
    EXPECT_THAT(ErrorOf({{key, value}}), AllOf(HasSubstr(key), HasSubstr("must"))) << value;
  }
  EXPECT_EQ(ErrorOf({{"dump_period", "0"}, {"continuous_dump", "false"}}), "");
}

TEST(Config, SaysWhatCannotApply) {
  EXPECT_THAT(ErrorOf({{"profile_process", "server"}}),
              AllOf(HasSubstr("cannot apply"), HasSubstr("profctl start")));
  EXPECT_THAT(ErrorOf({{"gpu_memory_profile_filename_prefix", "gpu"}}), HasSubstr("cannot apply"));
}

}  // namespace
}  // namespace profctl::profile
