#include "agent/unwind/native_stack.h"

#include <cstdint>
#include <cstring>
#include <optional>

#include "absl/strings/str_cat.h"
#include "agent/unwind/frame_cursor.h"
#include "agent/unwind/machine_code.h"
#include "trace/model/event.h"

namespace profctl::agent {
namespace {

using Step = UnwindRule::Step;

constexpr size_t kWord = sizeof(uint64_t);

// Searches the stack for a blocked thread's frame pointer. The kernel does not publish it, and it
// is on the stack only if a callee has saved it. The hazard is that a frame's unused bytes hold
// stale frames of calls that have returned, and those may unwind to the end as well.
class FramePointerSearch {
 public:
  // `code` is the frame's, and is copied because the search looks up other code.
  FramePointerSearch(CodeMap& code_map, const MemoryCopier& copier, const FrameCursor& frame,
                     const CodeMap::Code& code)
      : code_map_(code_map), copier_(copier), frame_(frame), code_(code) {}

  // Returns the cursor at the frame's caller, or nothing if the caller is uncertain.
  std::optional<FrameCursor> FindCaller() {
    constexpr int kMaxTrials = 256;
    if (code_.function == 0) return std::nullopt;
    const std::optional<Prologue> prologue = CheckedPrologue();
    const uint64_t lowest = frame_.sp() + (prologue ? prologue->frame_bytes : 0);
    const uint64_t end = frame_.stack().registers[kStackPointer] + frame_.stack().bytes.size();
    int trials = 0;
    for (uint64_t pointer = lowest; pointer < end && trials < kMaxTrials; pointer += kWord) {
      FrameCursor caller = frame_;
      caller.Assume(kFramePointer, pointer);
      if (caller.Advance(code_) != Step::kCaller) continue;
      const std::optional<uint64_t> target = CalledFrom(caller);
      if (!target) continue;
      const bool calls_this = target == code_.function;
      const bool as_prologue_says = prologue && prologue->fixed && pointer == lowest;
      if (calls_this && as_prologue_says) return caller;
      ++trials;
      if (!Unwinds(caller)) continue;
      // Without either proof, this may be an indirect or tail caller, or just a stale frame.
      return calls_this || as_prologue_says ? std::optional(caller) : std::nullopt;
    }
    return std::nullopt;
  }

 private:
  // See CallBefore. A signal handler's caller is the kernel, which makes no call.
  std::optional<uint64_t> CalledFrom(const FrameCursor& caller) const {
    const CodeMap::Code* code = caller.FindCode();
    if (code == nullptr) return std::nullopt;
    if (code->rule && code->rule->is_signal_frame()) return 0;
    return CallBefore(copier_, caller.pc());
  }

  // The call frame information must agree that the frame pointer is set there.
  std::optional<Prologue> CheckedPrologue() {
    const std::optional<Prologue> prologue = ReadPrologue(copier_, code_.function, frame_.pc());
    const CodeMap::Code* body = prologue ? code_map_.Find(prologue->body) : nullptr;
    return body != nullptr && body->rule && body->rule->uses_frame_pointer() ? prologue
                                                                             : std::nullopt;
  }

  // Whether unwinding from `cursor` reaches the end, or goes a long way. Stale frames rejoin the
  // live ones at the true return address, which then seems to have called the wrong function.
  bool Unwinds(FrameCursor cursor) const {
    constexpr int kLongWay = 128;
    for (int frames = 0; frames < kLongWay; ++frames) {
      const CodeMap::Code* code = cursor.FindCode();
      if (code == nullptr || !code->rule) return false;
      const Step step = cursor.Advance(*code);
      if (step != Step::kCaller) return step == Step::kOutermost;
      if (code->function != code_.function && CallBefore(copier_, cursor.pc()) == code_.function) {
        return false;
      }
    }
    return true;
  }

  CodeMap& code_map_;
  const MemoryCopier& copier_;
  const FrameCursor frame_;
  const CodeMap::Code code_;
};

// After a call through a bad pointer, the return address is all that the callee has on the stack.
bool LeaveBadCall(const MemoryCopier& copier, FrameCursor& cursor) {
  uint64_t address = 0;
  if (cursor.stack().bytes.size() < kWord) return false;
  std::memcpy(&address, cursor.stack().bytes.data(), kWord);
  char byte = 0;
  if (copier.Copy(cursor.pc(), 1, &byte) != 0 || !CallBefore(copier, address)) return false;
  cursor.Assume(kProgramCounter, address - 1);
  cursor.Assume(kStackPointer, cursor.sp() + kWord);
  return true;
}

}  // namespace

NativeStack UnwindStack(CodeMap& code_map, const MemoryCopier* copier, const StackCopy& stack,
                        size_t room) {
  NativeStack result;
  FrameCursor cursor(code_map, stack);
  if (copier != nullptr && cursor.FindCode() == nullptr && LeaveBadCall(*copier, cursor)) {
    result.frames = absl::StrCat("[unmapped]+0x", absl::Hex(stack.registers[kProgramCounter]));
    result.frames += trace::kFrameSeparator;
  }
  while (const CodeMap::Code* code = cursor.FindCode()) {
    result.full = result.frames.size() + code->name.size() >= room;
    if (result.full) break;
    result.frames.append(code->name).push_back(trace::kFrameSeparator);
    if (!code->rule) break;
    const Step step = cursor.Advance(*code);
    if (step == Step::kCaller) continue;
    result.whole = step == Step::kOutermost;
    if (step != Step::kUnknownRegister || !code->rule->uses_frame_pointer() || copier == nullptr) {
      break;
    }
    const auto caller = FramePointerSearch(code_map, *copier, cursor, *code).FindCaller();
    if (!caller) break;
    cursor = *caller;
  }
  return result;
}

}  // namespace profctl::agent
