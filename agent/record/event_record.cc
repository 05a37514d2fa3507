#include "agent/record/event_record.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>

#include "agent/record/this_thread.h"
#include "agent/record/ticks.h"

namespace profctl::agent {
namespace {

constexpr size_t kMaxKeyBytes = 128;
// The most that an argument adds to the size of its key and its text.
constexpr size_t kArgOverhead = 1 + (2 * kMaxVarintBytes);

// The name and the arguments of one event, encoded on the stack.
class Payload {
 public:
  Payload(const trace::Name& name, std::span<const profctl_arg> args)
      : end_(CopyOrCut(name.text, kMaxTextBytes, bytes_)) {
    header_.kind = static_cast<uint8_t>(name.kind);
    header_.name_bytes = end_ - bytes_;
    while (!args.empty() && Add(args.front())) args = args.subspan(1);
    if (!args.empty()) end_ = trace::PutArg(end_, {kCutArgsArg, uint64_t{args.size()}});
    header_.args_bytes = end_ - bytes_ - header_.name_bytes;
  }

  // Writes the record, timed now, and returns its end. Null if it was dropped.
  Word* Write(bool opens_span, uint32_t async_slot = 0, bool began_earlier = false) {
    header_.async_slot = async_slot;
    header_.began_earlier = began_earlier ? 1 : 0;
    Word* record = MakeRoom(header_.words(), opens_span);
    if (record == nullptr) return nullptr;
    std::memcpy(record + 1, &header_, sizeof header_);
    std::memcpy(record + 2, bytes_, end_ - bytes_);
    *record = MakeWord(kEventCode, ReadTicks());
    return record + header_.words();
  }

 private:
  static std::string_view Fit(std::string_view text, size_t room, char* scratch) {
    if (text.size() <= room) return text;
    return {scratch, static_cast<size_t>(CopyOrCut(text, room, scratch) - scratch)};
  }

  bool Add(const profctl_arg& given) {
    char key[kMaxKeyBytes];
    char text[kMaxTextBytes];
    trace::Arg arg{Fit(View(given.key), sizeof key, key)};
    const size_t used = (end_ - bytes_) + (2 * kArgOverhead) + arg.key.size() + kCutArgsArg.size();
    if (used + kMinTextRoom > kMaxEventBytes) return false;
    switch (given.type) {
      case PROFCTL_ARG_INT:
        arg.value = given.value.int_value;
        break;
      case PROFCTL_ARG_UINT:
        arg.value = given.value.uint_value;
        break;
      case PROFCTL_ARG_DOUBLE:
        arg.value = given.value.double_value;
        break;
      case PROFCTL_ARG_BOOL:
        arg.value = given.value.uint_value != 0;
        break;
      case PROFCTL_ARG_TEXT:
        arg.value =
            Fit(View(given.value.text_value), std::min(sizeof text, kMaxEventBytes - used), text);
        break;
      default:
        arg.value = std::string_view("[unknown type]");
    }
    end_ = trace::PutArg(end_, arg);
    return true;
  }

  char bytes_[kMaxEventBytes];
  char* end_;
  EventHeader header_{};
};

void Publish(Word* end) { this_thread_log->cursor.store(end, std::memory_order_release); }

}  // namespace

char* CopyOrCut(std::string_view text, size_t room, char* out) {
  if (text.size() <= room) return std::ranges::copy(text, out).out;
  constexpr std::string_view kBefore = "...[cut from ";
  constexpr std::string_view kAfter = " bytes]";
  constexpr size_t kMaxDigits = 20;
  size_t kept = room - kBefore.size() - kMaxDigits - kAfter.size();
  // Do not cut inside a UTF-8 character.
  for (int i = 0; i < 3 && (text[kept] & 0xc0) == 0x80; ++i) --kept;
  out = std::ranges::copy(text.substr(0, kept), out).out;
  out = std::ranges::copy(kBefore, out).out;
  out = std::to_chars(out, out + kMaxDigits, text.size()).ptr;
  return std::ranges::copy(kAfter, out).out;
}

profctl_span RecordEvent(const trace::Name& name, std::span<const profctl_arg> args) {
  if (profctl_is_recording(trace::CategoryOf(name.kind)) == 0) return 0;
  const bool opens_span = !trace::IsInstant(name.kind);
  Word* end = Payload(name, args).Write(opens_span);
  if (end == nullptr) return 0;
  if (opens_span) return PublishBegin(*this_thread_log, end);
  Publish(end);
  return 0;
}

// The handle is a Word: the slot's index plus one, and its count of uses as the code. The slot is
// the room reserved for the end, whichever thread writes it.
profctl_async_span RecordOnLane(const trace::Name& name, std::span<const profctl_arg> args,
                                bool began_earlier) {
  Arena* arena = InstalledArena();
  if (arena == nullptr || profctl_is_recording(trace::CategoryOf(name.kind)) == 0) return 0;
  const std::optional<uint32_t> slot = arena->async_slots.Take();
  if (!slot) {
    CountDroppedEvent();
    return 0;
  }
  // Relaxed: taking the slot acquired it.
  const uint32_t use = CodeOf(arena->async_slots[*slot].load(std::memory_order_relaxed));
  Word* end = Payload(name, args).Write(/*opens_span=*/false, *slot + 1, began_earlier);
  if (end == nullptr) {
    arena->async_slots.Return(*slot);
    return 0;
  }
  Publish(end);
  return MakeWord(use, *slot + 1);
}

}  // namespace profctl::agent

namespace agent = profctl::agent;
using profctl::trace::Kind;

profctl_span profctl_span_begin_dynamic(uint32_t kind, profctl_text name, const profctl_arg* args,
                                        size_t count) noexcept {
  return agent::RecordEvent({agent::SpanKind(kind), agent::View(name)}, {args, count});
}

void profctl_counter(profctl_text name, double value) noexcept {
  const profctl_arg arg{
      agent::ToText(profctl::trace::kValueArg), PROFCTL_ARG_DOUBLE, {.double_value = value}};
  agent::RecordEvent({Kind::kCounter, agent::View(name)}, {&arg, 1});
}

void profctl_marker(profctl_text name, const profctl_arg* args, size_t count) noexcept {
  agent::RecordEvent({Kind::kMarker, agent::View(name)}, {args, count});
}

profctl_async_span profctl_async_begin(profctl_text name, const profctl_arg* args,
                                       size_t count) noexcept {
  return agent::RecordOnLane({Kind::kSpan, agent::View(name)}, {args, count});
}

void profctl_async_end(profctl_async_span span) noexcept {
  agent::Arena* arena = agent::InstalledArena();
  const uint64_t slot = (span >> agent::kCodeBits) - 1;
  if (arena == nullptr || slot >= arena->async_slots.capacity()) return;
  // The exchange fails for a span that has already ended. Relaxed: the word publishes no other
  // data.
  agent::Word open = agent::CodeOf(span);
  const agent::Word ended = agent::MakeWord(agent::CodeOf(span), agent::ReadTicks() | 1);
  arena->async_slots[slot].compare_exchange_strong(open, ended, std::memory_order_relaxed);
}
