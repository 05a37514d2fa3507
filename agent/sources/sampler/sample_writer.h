// Unwinds copies of stacks, names their frames, and adds them to a sink as samples. Not
// thread-safe.

#ifndef PROFCTL_AGENT_SOURCES_SAMPLER_SAMPLE_WRITER_H_
#define PROFCTL_AGENT_SOURCES_SAMPLER_SAMPLE_WRITER_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "agent/sources/source.h"
#include "agent/unwind/code_map.h"
#include "agent/unwind/python_merge.h"
#include "agent/unwind/stack_copy.h"
#include "agent/unwind/unwind_rule.h"

namespace profctl::agent {

struct Sample {
  uint32_t tid = 0;
  int64_t time_ns = 0;
  int64_t cpu_ns = 0;  // The CPU time that the sample represents.
};

class SampleWriter {
 public:
  explicit SampleWriter(size_t cache_bytes) : code_map_(cache_bytes) {}

  void BeginPass() { code_map_.BeginPass(); }

  // Returns whether a longer copy would have given more frames.
  bool Add(const Sample& sample, const StackCopy& stack, SourceSink& sink,
           const FrameList& python = {});

  // Adds a sample of frames that have their names already. There may be none.
  static void AddNamed(const Sample& sample, const FrameList& frames, SourceSink& sink);

 private:
  UnwindRule::Step Unwind(const StackCopy& stack, size_t room);

  CodeMap code_map_;
  std::string frames_;
  std::string merged_;
};

}  // namespace profctl::agent

#endif  // PROFCTL_AGENT_SOURCES_SAMPLER_SAMPLE_WRITER_H_
