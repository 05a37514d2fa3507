#include <zstd.h>

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "tests/fuzz/mutations.h"
#include "tests/fuzz/values.h"
#include "trace/chunk/chunk_format.h"
#include "trace/model/event.h"

namespace profctl::fuzz {
namespace {

using Columns = std::array<std::string, trace::kColumnCount>;

// An op with all that it takes from the other columns.
struct Op {
  bool is_timed() const { return code <= trace::kCutOp || code >= trace::kFirstEventOp; }

  uint64_t code = 0;
  std::vector<uint64_t> before;  // The text. A time is the one number of a timed op.
  std::string text;
  std::vector<uint64_t> after;
};

std::optional<Columns> Unpack(ByteReader& chunk) {
  Columns columns;
  for (std::string& column : columns) {
    const uint64_t size = chunk.Varint();
    const std::string_view stored = chunk.Sized();
    if (!chunk.ok() || size > trace::kMaxChunkBytes) return std::nullopt;
    column = stored;
    if (stored.size() == size) continue;
    column.resize(size);
    if (ZSTD_decompress(column.data(), size, stored.data(), stored.size()) != size) {
      return std::nullopt;
    }
  }
  return columns;
}

void Pack(Random& random, const Columns& columns, std::string& chunk) {
  for (const std::string& column : columns) {
    std::string packed(ZSTD_compressBound(column.size()), '\0');
    packed.resize(ZSTD_compress(packed.data(), packed.size(), column.data(), column.size(), 1));
    AppendVarint(chunk, column.size());
    AppendSized(chunk, packed.size() == column.size() || random.OneIn(2) ? column : packed);
  }
}

std::vector<Op> ReadOps(const Columns& columns) {
  ByteReader heads(columns[trace::kTimeHeadColumn]);
  ByteReader tails(columns[trace::kTimeTailColumn]);
  ByteReader details(columns[trace::kDetailColumn]);
  std::vector<Op> ops;
  for (ByteReader codes(columns[trace::kOpColumn]); !codes.empty();) {
    Op& op = ops.emplace_back(codes.Varint());
    if (op.is_timed()) {
      const uint8_t head = heads.Byte();
      op.before = {head < 0x80 ? head : (head & 0x7fU) | (tails.Varint() << 7)};
      continue;
    }
    if (op.code == trace::kNameOp) op.before = {details.Varint()};
    if (op.code == trace::kSegmentOp) op.before = {details.Varint(), details.Varint()};
    op.text = details.Sized();
    if (op.code == trace::kSegmentOp) {
      op.after = {details.Varint(), details.Varint(), details.Varint()};
    }
  }
  return ops;
}

Columns WriteOps(const std::vector<Op>& ops) {
  Columns columns;
  auto& [codes, heads, tails, details] = columns;
  for (const Op& op : ops) {
    AppendVarint(codes, op.code);
    if (op.is_timed()) {
      std::string time;
      AppendVarint(time, op.before[0]);
      heads += time[0];
      tails += time.substr(1);
      continue;
    }
    for (const uint64_t number : op.before) AppendVarint(details, number);
    AppendSized(details, op.text);
    for (const uint64_t number : op.after) AppendVarint(details, number);
  }
  return columns;
}

void MutateArgs(Random& random, std::string& bytes) {
  std::vector<trace::Arg> args;
  for (const trace::Arg& arg : trace::Args(bytes)) args.push_back(arg);
  if (args.empty() || random.OneIn(5)) args.push_back({"", int64_t{0}});
  trace::Arg& arg = random.Among(args);
  std::string key(arg.key);
  if (key.empty() || random.OneIn(5)) MutateText(random, key);
  arg.key = key;
  const auto* old_text = std::get_if<std::string_view>(&arg.value);
  const auto* old_number = std::get_if<int64_t>(&arg.value);
  std::string text(old_text != nullptr ? *old_text : "");
  uint64_t number = old_number != nullptr ? *old_number : 0;
  MutateText(random, text);
  MutateNumber(random, number);
  const trace::ArgValue values[] = {static_cast<int64_t>(number), number,
                                    std::bit_cast<double>(number), number % 2 == 0,
                                    std::string_view(text)};
  arg.value = random.OneIn(6) ? random.Among(values) : values[arg.value.index()];
  if (random.OneIn(5)) MutateOrder(random, args);
  std::string changed;
  for (const trace::Arg& each : args) trace::AppendArg(changed, each);
  if (random.OneIn(20)) MutateBytes(random, changed);
  bytes = changed;
}

void MutateOp(Random& random, Op& op) {
  if (op.code == trace::kArgsOp) {
    MutateArgs(random, op.text);
  } else if (op.is_timed() && random.OneIn(3)) {
    const size_t name = random.Below(12);
    op.code = op.code <= trace::kCutOp ? op.code ^ 1 : trace::kFirstEventOp + name;
  } else if (!op.is_timed() && (op.before.empty() || random.OneIn(2))) {
    MutateText(random, op.text);
  } else if (op.code == trace::kNameOp) {
    op.before[0] = random.Below(trace::kKindCount + 1);
  } else {
    MutateNumber(random, random.Among(op.after.empty() || random.OneIn(2) ? op.before : op.after));
  }
}

}  // namespace

void MutateChunk(Random& random, std::string& chunk) {
  ByteReader reader(chunk);
  uint64_t header[] = {reader.Varint(), reader.Varint(), reader.Varint(), reader.Varint()};
  std::optional<Columns> columns = Unpack(reader);
  const size_t choice = random.Below(20);
  if (!columns || choice == 0) return MutateBytes(random, chunk);
  std::vector<Op> ops = ReadOps(*columns);
  if (choice == 1 || ops.empty()) {
    MutateNumber(random, random.Among(header));
  } else if (choice < 4) {
    MutateBytes(random, random.Among(*columns));
  } else if (choice < 7) {
    MutateOrder(random, ops);
    columns = WriteOps(ops);
  } else {
    for (size_t left = 1 + random.Below(3); left > 0; --left) MutateOp(random, random.Among(ops));
    columns = WriteOps(ops);
  }
  chunk.clear();
  for (const uint64_t number : header) AppendVarint(chunk, number);
  Pack(random, *columns, chunk);
}

void MutateChunks(Random& random, std::string& chunks) {
  std::vector<std::string> each;
  for (ByteReader reader(chunks); !reader.empty();) each.emplace_back(reader.Sized());
  if (each.empty() || random.OneIn(20)) {
    MutateOrder(random, each);
  } else {
    MutateChunk(random, random.Among(each));
  }
  chunks.clear();
  for (const std::string& chunk : each) AppendSized(chunks, chunk);
}

}  // namespace profctl::fuzz
