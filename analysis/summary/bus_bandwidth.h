// How fast collectives moved their data once every member had come. Bus bandwidth is as nccl-tests
// defines it, and so can be compared with the speed of a link, whatever the operation and the
// group.

#ifndef PROFCTL_ANALYSIS_SUMMARY_BUS_BANDWIDTH_H_
#define PROFCTL_ANALYSIS_SUMMARY_BUS_BANDWIDTH_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace profctl::analysis {

struct JobModel;

// The collectives of one name and one number of members, whose sizes are within a factor of two.
struct BandwidthRow {
  double bus_bytes_per_second() const { return bus_bytes * 1e9 / static_cast<double>(ns); }

  std::string name;
  size_t members = 0;
  uint64_t count = 0;
  double bytes = 0;  // These three are sums. This one is of one member's inputs.
  double bus_bytes = 0;
  int64_t ns = 0;
};

// The most time first.
std::vector<BandwidthRow> MeasureBusBandwidth(const JobModel& model);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_SUMMARY_BUS_BANDWIDTH_H_
