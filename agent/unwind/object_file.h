// An executable or a library, read with elfutils for its function names and unwind rules. It uses
// only that file, and holds no descriptor. Not thread-safe.

#ifndef PROFCTL_AGENT_UNWIND_OBJECT_FILE_H_
#define PROFCTL_AGENT_UNWIND_OBJECT_FILE_H_

#include <elf.h>
#include <sys/stat.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/unwind/unwind_rule.h"

struct Elf;

namespace profctl::agent {

class ObjectFile {
 public:
  // Null if it cannot be read, or is not an x86-64 ELF file.
  static std::unique_ptr<ObjectFile> Open(const std::string& path);
  static std::unique_ptr<ObjectFile> FromImage(std::string_view image);

  ObjectFile(const ObjectFile&) = delete;
  ObjectFile& operator=(const ObjectFile&) = delete;
  ~ObjectFile();

  // Whether the file has been written to since it was opened. Reading it could then fault.
  bool Overwritten() const;

  // The address that the file itself uses for the code at this offset in it.
  std::optional<uint64_t> AddressAt(uint64_t offset) const;

  // Returns the demangled name, or an empty one if there is no symbol.
  std::string FunctionAt(uint64_t address);

  // Returns the start of the function at `address`: that of the last entry of call frame
  // information at or before it. It needs no symbols.
  std::optional<uint64_t> FunctionStartAt(uint64_t address) const;

  std::optional<UnwindRule> RuleAt(uint64_t address);

  // Frees what elfutils has kept from finding rules.
  void ForgetRules();

 private:
  ObjectFile() = default;

  bool IsUsable() const;
  std::span<const Elf64_Phdr> Segments() const;
  void IndexFunctions();

  std::string path_;
  struct stat opened_{};
  std::string image_;
  Elf* elf_ = nullptr;
  Dwarf_CFI_s* cfi_ = nullptr;
  bool indexed_ = false;
  std::string_view symbols_;
  size_t names_section_ = 0;
  std::vector<uint32_t> functions_;  // Indexes into the symbols, by address.
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_UNWIND_OBJECT_FILE_H_
