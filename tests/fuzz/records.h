// A capture file as a list of records that can be changed.

#ifndef PROFCTL_TESTS_FUZZ_RECORDS_H_
#define PROFCTL_TESTS_FUZZ_RECORDS_H_

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "base/varint.h"
#include "trace/file/record_file.h"

namespace profctl::fuzz {

struct LooseRecord {
  trace::RecordType type;
  uint32_t worker;
  std::string payload;
};

// Checks nothing, and stops where the bytes do.
inline std::vector<LooseRecord> SplitRecords(std::string_view file) {
  ByteReader reader(file);
  reader.Bytes(trace::FilePreamble().size());
  const auto fixed = [&reader] {
    uint32_t number = 0;
    const std::string_view bytes = reader.Bytes(sizeof number);
    if (reader.ok()) std::memcpy(&number, bytes.data(), sizeof number);
    return number;
  };
  std::vector<LooseRecord> records;
  while (!reader.empty()) {
    const uint32_t size = fixed();
    const auto type = static_cast<trace::RecordType>(reader.Byte());
    const uint32_t worker = fixed();
    fixed();
    records.push_back({type, worker, std::string(reader.Bytes(size))});
  }
  return records;
}

}  // namespace profctl::fuzz

#endif  // PROFCTL_TESTS_FUZZ_RECORDS_H_
