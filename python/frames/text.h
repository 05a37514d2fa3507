// Turns Python strings into lines of UTF-8 in a buffer of fixed size, without the GIL.

#ifndef PROFCTL_PYTHON_FRAMES_TEXT_H_
#define PROFCTL_PYTHON_FRAMES_TEXT_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <string_view>

#include "python/frames/layout.h"
#include "python/frames/memory.h"

namespace profctl::frames {

// Keeps only whole lines: once one has not fitted, no more are taken.
class Lines {
 public:
  Lines(char* out, size_t room) : out_(out), room_(room) {}

  // A line end inside the text becomes a space.
  void Add(std::string_view text) {
    full_ |= text.size() > room_ - used_;
    if (full_ || text.empty()) return;
    char* at = static_cast<char*>(std::memcpy(out_ + used_, text.data(), text.size()));
    used_ += text.size();
    while ((at = static_cast<char*>(std::memchr(at, '\n', out_ + used_ - at))) != nullptr) {
      *at = ' ';
    }
  }

  void AddNumber(uint32_t number) {
    char digits[10];
    char* first = std::end(digits);
    do {
      *--first = static_cast<char>('0' + (number % 10));
    } while ((number /= 10) != 0);
    Add({first, std::end(digits)});
  }

  void AddCharacter(uint32_t point) {
    // A file name that is not UTF-8 has lone surrogates.
    if ((point >= 0xd800 && point < 0xe000) || point > 0x10ffff) point = 0xfffd;
    constexpr uint8_t kLeads[] = {0, 0xc0, 0xe0, 0xf0};
    const size_t size = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    char bytes[4];
    for (size_t i = size - 1; i > 0; --i, point >>= 6) {
      bytes[i] = static_cast<char>(0x80 | (point & 0x3f));
    }
    bytes[0] = static_cast<char>(kLeads[size - 1] | point);
    Add({bytes, size});
  }

  // Ends the line, and returns it without the newline. The result is empty if the line did not fit.
  std::string_view End() {
    full_ |= used_ == room_;
    if (full_) return {};
    const std::string_view line(out_ + size_, used_ - size_);
    out_[used_] = '\n';
    size_ = ++used_;
    return line;
  }

  bool full() const { return full_; }
  size_t size() const { return size_; }

 private:
  char* const out_;
  const size_t room_;
  size_t size_ = 0;  // The size of the finished lines.
  size_t used_ = 0;
  bool full_ = false;
};

// Where a library's path begins in the path of a Python file, or npos for the user's own file.
// That part always has a folder in it.
inline size_t FindPackage(std::string_view path) {
  constexpr size_t kNone = std::string_view::npos;
  for (const std::string_view folder : {"/site-packages/", "/dist-packages/"}) {
    const size_t at = path.rfind(folder);
    if (at == kNone) continue;
    return path.find('/', at + folder.size()) != kNone ? at + folder.size() : at + 1;
  }
  // The standard library, and this package in an installed tree.
  for (const std::string_view folders : {"/lib/python3.", "/lib64/python3.", "/python/profctl/"}) {
    if (const size_t at = path.rfind(folders); at != kNone) return path.find('/', at + 1) + 1;
  }
  return kNone;
}

// Reads a str object. Any other object reads as empty, or at worst as nonsense.
template <typename Memory>
class Text {
 public:
  Text(const Layout& layout, Memory& memory, uint64_t object) : memory_(memory) {
    // The length, the hash, and then bits: 2 for interning, 3 for the width, compact, and ASCII.
    constexpr size_t kState = kObjectSize + 16;
    const char* head = memory.View(object, kState + 1);
    if (head == nullptr) return;
    const auto state = Field<uint8_t>(head, kState);
    width_ = (state >> 2) & 7;
    if (width_ != 1 && width_ != 2 && width_ != 4) return;
    size_ = Field<uint64_t>(head, kObjectSize);
    ascii_ = (state & 0x40) != 0 && width_ == 1;
    data_ = (state & 0x20) != 0 ? object + (ascii_ ? layout.ascii_data : layout.text_data)
                                : Load<uint64_t>(memory, object + layout.text_data);
  }

  void KeepFirst(size_t count) { size_ = std::min(size_, count); }

  // Keeps what follows the last slash, and at most `count` characters.
  void KeepBaseName(size_t count) {
    size_t first = size_ - std::min(size_, count);
    for (size_t index = first; index < size_; ++index) {
      const uint32_t character = At(index);
      if (character == 0) break;
      if (character == '/') first = index + 1;
    }
    data_ += first * width_;
    size_ -= first;
  }

  // The same for the user's own file. Of a library's it keeps the path from the package on.
  void KeepPathInPackage(size_t count) {
    constexpr size_t kLookedAt = 256;
    char tail[kLookedAt];
    const size_t skipped = size_ - std::min(size_, kLookedAt);
    for (size_t index = skipped; index < size_; ++index) {
      tail[index - skipped] = static_cast<char>(std::min<uint32_t>(At(index), 0x7f));
    }
    const size_t start = FindPackage({tail, size_ - skipped});
    if (start == std::string_view::npos) return KeepBaseName(count);
    data_ += (skipped + start) * width_;
    size_ -= skipped + start;
  }

  void AddTo(Lines& lines) {
    for (size_t index = 0; index < size_ && !lines.full();) {
      const size_t count = ascii_ ? std::min(size_ - index, kMaxViewBytes) : 1;
      const char* view = memory_.View(data_ + (index * width_), count * width_);
      if (view == nullptr) return;
      ascii_ ? lines.Add({view, count}) : lines.AddCharacter(Decode(view));
      index += count;
    }
  }

 private:
  uint32_t Decode(const char* view) const {
    if (width_ == 1) return Field<uint8_t>(view, 0);
    return width_ == 2 ? Field<uint16_t>(view, 0) : Field<uint32_t>(view, 0);
  }

  uint32_t At(size_t index) {
    const char* view = memory_.View(data_ + (index * width_), width_);
    return view != nullptr ? Decode(view) : 0;
  }

  Memory& memory_;
  uint64_t data_ = 0;
  size_t size_ = 0;
  size_t width_ = 1;
  bool ascii_ = false;
};

}  // namespace profctl::frames

#endif  // PROFCTL_PYTHON_FRAMES_TEXT_H_
