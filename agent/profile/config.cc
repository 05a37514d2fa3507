#include "agent/profile/config.h"

#include <charconv>
#include <iterator>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "agent/profile/default_file.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "trace/file/messages.h"
#include "trace/model/event.h"

namespace profctl::profile {
namespace {

using Field = google::protobuf::FieldDescriptor;

absl::Status BadValue(std::string_view key, std::string_view value, std::string_view rule) {
  return absl::InvalidArgumentError(absl::StrCat(key, " is '", ToTerminalText(value), "', ", rule));
}

absl::Status UnknownKey(std::string_view key) {
  return absl::InvalidArgumentError(absl::StrCat(
      "there is no key '", ToTerminalText(key), "'; use one of ",
      absl::StrJoin(ListSettings(DefaultConfig()), ", ",
                    [](std::string* out, const auto& setting) { *out += setting.first; })));
}

// The shortest text that reads back as the same number.
std::string ExactText(double number) {
  char digits[32];
  return {digits, std::to_chars(digits, std::end(digits), number).ptr};
}

absl::Status SetField(v1::ProfileConfig& config, const Field& field, const std::string& value) {
  const google::protobuf::Reflection& fields = *v1::ProfileConfig::GetReflection();
  if (field.cpp_type() == Field::CPPTYPE_BOOL) {
    bool on = false;
    if (!absl::SimpleAtob(value, &on)) {
      return BadValue(field.name(), value, "and must be true or false");
    }
    fields.SetBool(&config, &field, on);
  } else if (field.cpp_type() == Field::CPPTYPE_DOUBLE) {
    double seconds = 0;
    const bool valid =
        absl::SimpleAtod(value, &seconds) && seconds >= 0 && seconds <= trace::kMaxDurationSeconds;
    if (!valid) return BadValue(field.name(), value, "and must be seconds, up to a day");
    fields.SetDouble(&config, &field, seconds);
  } else if (field.cpp_type() == Field::CPPTYPE_UINT32) {
    uint32_t hz = 0;
    if (!absl::SimpleAtoi(value, &hz) || hz == 0 || hz > trace::kMaxSampleHz) {
      return BadValue(field.name(), value,
                      absl::StrCat("and must be a whole number from 1 to ", trace::kMaxSampleHz));
    }
    fields.SetUInt32(&config, &field, hz);
  } else {
    if (value.find('\0') != std::string::npos || ToValidUtf8(value) != value) {
      return BadValue(field.name(), value, "and must be UTF-8 with no NUL");
    }
    fields.SetString(&config, &field, value);
  }
  return absl::OkStatus();
}

std::string GetField(const v1::ProfileConfig& config, const Field& field) {
  const google::protobuf::Reflection& fields = *v1::ProfileConfig::GetReflection();
  switch (field.cpp_type()) {
    case Field::CPPTYPE_BOOL:
      return fields.GetBool(config, &field) ? "true" : "false";
    case Field::CPPTYPE_DOUBLE:
      return ExactText(fields.GetDouble(config, &field));
    case Field::CPPTYPE_UINT32:
      return absl::StrCat(fields.GetUInt32(config, &field));
    default:
      return fields.GetString(config, &field);
  }
}

absl::Status Check(const v1::ProfileConfig& config) {
  if (!config.filename().ends_with(".json") && !config.filename().ends_with(".pctl")) {
    return BadValue("filename", config.filename(), "and must end in .json or .pctl");
  }
  if (config.continuous_dump() && config.dump_period() == 0) {
    return BadValue("dump_period", "0", "and must be more than that with continuous_dump");
  }
  if (config.profile_process() == "server") {
    return BadValue("profile_process", "server",
                    "which cannot apply: this profile is of this process. For another, use "
                    "`profctl start`, `stop` and `dump`");
  }
  if (config.profile_process() != "worker") {
    return BadValue("profile_process", config.profile_process(), "and must be worker");
  }
  if (const std::string& prefix = config.gpu_memory_profile_filename_prefix();
      prefix != DefaultConfig().gpu_memory_profile_filename_prefix()) {
    return BadValue("gpu_memory_profile_filename_prefix", prefix,
                    "which cannot apply: with profile_memory, every allocator goes into the one "
                    "file");
  }
  return absl::OkStatus();
}

}  // namespace

v1::ProfileConfig DefaultConfig() {
  v1::ProfileConfig config;
  config.set_filename(kDefaultFilename);
  config.set_profile_all(false);
  config.set_profile_symbolic(true);
  config.set_profile_imperative(true);
  config.set_profile_api(true);
  config.set_profile_memory(true);
  config.set_continuous_dump(true);
  config.set_dump_period(1);
  config.set_aggregate_stats(false);
  config.set_profile_process("worker");
  config.set_gpu_memory_profile_filename_prefix("gpu_memory_profile");
  config.set_sample(false);
  config.set_sample_hz(99);
  config.set_shapes(false);
  config.set_stack(false);
  config.set_flops(false);
  config.set_modules(false);
  config.set_gpu(false);
  return config;
}

absl::StatusOr<v1::ProfileConfig> ReadConfig(const Settings& settings) {
  v1::ProfileConfig given;
  for (const auto& [key, value] : settings) {
    const Field* field = v1::ProfileConfig::GetDescriptor()->FindFieldByName(key);
    if (field == nullptr) return UnknownKey(key);
    RETURN_IF_ERROR(SetField(given, *field, value));
  }
  v1::ProfileConfig config = DefaultConfig();
  config.set_sample(given.has_sample_hz());
  config.MergeFrom(given);
  RETURN_IF_ERROR(Check(config));
  return config;
}

Settings ListSettings(const v1::ProfileConfig& config) {
  const google::protobuf::Descriptor& message = *v1::ProfileConfig::GetDescriptor();
  Settings settings;
  for (int i = 0; i < message.field_count(); ++i) {
    settings.emplace_back(message.field(i)->name(), GetField(config, *message.field(i)));
  }
  return settings;
}

uint32_t CategoriesOf(const v1::ProfileConfig& config) {
  const auto when = [](bool asked, uint32_t category) { return asked ? category : 0; };
  const bool all = config.profile_all();
  return trace::kInstantCategory | when(all || config.profile_symbolic(), trace::kStepCategory) |
         when(all || config.profile_imperative(),
              trace::kKernelCategory | trace::kOperatorCategory) |
         when(all || config.profile_api(), trace::kExtendedCategory) |
         when(all || config.profile_memory(), trace::kMemoryCategory) |
         when(config.sample(), trace::kSampleCategory) |
         when(config.shapes(), trace::kShapesCategory) |
         when(config.stack(), trace::kStackCategory) | when(config.flops(), trace::kFlopsCategory) |
         when(config.modules(), trace::kModulesCategory) | when(config.gpu(), trace::kGpuCategory);
}

}  // namespace profctl::profile
