#include "python/frames/stack_text.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include "python/frames/frame_chain.h"
#include "python/frames/line_table.h"
#include "python/frames/memory.h"
#include "python/frames/text.h"

namespace profctl::frames {
namespace {

void AddFunction(const Layout& layout, CheckedMemory& memory, const Code& code, int32_t line_offset,
                 Lines& lines) {
  constexpr size_t kMaxNameCharacters = 256;
  constexpr size_t kMaxFileCharacters = 96;
  Text name(layout, memory, code.qualified_name);
  name.KeepFirst(kMaxNameCharacters);
  name.AddTo(lines);
  lines.Add(" (");
  Text file(layout, memory, code.file);
  file.KeepBaseName(kMaxFileCharacters);
  file.AddTo(lines);
  lines.Add(":");
  lines.AddNumber(std::max<int64_t>(int64_t{code.first_line} + line_offset, 0));
  lines.Add(")");
}

}  // namespace

agent::FramesWritten WriteFunctions(const Layout& layout, const agent::MemoryCopier& copier,
                                    uint64_t thread_state, char* out, size_t room, Line line) {
  // Recursion and wrappers put the same code in a stack many times. It is read once.
  struct Seen {
    uint64_t address = 0;
    std::optional<Code> code;
    std::string_view line;
    int64_t instruction = 0;
  };
  constexpr size_t kSeen = 13;
  Seen seen[kSeen];

  CheckedMemory frames(copier, CheckedMemory::Nearby::kBefore);
  CheckedMemory objects(copier);
  Lines lines(out, room);
  FrameChain chain(layout, frames, thread_state);
  while (const std::optional<Frame> frame = chain.Next()) {
    Seen& known = seen[frame->code % kSeen];
    if (known.address != frame->code) known = {frame->code, ReadCode(layout, objects, frame->code)};
    if (!known.code || !IsShown(layout, *frame, *known.code)) continue;
    if (!known.line.empty() && (line == Line::kFirst || known.instruction == frame->instruction)) {
      lines.Add(known.line);
    } else {
      const int32_t offset =
          line == Line::kFirst
              ? 0
              : LineOffset(layout, objects, known.code->line_table, frame->instruction);
      AddFunction(layout, objects, *known.code, offset, lines);
    }
    known.instruction = frame->instruction;
    known.line = lines.End();
    if (lines.full()) break;
  }
  return {lines.size(), chain.whole() && !lines.full()};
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
