#include "agent/sources/sample_writer.h"

#include <string_view>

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
  Registers registers = stack.registers;
  for (bool returns_here = false;;) {
    // A call may be the last instruction of its function.
    const CodeMap::Code* code = code_map_.Find(registers[kProgramCounter] - (returns_here ? 1 : 0));
    if (code == nullptr || frames_.size() + code->name.size() >= room) return Step::kFailed;
    frames_.append(code->name).push_back(trace::kFrameSeparator);

    const UnwindRule& rule = code->rule ? *code->rule : frame_pointer_rule_;
    const uint64_t stack_pointer = registers[kStackPointer];
    const Step step = rule.Apply(stack, registers);
    if (step != Step::kCaller) return code->rule ? step : Step::kFailed;
    // Only the innermost frame, or one that was interrupted, can have nothing on the stack.
    if (returns_here && !rule.is_signal_frame() && registers[kStackPointer] <= stack_pointer) {
      return Step::kFailed;
    }
    // Coroutine libraries end their stacks this way.
    if (registers[kProgramCounter] == 0 && code->rule) return Step::kOutermost;
    returns_here = !rule.is_signal_frame();
  }
}

}  // namespace profctl::agent
