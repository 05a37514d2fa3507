#include "trace/model/args.h"

#include <algorithm>
#include <cstring>

namespace profctl::trace {
namespace {

enum Type : uint8_t { kInt, kUint, kDouble, kBool, kText };

char* PutSized(char* out, std::string_view bytes) {
  return std::ranges::copy(bytes, PutVarint(out, bytes.size())).out;
}

}  // namespace

size_t MaxEncodedSize(const Arg& arg) {
  const auto* text = std::get_if<std::string_view>(&arg.value);
  return 1 + (2 * kMaxVarintBytes) + arg.key.size() + (text != nullptr ? text->size() : 0);
}

char* PutArg(char* out, const Arg& arg) {
  *out++ = static_cast<char>(arg.value.index());
  out = PutSized(out, arg.key);
  switch (arg.value.index()) {
    case kInt:
      return PutVarint(out, ZigZag(std::get<kInt>(arg.value)));
    case kUint:
      return PutVarint(out, std::get<kUint>(arg.value));
    case kDouble:
      std::memcpy(out, &std::get<kDouble>(arg.value), sizeof(double));
      return out + sizeof(double);
    case kBool:
      return PutVarint(out, std::get<kBool>(arg.value) ? 1 : 0);
    default:
      return PutSized(out, std::get<kText>(arg.value));
  }
}

void AppendArg(std::string& out, const Arg& arg) {
  const size_t size = out.size();
  out.resize(size + MaxEncodedSize(arg));
  out.resize(PutArg(out.data() + size, arg) - out.data());
}

Args::Iterator& Args::Iterator::operator++() {
  const uint8_t type = reader_.Byte();
  arg_.key = reader_.Sized();
  switch (type) {
    case kInt:
      arg_.value = UnZigZag(reader_.Varint());
      break;
    case kUint:
      arg_.value = reader_.Varint();
      break;
    case kDouble: {
      double value = 0;
      std::ranges::copy(reader_.Bytes(sizeof value), reinterpret_cast<char*>(&value));
      arg_.value = value;
      break;
    }
    case kBool:
      arg_.value = reader_.Varint() != 0;
      break;
    default:
      arg_.value = reader_.Sized();
  }
  done_ = !reader_.ok() || type > kText;
  return *this;
}

}  // namespace profctl::trace
