// The typed arguments of an event. They keep one encoding from the thread's buffer to the reader,
// so everything in between copies them as bytes.
//
//   for (const Arg& arg : event.args) std::visit(Print, arg.value);

#ifndef PROFCTL_TRACE_MODEL_ARGS_H_
#define PROFCTL_TRACE_MODEL_ARGS_H_

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "base/varint.h"

namespace profctl::trace {

// The order of the alternatives is part of the file format.
using ArgValue = std::variant<int64_t, uint64_t, double, bool, std::string_view>;

// Keys and text values are the user's bytes: they need not be UTF-8.
struct Arg {
  std::string_view key;
  ArgValue value;
};

// An upper bound on the bytes that PutArg writes.
size_t MaxEncodedSize(const Arg& arg);

// Writes `arg` at `out` and returns the end.
char* PutArg(char* out, const Arg& arg);

void AppendArg(std::string& out, const Arg& arg);

// A view of encoded arguments. Iteration stops at the first one that is malformed.
class Args {
 public:
  class Iterator {
   public:
    explicit Iterator(std::string_view bytes) : reader_(bytes) { ++*this; }
    const Arg& operator*() const { return arg_; }
    Iterator& operator++();
    // The encoded arguments after this one.
    std::string_view rest() const { return reader_.rest(); }
    bool operator==(std::default_sentinel_t /*end*/) const { return done_; }

   private:
    ByteReader reader_;
    Arg arg_;
    bool done_ = false;
  };

  Args() = default;
  explicit Args(std::string_view bytes) : bytes_(bytes) {}

  bool empty() const { return bytes_.empty(); }
  std::string_view bytes() const { return bytes_; }
  Iterator begin() const { return Iterator(bytes_); }
  static std::default_sentinel_t end() { return {}; }

  // The first argument with this key and type.
  template <typename T>
  std::optional<T> Find(std::string_view key) const {
    for (const Arg& arg : *this) {
      const T* value = std::get_if<T>(&arg.value);
      if (value != nullptr && arg.key == key) return *value;
    }
    return std::nullopt;
  }

 private:
  std::string_view bytes_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_TRACE_MODEL_ARGS_H_
