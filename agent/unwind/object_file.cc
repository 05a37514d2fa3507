#include "agent/unwind/object_file.h"

#include <cxxabi.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <libelf.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <ranges>

namespace profctl::agent {
namespace {

Elf64_Sym SymbolAt(std::string_view symbols, size_t index) {
  Elf64_Sym symbol{};
  std::memcpy(&symbol, symbols.data() + (index * sizeof symbol), sizeof symbol);
  return symbol;
}

// Also removes the symbol's version, and the suffixes that the compiler adds to a copy or a part of
// a function, such as ".cold".
std::string Demangle(std::string_view symbol) {
  const bool mangled = symbol.starts_with("_Z");
  size_t end = symbol.find('@');
  for (const std::string_view part : {".cold", ".part.", ".isra.", ".constprop.", ".llvm."}) {
    end = std::min(end, symbol.find(part, 1));
  }
  std::string name(symbol.substr(0, end));
  if (!mangled) return name;
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain != nullptr ? plain.get() : name;
}

}  // namespace

std::unique_ptr<ObjectFile> ObjectFile::Open(const std::string& path) {
  std::unique_ptr<ObjectFile> file(new ObjectFile());
  file->path_ = path;
  // Merely opening a device can have effects.
  if (stat(path.c_str(), &file->opened_) != 0 || !S_ISREG(file->opened_.st_mode)) return nullptr;
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return nullptr;
  elf_version(EV_CURRENT);
  file->elf_ = elf_begin(descriptor, ELF_C_READ_MMAP, nullptr);
  if (file->elf_ != nullptr) elf_cntl(file->elf_, ELF_C_FDDONE);
  close(descriptor);
  return file->IsUsable() ? std::move(file) : nullptr;
}

std::unique_ptr<ObjectFile> ObjectFile::FromImage(std::string_view image) {
  std::unique_ptr<ObjectFile> file(new ObjectFile());
  file->image_ = image;
  elf_version(EV_CURRENT);
  file->elf_ = elf_memory(file->image_.data(), file->image_.size());
  return file->IsUsable() ? std::move(file) : nullptr;
}

ObjectFile::~ObjectFile() {
  ForgetRules();
  elf_end(elf_);
}

bool ObjectFile::IsUsable() const {
  const Elf64_Ehdr* header = elf64_getehdr(elf_);
  return header != nullptr && header->e_machine == EM_X86_64;
}

bool ObjectFile::Overwritten() const {
  struct stat now{};
  return stat(path_.c_str(), &now) == 0 && now.st_ino == opened_.st_ino &&
         (now.st_size != opened_.st_size || now.st_mtim.tv_sec != opened_.st_mtim.tv_sec ||
          now.st_mtim.tv_nsec != opened_.st_mtim.tv_nsec);
}

std::span<const Elf64_Phdr> ObjectFile::Segments() const {
  size_t count = 0;
  const Elf64_Phdr* segments = elf64_getphdr(elf_);
  if (segments == nullptr || elf_getphdrnum(elf_, &count) != 0) return {};
  return {segments, count};
}

std::optional<uint64_t> ObjectFile::AddressAt(uint64_t offset) const {
  for (const Elf64_Phdr& segment : Segments()) {
    if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz) {
      return segment.p_vaddr + offset - segment.p_offset;
    }
  }
  return std::nullopt;
}

void ObjectFile::IndexFunctions() {
  indexed_ = true;
  // Use the full symbol table if there is one, and otherwise the exported symbols.
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_, section)) != nullptr;) {
    const Elf64_Shdr* header = elf64_getshdr(section);
    if (header == nullptr || (header->sh_type != SHT_SYMTAB && header->sh_type != SHT_DYNSYM)) {
      continue;
    }
    const Elf_Data* data = elf_rawdata(section, nullptr);
    if (data == nullptr || data->d_buf == nullptr) continue;
    symbols_ = {static_cast<const char*>(data->d_buf), data->d_size};
    names_section_ = header->sh_link;
    if (header->sh_type == SHT_SYMTAB) break;
  }
  for (size_t index = 0; index < symbols_.size() / sizeof(Elf64_Sym); ++index) {
    const Elf64_Sym symbol = SymbolAt(symbols_, index);
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF &&
        symbol.st_size != 0) {
      functions_.push_back(index);
    }
  }
  functions_.shrink_to_fit();
  std::ranges::sort(functions_, {},
                    [&](uint32_t index) { return SymbolAt(symbols_, index).st_value; });
}

std::string ObjectFile::FunctionAt(uint64_t address) {
  if (!indexed_) IndexFunctions();
  auto next = std::ranges::upper_bound(
      functions_, address, {}, [&](uint32_t index) { return SymbolAt(symbols_, index).st_value; });
  // Of a function's aliases the shortest is the familiar one: malloc, not __libc_malloc.
  std::string_view best;
  while (next != functions_.begin()) {
    const Elf64_Sym symbol = SymbolAt(symbols_, *--next);
    if (address - symbol.st_value >= symbol.st_size) break;
    const char* text = elf_strptr(elf_, names_section_, symbol.st_name);
    const std::string_view name = text != nullptr ? text : "";
    if (best.empty() || std::pair(name.size(), name) < std::pair(best.size(), best)) best = name;
  }
  return Demangle(best);
}

// elfutils gives only the range of one rule, so this searches .eh_frame_hdr itself: a version and
// three encodings, a pointer, a count, and then sorted pairs of a start and its entry.
std::optional<uint64_t> ObjectFile::FunctionStartAt(uint64_t address) const {
  constexpr std::string_view kUsualEncodings = "\x01\x1b\x03\x3b";  // All are 32 bits wide.
  constexpr size_t kHeadBytes = 12;
  constexpr size_t kPairBytes = 8;
  const std::span<const Elf64_Phdr> segments = Segments();
  const auto segment = std::ranges::find(segments, PT_GNU_EH_FRAME, &Elf64_Phdr::p_type);
  size_t size = 0;
  const char* image = elf_rawfile(elf_, &size);
  if (segment == segments.end() || image == nullptr || segment->p_offset > size) {
    return std::nullopt;
  }
  const auto table = std::string_view(image, size).substr(segment->p_offset, segment->p_filesz);
  if (table.size() < kHeadBytes || !table.starts_with(kUsualEncodings)) return std::nullopt;
  const auto number_at = [&](size_t offset) {
    int32_t number = 0;
    std::memcpy(&number, table.data() + offset, sizeof number);
    return number;
  };
  const auto start_of = [&](uint32_t index) -> uint64_t {
    return segment->p_vaddr + number_at(kHeadBytes + (index * kPairBytes));
  };
  const uint32_t count = std::min<size_t>(number_at(8), (table.size() - kHeadBytes) / kPairBytes);
  const auto indexes = std::views::iota(0U, count);
  const auto next = std::ranges::upper_bound(indexes, address, {}, start_of);
  if (next == indexes.begin()) return std::nullopt;
  return start_of(*(next - 1));
}

std::optional<UnwindRule> ObjectFile::RuleAt(uint64_t address) {
  if (cfi_ == nullptr) cfi_ = dwarf_getcfi_elf(elf_);
  return UnwindRule::Find(cfi_, address);
}

void ObjectFile::ForgetRules() {
  if (cfi_ != nullptr) dwarf_cfi_end(cfi_);
  cfi_ = nullptr;
}

}  // namespace profctl::agent
