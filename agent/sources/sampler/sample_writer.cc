#include "agent/sources/sampler/sample_writer.h"

#include <string_view>

#include "absl/strings/str_cat.h"
#include "agent/unwind/frame_cursor.h"

namespace profctl::agent {
namespace {

using Step = UnwindRule::Step;

}  // namespace

bool SampleWriter::Add(const Sample& sample, const StackCopy& stack, SourceSink& sink,
                       const FrameList& python) {
  constexpr size_t kRoom = SourceSink::kMaxNameBytes - trace::kIncompleteFrame.size();
  const Step last = Unwind(stack, kRoom - python.text.size());
  const FrameList native{frames_, last == Step::kOutermost};
  AddNamed(sample, python.text.empty() ? native : MergePythonFrames(native, python, merged_), sink);
  return last == Step::kPastTheCopy;
}

void SampleWriter::AddNamed(const Sample& sample, const FrameList& frames, SourceSink& sink) {
  const std::string name = StackText(frames);
  char args[64];
  const char* end = trace::PutArg(args, {trace::kDurationArg, sample.cpu_ns});
  sink.AddToThread(sample.tid, sample.time_ns, {trace::Kind::kSample, name},
                   trace::Args(std::string_view(args, end - args)));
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
