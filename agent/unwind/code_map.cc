#include "agent/unwind/code_map.h"

#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "agent/os/proc_file.h"
#include "base/system_clock.h"
#include "trace/model/event.h"

namespace profctl::agent {
namespace {

constexpr size_t kMaxFunctionBytes = 1024;
// Samples are read a little after they are taken, so an unloaded library is remembered this long,
// unless another takes its place.
constexpr int64_t kLingerNs = 1'000'000'000;
// Reading the list of mappings may use at most 1/kReadingShare of a core.
constexpr int64_t kReadingShare = 20;
constexpr std::string_view kDeleted = " (deleted)";

// Uses this thread's folder in /proc, because the main thread's is empty once that thread has
// ended.
std::string ProcPath(std::string_view file) {
  return absl::StrCat("/proc/", syscall(SYS_gettid), "/", file);
}

std::string LinkPath(uint64_t start, uint64_t end) {
  return ProcPath(absl::StrCat("map_files/", absl::Hex(start), "-", absl::Hex(end)));
}

}  // namespace

const CodeMap::Code* CodeMap::Find(uint64_t address) {
  Mapping* mapping = Holding(address);
  if (mapping == nullptr || (!mapping->permanent && mapping->checked_pass != pass_)) {
    if (mapping == nullptr || !IsStillMapped(*mapping)) {
      Reread();
      mapping = Holding(address);
      if (mapping == nullptr) return nullptr;
    }
    mapping->checked_pass = pass_;
    if (mapping->file != nullptr && mapping->file->Overwritten()) {
      mapping->file.reset();
      mapping->codes.clear();
      mapping->opened = false;
    }
  }
  if (const auto known = mapping->codes.find(address); known != mapping->codes.end()) {
    return &known->second;
  }
  if (cached_bytes_ > cache_bytes_) ForgetCodes();
  return &mapping->codes.emplace(address, Describe(*mapping, address)).first->second;
}

CodeMap::Mapping* CodeMap::Holding(uint64_t address) {
  const auto found = mappings_.upper_bound(address);
  return found != mappings_.end() && found->second.start <= address ? &found->second : nullptr;
}

// This is far cheaper than reading the whole list, which has two lines for each thread.
bool CodeMap::IsStillMapped(const Mapping& mapping) const {
  if (read_pass_ == pass_) return true;
  if (mapping.inode == 0) return MonotonicNs() - read_ns_ < kLingerNs;
  char path[PATH_MAX];
  const ssize_t size = readlink(LinkPath(mapping.start, mapping.end).c_str(), path, sizeof path);
  return size > 0 && std::string_view(path, size) == mapping.path;
}

void CodeMap::Reread() {
  const int64_t now_ns = MonotonicNs();
  if (read_pass_ == pass_ || now_ns - read_ns_ < read_cost_ns_ * kReadingShare) return;
  read_pass_ = pass_;
  read_ns_ = now_ns;
  const int64_t cpu_before_ns = ReadClockNs(CLOCK_THREAD_CPUTIME_ID);
  if (ForEachLine("/proc/thread-self/maps", [this](std::string_view line) { Add(line); })) {
    std::erase_if(mappings_,
                  [&](const auto& each) { return each.second.seen_ns + kLingerNs < now_ns; });
  }
  read_cost_ns_ = ReadClockNs(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns;
}

// START-END PERMISSIONS OFFSET DEVICE INODE PATH
void CodeMap::Add(std::string_view line) {
  const std::string_view range = TakeWord(line);
  if (TakeWord(line).find('x') == std::string_view::npos) return;
  Mapping mapping;
  mapping.start = ParseNumber(range.substr(0, range.find('-')), 16).value_or(0);
  mapping.end = ParseNumber(range.substr(range.find('-') + 1), 16).value_or(0);
  mapping.offset = ParseNumber(TakeWord(line), 16).value_or(0);
  TakeWord(line);
  mapping.inode = ParseNumber(TakeWord(line)).value_or(0);
  mapping.path = line.substr(std::min(line.find_first_not_of(' '), line.size()));
  mapping.seen_ns = read_ns_;
  for (const uint64_t address :
       {getauxval(AT_ENTRY), getauxval(AT_SYSINFO_EHDR), reinterpret_cast<uint64_t>(&getppid)}) {
    mapping.permanent |= mapping.start <= address && address < mapping.end;
  }

  auto old = mappings_.upper_bound(mapping.start);
  if (old != mappings_.end() && old->first == mapping.end && old->second.start == mapping.start &&
      old->second.offset == mapping.offset && old->second.inode == mapping.inode &&
      absl::StripSuffix(mapping.path, kDeleted) == absl::StripSuffix(old->second.path, kDeleted)) {
    old->second.path = std::move(mapping.path);
    old->second.seen_ns = read_ns_;
    return;
  }
  while (old != mappings_.end() && old->second.start < mapping.end) old = mappings_.erase(old);
  mappings_.emplace(mapping.end, std::move(mapping));
}

void CodeMap::Open(Mapping& mapping) const {
  mapping.opened = true;
  if (mapping.path == "[vdso]") {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives the address as a number.
    const auto* image = reinterpret_cast<const char*>(mapping.start);
    mapping.file = ObjectFile::FromImage({image, mapping.end - mapping.start});
    return;
  }
  if (mapping.inode == 0) return;
  if (!mapping.path.ends_with(kDeleted)) mapping.file = ObjectFile::Open(mapping.path);
  if (mapping.file != nullptr) return;
  // These paths reach a file that was deleted, or whose folder is unreadable. The second needs
  // root.
  const bool is_program = getauxval(AT_ENTRY) - mapping.start < mapping.end - mapping.start;
  mapping.file = ObjectFile::Open(is_program && getauxval(AT_BASE) != 0
                                      ? ProcPath("exe")
                                      : LinkPath(mapping.start, mapping.end));
}

CodeMap::Code CodeMap::Describe(Mapping& mapping, uint64_t address) {
  if (!mapping.opened) Open(mapping);
  Code code;
  std::string name;
  uint64_t offset = address - mapping.start + mapping.offset;
  if (const auto own = mapping.file != nullptr ? mapping.file->AddressAt(offset) : std::nullopt) {
    offset = *own;  // This is the address that addr2line takes.
    name = mapping.file->FunctionAt(offset);
    code.rule = mapping.file->RuleAt(offset);
    if (const auto start = code.rule ? mapping.file->FunctionStartAt(offset) : std::nullopt) {
      code.function = address - (offset - *start);
      offset = *start;  // A function without a symbol then has a single name too.
    }
  }
  if (name.empty()) {
    const std::string_view path = absl::StripSuffix(mapping.path, kDeleted);
    name = absl::StrCat(path.empty() ? "[anonymous]" : path.substr(path.rfind('/') + 1), "+0x",
                        absl::Hex(offset));
  }
  if (name.size() > kMaxFunctionBytes) name.replace(kMaxFunctionBytes - 3, name.size(), "...");
  std::ranges::replace(name, trace::kFrameSeparator, ' ');

  // Includes the hash tables' spare room, and what elfutils keeps for each function.
  constexpr size_t kBytesPerName = 192;
  const auto [kept, added] = names_.insert(std::move(name));
  cached_bytes_ += (added ? kept->capacity() + kBytesPerName : 0) + (2 * sizeof code) +
                   (code.rule ? code.rule->heap_bytes() : 0);
  code.name = *kept;
  return code;
}

void CodeMap::ForgetCodes() {
  for (auto& [end, mapping] : mappings_) {
    mapping.codes = {};
    if (mapping.file != nullptr) mapping.file->ForgetRules();
  }
  names_ = {};
  cached_bytes_ = 0;
}

}  // namespace profctl::agent
