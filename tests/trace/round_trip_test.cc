// Whatever is encoded decodes to the same, over random inputs from fixed seeds.

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <fstream>
#include <random>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "convert/export/export.h"
#include "convert/import/import.h"
#include "tests/support/capture_builder.h"
#include "trace/chunk/chunk_decoder.h"
#include "trace/chunk/chunk_encoder.h"
#include "trace/chunk/chunk_excerpt.h"
#include "trace/file/capture_reader.h"

namespace profctl::trace {
namespace {

using Random = std::mt19937_64;

// Each length in bits is as likely as any other.
uint64_t AnyNumber(Random& random) {
  const uint64_t bits = random();
  return bits >> (random() % 64);
}

std::string AnyBytes(Random& random, size_t most) {
  std::string bytes(random() % (most + 1), '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

// Appends one to `bytes`, and returns it as a view of `texts`.
Arg AppendAnyArg(Random& random, std::string& bytes, std::array<std::string, 2>& texts) {
  texts = {AnyBytes(random, 8), AnyBytes(random, random() % 20 == 0 ? 200 : 8)};
  const uint64_t number = random() % 2 == 0 ? AnyNumber(random) : ~AnyNumber(random);
  const ArgValue values[] = {static_cast<int64_t>(number), number,
                             std::bit_cast<double>(number & ~(uint64_t{1} << 52)),  // No NaN.
                             number % 2 == 0, std::string_view(texts[1])};
  const Arg arg{texts[0], values[random() % std::size(values)]};
  AppendArg(bytes, arg);
  return arg;
}

struct Row {
  auto operator<=>(const Row&) const = default;

  uint64_t track = 0;
  Kind kind = Kind::kSpan;
  std::string name;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  size_t depth = 0;
  std::string parent;
  std::string args;
  bool cut_end = false;
};
using Rows = std::vector<Row>;

constexpr Track kTracks[] = {{1, 41, "main"}, {2, 42, "second", true}, {3, 43, "third"}};

void AddRows(const EventBatch& batch, Rows& rows) {
  for (const Event& event : batch.events) {
    const Name& name = batch.names[event.name];
    rows.push_back({batch.tracks[event.track].id, name.kind, std::string(name.text), event.start_ns,
                    event.end_ns, event.depth,
                    std::string(event.parent != kNoName ? batch.names[event.parent].text : ""),
                    std::string(event.args.bytes()), event.cut_end});
  }
}

// Events on several tracks that take turns, and the rows that decoding them should give.
class RandomEvents {
 public:
  // Without `every_kind`, there are only plain spans with plain names.
  RandomEvents(uint64_t seed, bool every_kind) : random_(seed), every_kind_(every_kind) {}

  void Fill(ChunkEncoder& chunk, int segments) {
    for (; segments > 0; --segments) {
      const size_t track = random_() % std::size(kTracks);
      Reopen(chunk, track);
      for (uint64_t left = random_() % 16; left > 0; --left) AddEvent(chunk, track);
    }
  }

  void EndAll(ChunkEncoder& chunk) {
    for (size_t track = 0; track < std::size(kTracks); ++track) {
      for (Reopen(chunk, track); !open_[track].empty();) End(chunk, track, false);
    }
  }

  int64_t now_ns() const { return now_ns_; }
  const Rows& rows() const { return rows_; }

 private:
  struct Open {
    Row row;
    std::string first_args;  // Before any detail.
  };

  void Reopen(ChunkEncoder& chunk, size_t track) {
    const std::vector<Open>& open = open_[track];
    chunk.StartSegment(kTracks[track], open.size(), open.empty() ? now_ns_ : open[0].row.start_ns);
    for (const Open& span : open) {
      chunk.Begin(chunk.Intern({span.row.kind, span.row.name}), span.row.start_ns);
      chunk.AddArgs(Args(span.first_args));
    }
  }

  void End(ChunkEncoder& chunk, size_t track, bool cut) {
    Row& row = rows_.emplace_back(open_[track].back().row);
    open_[track].pop_back();
    row.end_ns = now_ns_;
    row.cut_end = cut;
    cut ? chunk.Cut(now_ns_) : chunk.End(now_ns_);
  }

  void AddEvent(ChunkEncoder& chunk, size_t track) {
    now_ns_ += static_cast<int64_t>(AnyNumber(random_) >> 36);
    std::vector<Open>& open = open_[track];
    if (open.size() > random_() % 8) return End(chunk, track, every_kind_ && random_() % 10 == 0);
    Row row{kTracks[track].id, Kind::kSpan, "op" + std::to_string(random_() % 200),  now_ns_,
            now_ns_,           open.size(), open.empty() ? "" : open.back().row.name};
    if (every_kind_) {
      row.kind = static_cast<Kind>(random_() % kKindCount);
      if (random_() % 4 == 0) row.name = AnyBytes(random_, 12);
      std::array<std::string, 2> texts;
      while (random_() % 2 == 0) AppendAnyArg(random_, row.args, texts);
    }
    if (row.kind == Kind::kDetail) return AddDetail(chunk, open, row.args);
    const uint32_t name = chunk.Intern({row.kind, row.name});
    if (IsInstant(row.kind)) {
      chunk.Instant(name, now_ns_);
      rows_.push_back(row);
    } else {
      chunk.Begin(name, now_ns_);
      open.push_back({row, row.args});
    }
    chunk.AddArgs(Args(row.args));
  }

  void AddDetail(ChunkEncoder& chunk, std::vector<Open>& open, const std::string& added) {
    if (open.empty()) return;
    const uint64_t outward = random_() % open.size();
    std::string args;
    AppendArg(args, {kOutwardArg, outward});
    chunk.Annotation(chunk.Intern({Kind::kDetail, ""}), now_ns_);
    chunk.AddArgs(Args(args.append(added)));
    open[open.size() - 1 - outward].row.args += added;
  }

  Random random_;
  bool every_kind_;
  int64_t now_ns_ = 1;
  std::vector<Open> open_[std::size(kTracks)];
  Rows rows_;
};

Rows Decode(const std::vector<std::string>& chunks) {
  ChunkDecoder decoder;
  DecodedChunk decoded;
  Rows rows;
  for (const std::string& chunk : chunks) {
    EXPECT_TRUE(decoder.Decode(chunk, decoded).ok());
    AddRows(decoded.batch, rows);
  }
  return rows;
}

// Empty if it does not open.
Rows Read(const std::string& path) {
  Rows rows;
  absl::StatusOr<CaptureReader> reader = CaptureReader::Open(path);
  if (!reader.ok()) return rows;
  const auto add = [&rows](const EventBatch& batch) {
    AddRows(batch, rows);
    return absl::OkStatus();
  };
  EXPECT_EQ(reader->Read({}, add), absl::OkStatus());
  return rows;
}

// Returns what it holds.
Rows WriteCapture(const std::string& path, RandomEvents events, int chunks, int segments) {
  constexpr int64_t kEndNs = int64_t{1} << 40;
  testing::CaptureBuilder builder(path);
  builder.AddWorker(0, 0, kEndNs);
  for (ChunkEncoder chunk; chunks >= 0; --chunks) {
    chunks > 0 ? events.Fill(chunk, segments) : events.EndAll(chunk);
    builder.writer().WriteChunk(0, chunk.Seal(events.now_ns(), 0).bytes);
  }
  builder.Finish();
  return events.rows();
}

std::string Path(const std::string& name) { return ::testing::TempDir() + "/" + name; }

TEST(RoundTrip, Varints) {
  Random random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int i = 0; i < 10'000; ++i) {
    const uint64_t number = i % 2 == 0 ? AnyNumber(random) : ~AnyNumber(random);
    char room[kMaxVarintBytes];
    const std::string_view bytes(room, PutVarint(room, number));
    ASSERT_EQ(bytes.size(), std::max<size_t>((std::bit_width(number) + 6) / 7, 1));
    ByteReader whole(bytes);
    ASSERT_EQ(whole.Varint(), number);
    ASSERT_TRUE(whole.ok() && whole.empty());
    ByteReader cut(bytes.substr(0, bytes.size() - 1));
    cut.Varint();
    ASSERT_FALSE(cut.ok());
    ASSERT_EQ(ZigZag(UnZigZag(number)), number);
  }
}

TEST(RoundTrip, ArgumentsAndEveryCutOfThem) {
  Random random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int i = 0; i < 300; ++i) {
    std::string bytes;
    std::array<std::array<std::string, 2>, 5> texts;
    std::vector<std::pair<Arg, size_t>> args;  // Each with where it ends.
    for (auto& each : texts) {
      const Arg arg = AppendAnyArg(random, bytes, each);
      args.emplace_back(arg, bytes.size());
    }
    for (size_t size = 0; size <= bytes.size(); ++size) {
      size_t count = 0;
      for (const Arg& arg : Args(std::string_view(bytes).substr(0, size))) {
        const Arg& wanted = args.at(count++).first;
        ASSERT_TRUE(arg.key == wanted.key && arg.value == wanted.value);
      }
      ASSERT_EQ(count, std::ranges::count_if(args, [&](auto& it) { return it.second <= size; }));
    }
  }
}

TEST(RoundTrip, Records) {
  Random random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<std::tuple<RecordType, uint32_t, std::string>> records(200);
  std::string file = FilePreamble();
  for (auto& [type, worker, payload] : records) {
    type = static_cast<RecordType>(random());
    worker = static_cast<uint32_t>(AnyNumber(random));
    payload = AnyBytes(random, AnyNumber(random) >> 48);
    AppendRecord(file, {type, worker, payload});
  }
  std::ofstream(Path("records")) << file;
  RecordReader reader = RecordReader::Open(Path("records")).value();
  decltype(records) read;
  while (const std::optional<Record> record = reader.Next()) {
    read.emplace_back(record->type, record->worker, record->payload);
  }
  EXPECT_EQ(reader.damage(), "");
  EXPECT_TRUE(read == records);
}

TEST(RoundTrip, EventsOfEveryKindThroughAFile) {
  std::set<Kind> kinds;
  for (int seed = 0; seed < 20; ++seed) {
    const Rows written =
        WriteCapture(Path("events"), {static_cast<uint64_t>(seed), true}, 8, 1 + (seed * 5));
    ASSERT_TRUE(Read(Path("events")) == written) << "seed " << seed;
    for (const Row& row : written) kinds.insert(row.kind);
  }
  EXPECT_EQ(kinds.size(), kKindCount - 1);  // A detail joins its span.
}

TEST(RoundTrip, AnExcerptHasJustTheEventsOfItsTracks) {
  size_t compared = 0;
  for (uint64_t seed = 0; seed < 50; ++seed) {
    RandomEvents events(seed, true);
    ChunkEncoder chunk;
    events.Fill(chunk, 5);
    chunk.Seal(events.now_ns(), 0);
    events.Fill(chunk, 30);
    const uint64_t left_out = 1 + (seed % std::size(kTracks));
    std::vector<uint32_t> segments;
    for (uint32_t i = 0; i < chunk.segments().size(); ++i) {
      if (chunk.segments()[i].track_id != left_out) segments.push_back(i);
    }
    const Chunk excerpt = Excerpt(chunk, segments);
    Rows wanted = Decode({chunk.Seal(events.now_ns(), 0).bytes});
    std::erase_if(wanted, [&](const Row& row) { return row.track == left_out; });
    ASSERT_TRUE(Decode({excerpt.bytes}) == wanted) << "seed " << seed;
    EXPECT_EQ(excerpt.header.events, wanted.size());
    compared += wanted.size();
  }
  EXPECT_GT(compared, 1000U);
}

TEST(RoundTrip, EveryTruncationOfAFileReadsAsAPrefix) {
  const auto whole_ones = [](Rows rows) {
    std::erase_if(rows, [](const Row& row) { return row.cut_end; });
    return rows;
  };
  const Rows written = whole_ones(WriteCapture(Path("cut"), {1, true}, 6, 2));
  std::set<size_t> counts;
  for (size_t size = std::filesystem::file_size(Path("cut")) + 1; size-- > 0;) {
    std::filesystem::resize_file(Path("cut"), size);
    const Rows read = whole_ones(Read(Path("cut")));
    ASSERT_LE(read.size(), counts.empty() ? written.size() : *counts.begin()) << "at " << size;
    ASSERT_TRUE(std::equal(read.begin(), read.end(), written.begin())) << "at " << size;
    counts.insert(read.size());
  }
  EXPECT_EQ(*counts.rbegin(), written.size());
  EXPECT_GE(counts.size(), 6U);
}

TEST(RoundTrip, ChromeJsonKeepsEverySpansNameAndTimes) {
  // An import's timeline starts with its first event.
  const auto spans = [](const Rows& rows) {
    const int64_t first_ns = std::ranges::min(rows, {}, &Row::start_ns).start_ns;
    std::multiset<std::tuple<Kind, std::string, int64_t, int64_t>> found;
    for (const Row& row : rows) {
      found.emplace(row.kind, row.name, row.start_ns - first_ns, row.end_ns - first_ns);
    }
    return found;
  };
  for (uint64_t seed = 0; seed < 8; ++seed) {
    const Rows written = WriteCapture(Path("spans"), {seed, false}, 4, 30);
    CaptureReader reader = CaptureReader::Open(Path("spans")).value();
    const std::string json = Path(seed % 2 == 0 ? "spans.json" : "spans.json.gz");
    ASSERT_EQ(Export(reader, {}, "chrome", json), absl::OkStatus());
    ASSERT_EQ(Import({json}, Path("imported")), absl::OkStatus());
    const Rows read = Read(Path("imported"));
    ASSERT_EQ(read.size(), written.size()) << "seed " << seed;
    EXPECT_TRUE(spans(read) == spans(written)) << "seed " << seed;
  }
}

}  // namespace

}  // namespace profctl::trace
