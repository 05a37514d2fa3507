#include "agent/unwind/frame_cursor.h"

namespace profctl::agent {

UnwindRule::Step FrameCursor::Advance(const CodeMap::Code& code) {
  using Step = UnwindRule::Step;
  static const UnwindRule& guess = *new UnwindRule(UnwindRule::FramePointer());
  const UnwindRule& rule = code.rule ? *code.rule : guess;
  const uint64_t callee_sp = sp();
  const Step step = rule.Apply(*stack_, registers_, known_);
  if (step != Step::kCaller) return code.rule ? step : Step::kFailed;
  // Only the innermost frame, or one that was interrupted, can have nothing on the stack.
  if (returns_here_ && !rule.is_signal_frame() && sp() <= callee_sp) return Step::kFailed;
  returns_here_ = !rule.is_signal_frame();
  // Coroutine libraries end their stacks this way.
  return pc() == 0 && code.rule ? Step::kOutermost : Step::kCaller;
}

}  // namespace profctl::agent
