#include "convert/import/tensorflow/device_name.h"

#include <algorithm>
#include <cstdint>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace profctl::trace {
namespace {

constexpr size_t kMaxNameBytes = 1000;

// The number that follows `word`.
std::optional<int32_t> NumberAfter(std::string_view text, std::string_view word) {
  const size_t at = text.find(word);
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(at + word.size());
  int32_t number = 0;
  if (!absl::SimpleAtoi(text.substr(0, text.find_first_not_of("0123456789")), &number)) {
    return std::nullopt;
  }
  return number;
}

}  // namespace

DeviceName ParseDeviceName(std::string_view name) {
  name = name.substr(0, kMaxNameBytes);
  size_t end = 0;
  if (!name.starts_with('/')) end = std::min({name.find('/'), name.find(" GPU "), name.size()});
  for (const std::string_view part : {"/job:", "/replica:", "/task:"}) {
    if (name.substr(end).starts_with(part)) end = std::min(name.find('/', end + 1), name.size());
  }
  DeviceName device{.task = absl::StripTrailingAsciiWhitespace(name.substr(0, end)),
                    .unit = name.substr(std::min(end + 1, name.size()))};
  std::string unit = absl::AsciiStrToLower(name.substr(end));
  std::ranges::replace(unit, ' ', ':');
  device.copies = absl::StrContains(unit, "memcpy");
  device.repeats = unit.ends_with("/stream:all") || unit.ends_with("/memcpy");
  if (device.repeats || absl::StrContains(unit, "stream:")) {
    device.stream = {static_cast<uint16_t>(NumberAfter(unit, "gpu:").value_or(0)),
                     static_cast<uint32_t>(NumberAfter(unit, "stream:").value_or(0))};
  }
  return device;
}

ConvertedWorker DescribeTask(std::string_view task) {
  ConvertedWorker worker{.name = std::string(task)};
  if (absl::ConsumePrefix(&task, "/job:")) {
    const std::string_view job = task.substr(0, task.find('/'));
    // Every process that is in no cluster is task 0 of this job.
    if (job == "localhost") return worker;
    worker.role = job;
    worker.rank = NumberAfter(task, "/task:").value_or(-1);
    return worker;
  }
  // "rank 2 (host1, pid 41)"
  if (task.starts_with("rank ")) worker.rank = NumberAfter(task, "rank ").value_or(-1);
  const size_t open = task.find(" (");
  const size_t comma = task.rfind(", pid ");
  if (comma != std::string_view::npos && open < comma) {
    worker.host = task.substr(open + 2, comma - open - 2);
    worker.pid = NumberAfter(task.substr(comma), "pid ").value_or(0);
  }
  return worker;
}

}  // namespace profctl::trace
