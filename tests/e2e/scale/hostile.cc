#include "tests/e2e/scale/hostile.h"

#include <zstd.h>

#include <limits>

#include "absl/strings/str_cat.h"
#include "tests/support/rng.h"
#include "trace/chunk/chunk_encoder.h"

namespace profctl::testing {
namespace {

constexpr int kMib = 1 << 20;
constexpr int32_t kLargest = std::numeric_limits<int32_t>::max();
constexpr int64_t kYearsNs = trace::kMaxTimeNs / 2;

std::string RandomBytes(size_t size) {
  std::string bytes(size, 0);
  for (size_t i = 0; i < size; ++i) bytes[i] = static_cast<char>(Rng(i).Below(256));
  return bytes;
}

// For any reply at all.
std::optional<Reply> Replace(std::string_view fault) {
  if (fault == "garbage") return Reply{RandomBytes(1000)};
  if (fault == "giant") return Reply{std::string(kMib, 'x'), 1024};
  // The fleet has gRPC compress this one.
  if (fault == "gzip_bomb") return Reply{std::string(kMib, 0), 16};
  return std::nullopt;
}

void SpoilWorker(std::string_view fault, v1::Worker& worker) {
  if (fault == "gzip") worker.set_role(std::string(1000, 'r'));  // So that compressing pays.
  if (fault == "giant_name") worker.set_host(std::string(kMib / 2, 'h'));
  for (int i = 0; fault == "many_groups" && i < 100'000; ++i) worker.add_groups();
  if (fault == "absurd_world") {
    worker.set_rank(kLargest - 1);
    worker.set_world_size(kLargest);
    v1::Group& group = *worker.add_groups();
    group.set_name("dp");
    for (const int32_t rank : {-kLargest, -1, kLargest - 1, kLargest}) group.add_ranks(rank);
  }
}

// A first column that says it has `claimed` bytes, and is zeros that unpack to `frames` MiB.
std::string BombColumns(uint64_t claimed, int frames) {
  const std::string zeros(kMib, 0);
  std::string frame(1024, 0);
  frame.resize(ZSTD_compress(frame.data(), frame.size(), zeros.data(), zeros.size(), 1));
  std::string packed;
  for (int i = 0; i < frames; ++i) packed += frame;
  std::string columns;
  AppendVarint(columns, claimed);
  AppendSized(columns, packed);
  return columns.append(size_t{2} * (trace::kColumnCount - 1), 0);
}

// Well-formed chunks, as full as they may be.
std::string FullChunk(std::string_view fault, int64_t ns) {
  trace::ChunkEncoder encoder;
  encoder.StartSegment({1, 41, "main"}, /*reopened=*/0, ns);
  if (fault == "flood") {
    std::string args;
    const std::string noise = RandomBytes(800 << 10);
    trace::AppendArg(args, {"noise", std::string_view(noise)});
    encoder.Begin(encoder.Intern({trace::Kind::kSpan, "noise"}), ns);
    encoder.AddArgs(trace::Args(args));
    encoder.End(ns);
  } else {
    // Names compress to nothing, and take no time to read.
    encoder.Begin(encoder.Intern({trace::Kind::kSpan, std::string(800 << 10, 'n')}), ns);
    encoder.End(ns);
  }
  return encoder.Seal(ns, 0).bytes;
}

// New threads each time, whose spans never end.
std::string OpenSpans(const trace::ChunkHeader& header) {
  trace::ChunkEncoder encoder(header.sequence);
  const uint32_t name = encoder.Intern({trace::Kind::kSpan, std::string(1000, 'o')});
  for (uint64_t track = 1; track <= 100; ++track) {
    encoder.StartSegment({(header.sequence * 100) + track, 41, "open"}, 0, header.time_ns);
    for (size_t depth = 0; depth < trace::kMaxDepth; ++depth) encoder.Begin(name, header.time_ns);
  }
  return encoder.Seal(header.time_ns, 0).bytes;
}

void SpoilChunk(std::string_view fault, std::string& chunk) {
  const trace::ChunkHeader header = trace::ReadChunkHeader(chunk).value_or(trace::ChunkHeader{});
  const auto after_header = [&](const std::string& columns) {
    chunk.clear();
    trace::AppendChunkHeader(chunk, header);
    chunk += columns;
  };
  if (fault == "random_chunks") chunk = RandomBytes(2000);
  if (fault == "zstd_bomb") after_header(BombColumns(uint64_t{4096} * kMib, 4096));
  if (fault == "hidden_zstd_bomb") after_header(BombColumns(trace::kMaxChunkBytes, 4096));
  if (fault == "open_spans") chunk = OpenSpans(header);
  if (fault == "absurd_chunk_time") chunk = trace::WithChunkHeader(chunk, {.time_ns = kYearsNs});
}

}  // namespace

Reply SpoilStatus(std::string_view fault, v1::StatusResponse response) {
  if (fault.starts_with("status_")) {
    fault.remove_prefix(std::string_view("status_").size());
    if (std::optional<Reply> reply = Replace(fault)) return *reply;
    SpoilWorker(fault, *response.mutable_worker());
  }
  return {response.SerializeAsString()};
}

Reply SpoilClock(std::string_view fault, int64_t clock_ns, uint64_t ping) {
  v1::ClockResponse response;
  response.set_time_ns(clock_ns);
  if (fault == "absurd_clock") response.set_time_ns(std::numeric_limits<int64_t>::min());
  if (fault == "jumping_clock" && ping % 2 == 1) response.set_time_ns(kYearsNs);
  return {response.SerializeAsString()};
}

Reply SpoilResponse(std::string_view fault, v1::ProfileResponse response) {
  if (response.has_started()) {
    v1::CaptureStarted& started = *response.mutable_started();
    SpoilWorker(fault, *started.mutable_worker());
    if (fault == "absurd_start") started.set_start_ns(-kYearsNs);
    for (int i = 0; fault == "many_pings" && i < 100'000; ++i)
      started.mutable_earlier_pings()->add_pings();
  } else if (response.has_chunk()) {
    if (std::optional<Reply> reply = Replace(fault)) return *reply;
    SpoilChunk(fault, *response.mutable_chunk());
  } else if (fault == "absurd_end") {
    response.mutable_ended()->set_end_ns(kYearsNs);
  }
  return {response.SerializeAsString()};
}

std::optional<Reply> Flood(std::string_view fault, const trace::ChunkHeader& header) {
  v1::ProfileResponse response;
  if (fault == "flood") {
    static const std::string kChunk = FullChunk(fault, header.time_ns);
    response.set_chunk(trace::WithChunkHeader(kChunk, header));
  } else if (fault == "packed_flood") {
    static const std::string kChunk = FullChunk(fault, header.time_ns);
    response.set_chunk(trace::WithChunkHeader(kChunk, header));
  } else if (fault == "endless_started") {
    response.mutable_started()->set_start_ns(header.time_ns);
  } else if (fault == "endless_dropped") {
    response.mutable_dropped()->set_too_deep(header.sequence + 1);
  } else if (fault == "endless_threads") {
    const std::string stack(100'000, 's');
    for (int i = 0; i < 1000; ++i)
      response.mutable_threads()->add_threads()->set_native_stack(i < 8 ? stack : "");
  } else {
    return std::nullopt;
  }
  return Reply{response.SerializeAsString()};
}

}  // namespace profctl::testing
