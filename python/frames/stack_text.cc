#include "python/frames/stack_text.h"

#include <sys/resource.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>

#include "python/frames/frame_chain.h"
#include "python/frames/line_table.h"
#include "python/frames/memory.h"
#include "python/frames/steady_frames.h"
#include "python/frames/text.h"

namespace profctl::frames {
namespace {

void AddFunction(const Layout& layout, CheckedMemory& memory, const Code& code,
                 agent::FrameLine line, int32_t line_offset, Lines& lines) {
  constexpr size_t kMaxNameCharacters = 256;
  constexpr size_t kMaxFileCharacters = 96;
  Text name(layout, memory, code.qualified_name);
  name.KeepFirst(kMaxNameCharacters);
  name.AddTo(lines);
  lines.Add(" (");
  Text file(layout, memory, code.file);
  if (line == agent::FrameLine::kExecutingInPackage) {
    file.KeepPathInPackage(kMaxFileCharacters);
  } else {
    file.KeepBaseName(kMaxFileCharacters);
  }
  file.AddTo(lines);
  lines.Add(":");
  lines.AddNumber(std::max<int64_t>(int64_t{code.first_line} + line_offset, 0));
  lines.Add(")");
}

// A freed object keeps its fields until its memory is used again. But its reference count is zero,
// or has been replaced by the allocator's link to another free block.
bool IsAlive(const Layout& layout, const agent::MemoryCopier& copier, uint64_t code) {
  // Counts fit in 32 bits, and since 3.14 have flags above the 47 bits of an address.
  constexpr uint64_t kLeastLink = uint64_t{1} << 32;
  constexpr uint64_t kLeastFlag = uint64_t{1} << 47;
  CheckedMemory memory(copier);
  const auto count = Load<uint64_t>(memory, code);
  return count != 0 && (count < kLeastLink || count >= kLeastFlag) &&
         Load<uint64_t>(memory, code + kObjectType) == layout.code_type;
}

// Returns nothing if some code was freed before its names had been read.
std::optional<agent::FramesWritten> NameFrames(const Layout& layout,
                                               const agent::MemoryCopier& copier,
                                               const FrameCopy& copy, agent::FrameLine line,
                                               Lines lines) {
  // Recursion and wrappers put the same code in a stack many times. It is read once.
  struct Seen {
    uint64_t address = 0;
    std::optional<Code> code;
    std::string_view line;
    int64_t instruction = 0;
  };
  constexpr size_t kSeen = 13;
  Seen seen[kSeen];

  CheckedMemory objects(copier);
  const bool first_line = line == agent::FrameLine::kFirst;
  for (const Frame& frame : copy.frames()) {
    Seen& known = seen[frame.code % kSeen];
    if (known.address != frame.code) known = {frame.code, ReadCode(layout, objects, frame.code)};
    if (!known.code || !IsShown(layout, frame, *known.code)) continue;
    if (!known.line.empty() && (first_line || known.instruction == frame.instruction)) {
      lines.Add(known.line);
    } else {
      const int32_t offset =
          first_line ? 0 : LineOffset(layout, objects, known.code->line_table, frame.instruction);
      AddFunction(layout, objects, *known.code, line, offset, lines);
      if (!IsAlive(layout, copier, frame.code)) return std::nullopt;
    }
    known.instruction = frame.instruction;
    known.line = lines.End();
    if (lines.full()) break;
  }
  return agent::FramesWritten{lines.size(), copy.whole && !lines.full()};
}

struct Switches {
  static Switches Own() {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return {usage.ru_nvcsw, usage.ru_nivcsw};
  }

  int64_t voluntary;
  int64_t preemptions;
};

}  // namespace

agent::FramesWritten WriteFunctions(const Layout& layout, const agent::MemoryCopier& copier,
                                    uint64_t thread_state, char* out, size_t room,
                                    agent::FrameLine line) {
  constexpr int kReadings = 4;
  FrameCopy copy;
  const auto name = [&] { return NameFrames(layout, copier, copy, line, {out, room}); };
  const auto hash = [&](const agent::FramesWritten& written) {
    return std::hash<std::string_view>()({out, written.bytes});
  };
  std::optional<size_t> doubted;
  for (int reading = 1; reading <= kReadings; ++reading) {
    const Switches before = Switches::Own();
    if (!CopySteadyFrames(layout, copier, thread_state, copy)) continue;
    const std::optional<agent::FramesWritten> written = name();
    if (!written) continue;
    // The code of a frame that has returned may be giving way to other code.
    if (!StillHasFrames(layout, copier, thread_state, copy)) {
      const size_t first = hash(*written);
      const std::optional<agent::FramesWritten> again = name();
      if (!again || hash(*again) != first) continue;
    }
    // While this thread was off the CPU, new code may have taken all the same addresses. So such a
    // reading, as most of a deep stack are, needs another that agrees. But under a tracer every
    // reading is stopped, so the last one stands unless it was preempted too.
    const Switches after = Switches::Own();
    if (after.preemptions != before.preemptions ||
        (reading != kReadings && after.voluntary != before.voluntary)) {
      if (std::exchange(doubted, hash(*written)) != hash(*written)) continue;
    }
    if (EndsAtRoot(layout, copier, copy)) return *written;
  }
  return {.whole = false};
}

size_t WriteOwnLines(const Layout& layout, uint64_t thread_state, char* out, size_t room) {
  TrustedMemory memory;
  Lines lines(out, room);
  FrameChain chain(layout, memory, thread_state);
  while (const std::optional<Frame> frame = chain.Next()) {
    const std::optional<Code> code = ReadCode(layout, memory, frame->code);
    if (!code || !IsShown(layout, *frame, *code)) continue;
    const auto size = Load<uint64_t>(memory, code->line_table + kObjectSize);
    const std::string_view table(memory.View(code->line_table + layout.bytes_data, size), size);
    const int64_t line = int64_t{code->first_line} + LineOffset(layout, table, frame->instruction);
    Text(layout, memory, code->file).AddTo(lines);
    lines.Add(":");
    lines.AddNumber(std::max<int64_t>(line, 0));
    lines.Add(" ");
    Text(layout, memory, code->name).AddTo(lines);
    lines.End();
    if (lines.full()) break;
  }
  return lines.size();
}

}  // namespace profctl::frames
