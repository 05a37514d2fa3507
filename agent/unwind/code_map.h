// What is known of the code at each address of this process: its function, and how to unwind it. It
// follows dlopen and dlclose through /proc, and never asks the dynamic loader, whose lock a thread
// of the job may hold for ever. Not thread-safe.

#ifndef PROFCTL_AGENT_UNWIND_CODE_MAP_H_
#define PROFCTL_AGENT_UNWIND_CODE_MAP_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "agent/unwind/object_file.h"
#include "agent/unwind/unwind_rule.h"
#include "base/hash_table.h"

namespace profctl::agent {

class CodeMap {
 public:
  struct Code {
    std::string_view name;  // The function's name, or else `library+0xoffset`.
    std::optional<UnwindRule> rule;
    uint64_t function = 0;  // The function's start address, or 0 without a rule.
  };

  // The cache of addresses stays within about `cache_bytes`.
  explicit CodeMap(size_t cache_bytes) : cache_bytes_(cache_bytes) {}

  // Says that time has passed, so that libraries may have come and gone.
  void BeginPass() { ++pass_; }

  // Like BeginPass, for rare passes, which may reread the list of mappings whatever that costs.
  void BeginThoroughPass() {
    BeginPass();
    read_cost_ns_ = 0;
  }

  // Null if no code is there. Valid until the next call.
  const Code* Find(uint64_t address);

 private:
  struct Mapping {
    uint64_t start = 0;
    uint64_t end = 0;
    uint64_t offset = 0;
    uint64_t inode = 0;
    std::string path;
    bool permanent = false;  // It cannot be unloaded.
    int64_t seen_ns = 0;
    uint64_t checked_pass = 0;
    bool opened = false;
    std::unique_ptr<ObjectFile> file;
    HashMap<uint64_t, Code> codes;
  };

  Mapping* Holding(uint64_t address);
  bool IsStillMapped(const Mapping& mapping) const;
  void Reread();
  void Add(std::string_view line);
  void Open(Mapping& mapping) const;
  Code Describe(Mapping& mapping, uint64_t address);
  void ForgetCodes();

  const size_t cache_bytes_;
  size_t cached_bytes_ = 0;
  std::map<uint64_t, Mapping> mappings_;  // By end address.
  HashSet<std::string> names_;
  uint64_t pass_ = 1;
  uint64_t read_pass_ = 0;
  int64_t read_ns_ = 0;
  int64_t read_cost_ns_ = 0;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_UNWIND_CODE_MAP_H_
