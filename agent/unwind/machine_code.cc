#include "agent/unwind/machine_code.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <string>
#include <string_view>

#include "absl/strings/strip.h"

namespace profctl::agent {
namespace {

// Every x86-64 instruction is shorter than this.
constexpr size_t kInstructionBytes = 16;

// Bytes that cannot be read come back as zero.
std::string ReadBytes(const MemoryCopier& copier, uint64_t from, size_t size) {
  std::string bytes(size, '\0');
  copier.Copy(from, size, bytes.data());
  return bytes;
}

template <typename T>
T At(std::string_view bytes, size_t offset) {
  T value{};
  if (offset + sizeof value <= bytes.size()) std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

// The length of an operand that begins with a ModRM byte.
size_t OperandBytes(std::string_view bytes) {
  const int mode = At<uint8_t>(bytes, 0) >> 6;
  const int base = At<uint8_t>(bytes, 0) & 7;
  if (mode == 3) return 1;
  const size_t head = base == 4 ? 2 : 1;
  if (mode != 0) return head + (mode == 1 ? 1 : 4);
  return head + ((base == 4 ? At<uint8_t>(bytes, 1) & 7 : base) == 5 ? 4 : 0);
}

uint64_t ReadPointer(const MemoryCopier& copier, uint64_t address) {
  return At<uint64_t>(ReadBytes(copier, address, sizeof(uint64_t)), 0);
}

// A stub is `endbr64; bnd jmp`, where the first two are optional. One may lead to another.
uint64_t PastStubs(const MemoryCopier& copier, uint64_t target) {
  constexpr int kMaxStubs = 4;
  for (int stubs = 0; stubs < kMaxStubs; ++stubs) {
    const std::string bytes = ReadBytes(copier, target, kInstructionBytes);
    std::string_view rest = absl::StripPrefix(absl::StripPrefix(bytes, "\xf3\x0f\x1e\xfa"), "\xf2");
    const bool by_pointer = absl::ConsumePrefix(&rest, "\xff\x25");
    if (!by_pointer && !absl::ConsumePrefix(&rest, "\xe9")) break;
    target += (bytes.size() - rest.size()) + sizeof(int32_t) + At<int32_t>(rest, 0);
    if (by_pointer) target = ReadPointer(copier, target);
  }
  return target;
}

// Returns the length of a move or an addition, which compilers put among a prologue's pushes, or 0
// for any other instruction.
size_t PlainInstructionBytes(std::string_view code) {
  const size_t prefix = (At<uint8_t>(code, 0) & 0xf0) == 0x40 ? 1 : 0;
  const auto operation = At<uint8_t>(code, prefix);
  if ((operation & 0xf8) == 0xb8) return prefix + (prefix != 0 && (code[0] & 8) != 0 ? 9 : 5);
  constexpr std::string_view kWithOperand = "\x01\x31\x63\x85\x89\x8b\x8d";
  if (kWithOperand.find(static_cast<char>(operation)) == std::string_view::npos) return 0;
  return prefix + 1 + OperandBytes(code.substr(std::min(prefix + 1, code.size())));
}

// Looks for `sub rsp, REGISTER` or `and rsp, NUMBER`. Other bytes may look like those, which errs
// on the safe side.
bool MovesStackPointer(std::string_view code) {
  for (size_t at = 0; at + 2 < code.size(); ++at) {
    if ((At<uint8_t>(code, at) & 0xfb) != 0x48) continue;
    const auto operation = At<uint8_t>(code, at + 1);
    const auto operand = At<uint8_t>(code, at + 2);
    if (operation == 0x29 && (operand & 0xc7) == 0xc4) return true;
    if ((operation == 0x81 || operation == 0x83) && operand == 0xe4) return true;
  }
  return false;
}

}  // namespace

std::optional<uint64_t> CallBefore(const MemoryCopier& copier, uint64_t address) {
  constexpr size_t kLongest = 7;
  const std::string bytes = ReadBytes(copier, address - kLongest, kLongest);
  const auto last = [&](size_t count) { return std::string_view(bytes).substr(kLongest - count); };
  const uint64_t relative = address + At<int32_t>(last(4), 0);
  if (last(5).starts_with('\xe8')) return PastStubs(copier, relative);
  if (last(6).starts_with("\xff\x15")) return PastStubs(copier, ReadPointer(copier, relative));
  for (size_t size = 2; size <= kLongest; ++size) {
    if (last(size).starts_with('\xff') && (At<uint8_t>(last(size), 1) & 0x38) == 0x10 &&
        OperandBytes(last(size - 1)) == size - 1) {
      return 0;
    }
  }
  return std::nullopt;
}

std::optional<Prologue> ReadPrologue(const MemoryCopier& copier, uint64_t function, uint64_t pc) {
  constexpr size_t kMaxBytes = 16 << 10;
  constexpr std::string_view kSetFramePointer = "\x48\x89\xe5";
  const std::string bytes = ReadBytes(copier, function, std::min(pc - function, kMaxBytes));
  const size_t found = bytes.find(kSetFramePointer);
  if (found == std::string::npos) return std::nullopt;
  std::string_view code = std::string_view(bytes).substr(found + kSetFramePointer.size());
  Prologue prologue{.body = function + found + kSetFramePointer.size(),
                    .fixed = bytes.size() < kMaxBytes && !MovesStackPointer(code)};
  for (size_t size = 1; size != 0; code.remove_prefix(std::min(size, code.size()))) {
    const size_t prefix = code.starts_with('\x41') ? 1 : 0;
    if ((At<uint8_t>(code, prefix) & 0xf8) == 0x50) {  // push
      prologue.frame_bytes += sizeof(uint64_t);
      size = prefix + 1;
    } else if (code.starts_with("\x48\x83\xec")) {  // sub rsp, with one byte
      prologue.frame_bytes += At<uint8_t>(code, 3);
      break;
    } else if (code.starts_with("\x48\x81\xec")) {  // sub rsp, with four
      prologue.frame_bytes += At<uint32_t>(code, 3);
      break;
    } else if (code.starts_with("\x48\x83\xc4\x80")) {  // add rsp, -128
      prologue.frame_bytes += 128;
      break;
    } else {
      size = PlainInstructionBytes(code);
    }
  }
  return prologue;
}

}  // namespace profctl::agent
