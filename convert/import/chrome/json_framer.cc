#include "convert/import/chrome/json_framer.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace profctl::trace::chrome {
namespace {

constexpr size_t kMaxNesting = 128;
constexpr size_t kMaxValueMebibytes = 16;
constexpr uint64_t kMaxPreambleMebibytes = 256;

constexpr std::array<bool, 256> SetOf(std::string_view characters) {
  std::array<bool, 256> set{};
  for (const char c : characters) set[static_cast<uint8_t>(c)] = true;
  return set;
}
constexpr auto kInString = SetOf("\"\\");
constexpr auto kOutsideString = SetOf("\"{}[]");

const char* Find(const char* from, const char* to, const std::array<bool, 256>& set) {
  while (from < to && !set[static_cast<uint8_t>(*from)]) ++from;
  return from;
}

absl::Status TooLarge() {
  return absl::OutOfRangeError(absl::StrCat("has an event or a value larger than the limit of ",
                                            kMaxValueMebibytes, " MiB"));
}

// Finds the end of a string, an object or an array, in text that comes in pieces.
class ValueScan {
 public:
  enum class State : uint8_t { kOpen, kClosed, kTooDeep };

  // `text` begins with the value, or with what is left of it after Forget.
  State Advance(std::string_view text, bool is_last) {
    const char* const end = text.data() + text.size();
    const char* at = text.data() + size_;
    State state = State::kOpen;
    while (state == State::kOpen) {
      at = Find(at, end, quoted_ ? kInString : kOutsideString);
      if (at == end) break;
      if (*at == '\\') {
        if (at + 1 == end) break;
        at += 2;
      } else if (quoted_) {
        const std::optional<bool> ends = EndsString({at + 1, end});
        if (!ends && !is_last) break;
        ++at;
        quoted_ = !ends.value_or(true);
        if (!quoted_ && depth_ == 0) state = State::kClosed;
      } else if (*at == '"') {
        quoted_ = true;
        ++at;
      } else if (*at == '}' || *at == ']') {
        ++at;
        if (--depth_ == 0) state = State::kClosed;
      } else if (*at == '{' && LacksKey(text.substr(0, at - text.data()))) {
        state = State::kClosed;
      } else if (depth_ == kMaxNesting) {
        state = State::kTooDeep;
      } else {
        is_object_[depth_++] = *at++ == '{';
      }
    }
    size_ = at - text.data();
    return state;
  }

  size_t size() const { return size_; }
  size_t Forget() { return std::exchange(size_, 0); }

 private:
  // An event was broken off, and the next one begins here.
  bool LacksKey(std::string_view before) const {
    if (depth_ == 0 || !is_object_[depth_ - 1]) return false;
    const size_t last = before.find_last_not_of(" \n\r\t");
    return last != std::string_view::npos && before[last] != ':';
  }

  size_t size_ = 0;
  size_t depth_ = 0;
  bool quoted_ = false;
  std::array<bool, kMaxNesting> is_object_{};
};

}  // namespace

absl::StatusOr<JsonFramer::Outcome> JsonFramer::Run() {
  if (Peek() == '[') {
    ReadEvents();
  } else if (Peek() == '{') {
    ReadMembers();
  }
  if (Peek() != kEnd) outcome_.stray_text = true;
  RETURN_IF_ERROR(status_);
  return outcome_;
}

void JsonFramer::ReadEvents() {
  outcome_.has_events = true;
  ++at_;
  for (int next = Peek(); next != kEnd; next = Peek()) {
    if (next == ',' || next == ']') {
      ++at_;
      if (next == ']') return;
    } else if (const std::optional<std::string_view> event = TakeValue(true)) {
      status_.Update(visitor_.event(*event));
    } else {
      outcome_.cut_event = true;
    }
  }
}

void JsonFramer::ReadMembers() {
  ++at_;
  for (int next = Peek(); next != kEnd; next = Peek()) {
    if (next == ',' || next == '}') {
      ++at_;
      if (next == '}') return;
      continue;
    }
    outcome_.stray_text = next != '"';
    if (outcome_.stray_text) return;
    const std::optional<std::string_view> quoted = TakeValue(true);
    if (!quoted) break;
    const std::string key(quoted->substr(1, quoted->size() - 2));
    if (Peek() != ':') continue;
    ++at_;
    next = Peek();
    if (next == kEnd || next == ',' || next == '}') continue;
    if (key == "traceEvents" && next == '[') {
      ReadEvents();
    } else if (!visitor_.wants(key)) {
      TakeValue(false);
    } else if (const std::optional<std::string_view> value = TakeValue(true)) {
      visitor_.member(key, *value);
    }
  }
  outcome_.cut_object = true;
}

int JsonFramer::Peek() {
  while (status_.ok()) {
    while (at_ < text_.size() && IsSpace(text_[at_])) ++at_;
    if (at_ < text_.size()) return static_cast<uint8_t>(text_[at_]);
    if (!Refill()) break;
  }
  return kEnd;
}

std::optional<std::string_view> JsonFramer::TakeValue(bool keep) {
  if (text_[at_] != '{' && text_[at_] != '[' && text_[at_] != '"') return TakeWord();
  ValueScan scan;
  while (status_.ok()) {
    const ValueScan::State state = scan.Advance(std::string_view(text_).substr(at_), ended_);
    if (state == ValueScan::State::kClosed) return Take(scan.size());
    if (state == ValueScan::State::kTooDeep) {
      status_ = absl::OutOfRangeError(
          absl::StrCat("has JSON nested deeper than the limit of ", kMaxNesting, " levels"));
    }
    if (ended_) break;
    if (!keep) at_ += scan.Forget();
    Refill();
  }
  at_ = text_.size();
  return std::nullopt;
}

std::string_view JsonFramer::TakeWord() {
  size_t end = 0;
  do {
    end = text_.find_first_of(",]}{", at_ + 1);
  } while (end == std::string::npos && Refill());
  return Take(std::min(end, text_.size()) - at_).value_or("");
}

std::optional<std::string_view> JsonFramer::Take(size_t size) {
  const size_t from = std::exchange(at_, at_ + size);
  if (size <= kMaxValueMebibytes << 20) return std::string_view(text_).substr(from, size);
  status_.Update(TooLarge());
  return std::nullopt;
}

bool JsonFramer::Refill() {
  if (ended_ || !status_.ok()) return false;
  dropped_ += at_;
  text_.erase(0, std::exchange(at_, 0));
  if (text_.size() > kMaxValueMebibytes << 20) {
    status_ = TooLarge();
  } else if (!outcome_.has_events && dropped_ > kMaxPreambleMebibytes << 20) {
    status_ = absl::OutOfRangeError(absl::StrCat("has no \"traceEvents\" within the limit of ",
                                                 kMaxPreambleMebibytes, " MiB from its start"));
  } else {
    const absl::StatusOr<bool> more = stream_.Read(text_);
    status_ = more.status();
    ended_ = !more.value_or(false);
  }
  return status_.ok() && !ended_;
}

}  // namespace profctl::trace::chrome
