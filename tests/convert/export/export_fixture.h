// What the export and summary tests share: a capture to fill, and a way to export it and get the
// bytes.

#ifndef PROFCTL_TESTS_CONVERT_EXPORT_EXPORT_FIXTURE_H_
#define PROFCTL_TESTS_CONVERT_EXPORT_EXPORT_FIXTURE_H_

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <sstream>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "convert/export/export.h"
#include "gtest/gtest.h"
#include "tests/support/capture_builder.h"

namespace profctl::trace {

inline constexpr Track kMainThread{.id = 1, .tid = 41, .name = "main"};
inline constexpr Track kScheduledThread{.id = 2, .tid = 42, .name = "loader", .scheduled = true};
inline constexpr Track kProcess{.id = kProcessTrack};

inline std::string ReadFile(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

inline void AddArgs(ChunkEncoder& chunk, std::initializer_list<Arg> args) {
  std::string bytes;
  for (const Arg& arg : args) AppendArg(bytes, arg);
  chunk.AddArgs(Args(bytes));
}

inline void AddSpan(ChunkEncoder& chunk, std::string_view name, int64_t start_ns, int64_t end_ns,
                    std::initializer_list<Arg> args = {}) {
  chunk.Begin(chunk.Intern({Kind::kSpan, name}), start_ns);
  AddArgs(chunk, args);
  chunk.End(end_ns);
}

inline void Begin(ChunkEncoder& chunk, std::string_view name, int64_t start_ns,
                  std::initializer_list<Arg> args = {}, Kind kind = Kind::kSpan) {
  chunk.Begin(chunk.Intern({kind, name}), start_ns);
  AddArgs(chunk, args);
}

inline void AddInstant(ChunkEncoder& chunk, const Name& name, int64_t time_ns,
                       std::initializer_list<Arg> args) {
  chunk.Instant(chunk.Intern(name), time_ns);
  AddArgs(chunk, args);
}

inline void AddAllocation(ChunkEncoder& chunk, int64_t time_ns, uint64_t address, int64_t bytes,
                          int64_t in_use, std::string_view allocator = "cpu") {
  AddInstant(chunk, {Kind::kAllocation, allocator}, time_ns,
             {{kBytesArg, bytes}, {kAddressArg, address}, {kInUseArg, in_use}});
}

inline void AddSample(ChunkEncoder& chunk, std::string_view stack, int64_t time_ns) {
  AddInstant(chunk, {Kind::kSample, stack}, time_ns, {{kDurationArg, int64_t{10}}});
}

inline void AddOffCpu(ChunkEncoder& chunk, std::string_view state, int64_t start_ns,
                      int64_t end_ns) {
  AddInstant(chunk, {Kind::kOffCpu, state}, end_ns, {{kDurationArg, end_ns - start_ns}});
}

class ExportFixture : public ::testing::Test {
 protected:
  static constexpr int64_t kEndNs = 1'000'000'000;

  ~ExportFixture() override { std::filesystem::remove_all(folder); }

  std::string Path(std::string_view name) const { return folder / name; }

  void AddWorker(int rank) { builder.AddWorker(rank, 0, kEndNs); }

  // Adds a chunk of the worker's main thread.
  void Record(uint32_t worker, absl::FunctionRef<void(ChunkEncoder&)> fill) {
    Record(worker, kMainThread, fill);
  }

  void Record(uint32_t worker, const Track& track, absl::FunctionRef<void(ChunkEncoder&)> fill) {
    builder.AddChunk(worker, kEndNs, [&](ChunkEncoder& chunk) {
      chunk.StartSegment(track, /*reopened=*/0, /*start_ns=*/0);
      fill(chunk);
    });
  }

  absl::Status ExportTo(const std::string& path, std::string_view format,
                        const Selection& selection = {}) {
    CaptureReader reader = CaptureReader::Open(Path("in.pctl")).value();
    return Export(reader, selection, format, path);
  }

  std::string Exported(std::string_view format, const Selection& selection = {}) {
    EXPECT_EQ(ExportTo(Path("out"), format, selection), absl::OkStatus());
    return ReadFile(Path("out"));
  }

  std::filesystem::path folder = MakeFolder();
  testing::CaptureBuilder builder{Path("in.pctl")};

 private:
  static std::filesystem::path MakeFolder() {
    std::filesystem::path path = std::filesystem::path(::testing::TempDir()) / "export";
    std::filesystem::create_directories(path);
    return path;
  }
};

}  // namespace profctl::trace

#endif  // PROFCTL_TESTS_CONVERT_EXPORT_EXPORT_FIXTURE_H_
