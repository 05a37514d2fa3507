#include "agent/sources/sampler/sample_writer.h"

#include <string_view>

#include "agent/unwind/frame_cursor.h"

namespace profctl::agent {
namespace {

using Step = UnwindRule::Step;

void Write(const Sample& sample, std::string_view frames, SourceSink& sink) {
  char args[64];
  const char* end = trace::PutArg(args, {trace::kDurationArg, sample.cpu_ns});
  sink.AddToThread(sample.tid, sample.time_ns, {trace::Kind::kSample, frames},
                   trace::Args(std::string_view(args, end - args)));
}

}  // namespace

bool SampleWriter::Add(const Sample& sample, const StackCopy& stack, SourceSink& sink,
                       const FrameList& python) {
  constexpr size_t kRoom = SourceSink::kMaxNameBytes - trace::kIncompleteFrame.size();
  const Step last = Unwind(stack, kRoom - python.text.size());
  bool whole = last == Step::kOutermost;
  if (!python.text.empty()) {
    whole = MergePythonFrames({frames_, whole}, python, merged_).whole;
    frames_.swap(merged_);
  }
  if (whole) {
    frames_.pop_back();
  } else {
    frames_ += trace::kIncompleteFrame;
  }
  Write(sample, frames_, sink);
  return last == Step::kPastTheCopy;
}

void SampleWriter::AddWithoutStack(const Sample& sample, SourceSink& sink) {
  Write(sample, trace::kIncompleteFrame, sink);
}

// Leaves a separator after every frame.
Step SampleWriter::Unwind(const StackCopy& stack, size_t room) {
  frames_.clear();
  for (FrameCursor cursor(code_map_, stack);;) {
    const CodeMap::Code* code = cursor.FindCode();
    if (code == nullptr || frames_.size() + code->name.size() >= room) return Step::kFailed;
    frames_.append(code->name).push_back(trace::kFrameSeparator);
    if (const Step step = cursor.Advance(*code); step != Step::kCaller) return step;
  }
}

}  // namespace profctl::agent
