// A consumer of the process's recorder, from its start to its decoded events.

#ifndef PROFCTL_TESTS_AGENT_RECORDING_H_
#define PROFCTL_TESTS_AGENT_RECORDING_H_

#include <gtest/gtest.h>

#include <memory>
#include <optional>

#include "agent/consumers/recorder.h"
#include "tests/support/collected.h"
#include "trace/chunk/chunk_decoder.h"

namespace profctl::testing {

// A server joins the drain's thread when it closes. These tests have none.
class DrainJoiner : public ::testing::Environment {
  void TearDown() override { agent::Recorder::Start({}).value()->JoinIfUnused(); }
};
inline const ::testing::Environment* const kDrainJoiner =
    ::testing::AddGlobalTestEnvironment(new DrainJoiner);

class Recording {
 public:
  // Returns once it is recording.
  explicit Recording(uint32_t categories = trace::kStepCategory | trace::kKernelCategory |
                                           trace::kInstantCategory) {
    constexpr int64_t kHourNs = 3'600'000'000'000;
    consumer_ = agent::Recorder::Start({}).value()->Subscribe({categories, {}, kHourNs}).value();
    std::optional<int64_t> start_ns;
    while (!start_ns) start_ns = consumer_->WaitForStart(kHourNs);
    decoder_.emplace(trace::DecodeOptions{.categories = categories, .from_ns = *start_ns});
  }

  // Decodes one more chunk, and returns false after the last.
  bool ReadChunk() { return Read(consumer_->Next()); }

  // Returns once everything recorded so far has been drained and read.
  void CatchUp() {
    agent::Recorder::Start({}).value()->Flush();
    while (Read(consumer_->TryNext())) {
    }
  }

  // Leaves out the off-CPU intervals, which come with the kernel category.
  Collected Stop() {
    Collected collected = StopWithOffCpu();
    std::erase_if(collected.events,
                  [](const auto& each) { return each.kind == trace::Kind::kOffCpu; });
    return collected;
  }

  Collected StopWithOffCpu() {
    consumer_->Stop();
    while (ReadChunk()) {
    }
    while (decoder_->Finish(decoded_)) collected_.Add(decoded_.batch);
    return std::move(collected_);
  }

  agent::Consumer& consumer() const { return *consumer_; }
  trace::Dropped dropped() const { return consumer_->dropped(); }

 private:
  bool Read(const std::shared_ptr<const trace::Chunk>& chunk) {
    if (const auto end = consumer_->end()) decoder_->set_to_ns(end->time_ns);
    if (chunk == nullptr) return false;
    EXPECT_LT(chunk->bytes.size(), 1U << 20);
    EXPECT_TRUE(decoder_->Decode(chunk->bytes, decoded_).ok());
    collected_.Add(decoded_.batch);
    return true;
  }

  std::shared_ptr<agent::Consumer> consumer_;
  std::optional<trace::ChunkDecoder> decoder_;
  trace::DecodedChunk decoded_;
  Collected collected_;
};

}  // namespace profctl::testing

#endif  // PROFCTL_TESTS_AGENT_RECORDING_H_
