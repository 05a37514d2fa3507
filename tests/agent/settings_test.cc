#include "agent/worker/settings.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>

#include "profctl/profctl.h"
#include "trace/model/event.h"

namespace profctl::agent {
namespace {

using ::testing::HasSubstr;

Settings Read(const Options& options) {
  const profctl_options fields = internal::ToFields(options);
  return ReadSettings(&fields).value();
}

TEST(SettingsTest, TheFlightRecorderIsOffUnlessItOrADumpFolderIsAskedFor) {
  EXPECT_EQ(Read({}).flight_categories, 0);
  const uint32_t on = Read({.flight_recorder = true}).flight_categories;
  EXPECT_NE(on & trace::kStepCategory, 0);
  const Settings dumping = Read({.dump_dir = "dumps"});
  EXPECT_EQ(dumping.flight_categories, on);
  EXPECT_EQ(dumping.dump_dir, "dumps");

  profctl_options fields{.size = sizeof fields, .flight_recorder = PROFCTL_FLIGHT_OPS};
  EXPECT_EQ(ReadSettings(&fields)->flight_categories, on | trace::kOperatorCategory);
  ++fields.flight_recorder;
  EXPECT_THAT(ReadSettings(&fields).status().message(), HasSubstr("flight_recorder cannot be"));
}

TEST(SettingsTest, OptionsOfANewerHeaderServeUnlessTheySetANewField) {
  struct {
    profctl_options fields;
    uint64_t added;
  } newer{{.size = sizeof newer, .rank = 3}, 0};
  EXPECT_EQ(ReadSettings(&newer.fields)->given.rank, 3);
  newer.added = 1;
  EXPECT_THAT(ReadSettings(&newer.fields).status().message(), HasSubstr("upgrade the library"));
}

TEST(SettingsTest, OptionsThatAreAllZeroLeaveTheRankToTheLauncher) {
  profctl_options fields{.size = sizeof fields};
  const Identity unset = ReadSettings(&fields)->given;
  EXPECT_EQ(unset.rank, -1);
  EXPECT_EQ(unset.world_size, -1);
  fields.world_size = 4;
  EXPECT_EQ(ReadSettings(&fields)->given.rank, 0);
  EXPECT_EQ(Read({.rank = 0}).given.rank, 0);
}

TEST(SettingsTest, ASizeThatWasNeverSetIsRefused) {
  for (const size_t size : {size_t{0}, sizeof(profctl_options*), SIZE_MAX}) {
    const profctl_options fields{.size = size};
    EXPECT_THAT(ReadSettings(&fields).status().message(), HasSubstr("size must be sizeof"));
  }
}

}  // namespace
}  // namespace profctl::agent
