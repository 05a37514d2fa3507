// What the macros of <profctl/profctl.h> expand to. Nothing here is public.

#ifndef PROFCTL_INTERNAL_CALLS_H_
#define PROFCTL_INTERNAL_CALLS_H_

#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "profctl/c_api.h"

#define PROFCTL_INTERNAL_JOIN2(a, b) a##b
#define PROFCTL_INTERNAL_JOIN(a, b) PROFCTL_INTERNAL_JOIN2(a, b)
#define PROFCTL_INTERNAL_VARIABLE PROFCTL_INTERNAL_JOIN(profctl_scope_, __COUNTER__)

#ifdef PROFCTL_DISABLE

// The calls stay, as dead code, so that they are checked and their variables count as used.
#define PROFCTL_INTERNAL_VARIANT disabled
#define PROFCTL_INTERNAL_ON(kinds) false
#define PROFCTL_INTERNAL_DEAD(call) static_cast<void>(false && (static_cast<void>(call), true))
#define PROFCTL_INTERNAL_SPAN(kind, begin) PROFCTL_INTERNAL_DEAD(begin)
#define PROFCTL_INTERNAL_STATIC_SPAN(kind, ...) \
  PROFCTL_INTERNAL_DEAD(::profctl::internal::BeginDynamic(kind, __VA_ARGS__))
#define PROFCTL_INTERNAL_MILESTONE(begin) PROFCTL_INTERNAL_DEAD(begin)
#define PROFCTL_INTERNAL_PHASE(...) PROFCTL_INTERNAL_STATIC_SPAN(PROFCTL_KIND_PHASE, __VA_ARGS__)

#else

#define PROFCTL_INTERNAL_VARIANT enabled
#define PROFCTL_INTERNAL_ON(kinds) (__builtin_expect(profctl_is_recording(kinds), 0) != 0)
// Not const: GCC would keep the scope in memory, and test it a second time while off.
#define PROFCTL_INTERNAL_SPAN(kind, begin) \
  ::profctl::internal::SpanScope PROFCTL_INTERNAL_VARIABLE(PROFCTL_INTERNAL_ON(kind) ? (begin) : 0)
#define PROFCTL_INTERNAL_BEGIN(kind, ...)      \
  ::profctl::internal::Begin(                  \
      [] {                                     \
        static profctl_site profctl_call_site; \
        return &profctl_call_site;             \
      }(),                                     \
      kind, __VA_ARGS__)
#define PROFCTL_INTERNAL_STATIC_SPAN(kind, ...) \
  PROFCTL_INTERNAL_SPAN(kind, PROFCTL_INTERNAL_BEGIN(kind, __VA_ARGS__))
#define PROFCTL_INTERNAL_MILESTONE(begin) \
  const ::profctl::internal::MilestoneScope PROFCTL_INTERNAL_VARIABLE(begin)
#define PROFCTL_INTERNAL_FIRST(first, ...) first
#define PROFCTL_INTERNAL_PHASE(...)                                                          \
  PROFCTL_INTERNAL_MILESTONE(                                                                \
      profctl_phase_begin(::profctl::internal::Text(PROFCTL_INTERNAL_FIRST(__VA_ARGS__, 0)), \
                          PROFCTL_INTERNAL_ON(PROFCTL_KIND_PHASE)                            \
                              ? PROFCTL_INTERNAL_BEGIN(PROFCTL_KIND_PHASE, __VA_ARGS__)      \
                              : 0))

#endif

#define PROFCTL_INTERNAL_INSTANT(call) \
  (PROFCTL_INTERNAL_ON(PROFCTL_KIND_INSTANT) ? (call) : static_cast<void>(0))

// Each variant has a namespace of its own, so that one program can mix files built both ways.
namespace profctl::internal {
inline namespace PROFCTL_INTERNAL_VARIANT {

#ifdef PROFCTL_DISABLE
inline constexpr bool kEnabled = false;
#else
inline constexpr bool kEnabled = true;
#endif

inline profctl_text Text(std::string_view text) noexcept { return {text.data(), text.size()}; }
inline profctl_text Text(const char* text) noexcept { return profctl_text_of(text); }

// The result points into `options`.
template <typename Options>
profctl_options ToFields(const Options& options) {
  return {sizeof(profctl_options),    Text(options.listen),
          Text(options.job),          Text(options.role),
          Text(options.token),        options.rank,
          options.world_size,         options.buffer_mb,
          options.insecure ? 1U : 0U, options.flight_recorder ? uint32_t{PROFCTL_FLIGHT_ON} : 0U,
          Text(options.dump_dir)};
}

template <typename Value>
void SetValue(profctl_arg& arg, const Value& value) {
  if constexpr (std::is_same_v<Value, bool>) {
    arg.type = PROFCTL_ARG_BOOL;
    arg.value.uint_value = value ? 1 : 0;
  } else if constexpr (std::is_enum_v<Value>) {
    SetValue(arg, static_cast<std::underlying_type_t<Value>>(value));
  } else if constexpr (std::is_floating_point_v<Value>) {
    arg.type = PROFCTL_ARG_DOUBLE;
    arg.value.double_value = static_cast<double>(value);
  } else if constexpr (std::is_unsigned_v<Value>) {
    arg.type = PROFCTL_ARG_UINT;
    arg.value.uint_value = value;
  } else if constexpr (std::is_integral_v<Value>) {
    arg.type = PROFCTL_ARG_INT;
    arg.value.int_value = value;
  } else {
    static_assert(std::is_convertible_v<const Value&, std::string_view>,
                  "an argument's value is an integer, a floating-point number, a bool or text");
    arg.type = PROFCTL_ARG_TEXT;
    arg.value.text_value = Text(value);
  }
}

inline void SetArgs(profctl_arg* /*args*/) {}

template <typename Key, typename Value, typename... Pairs>
void SetArgs(profctl_arg* args, const Key& key, const Value& value, const Pairs&... pairs) {
  args->key = Text(key);
  SetValue(*args, value);
  SetArgs(args + 1, pairs...);
}

template <typename... Pairs>
std::array<profctl_arg, sizeof...(Pairs) / 2> MakeArgs(const Pairs&... pairs) {
  static_assert(sizeof...(Pairs) % 2 == 0, "arguments come in pairs of a key and a value");
  std::array<profctl_arg, sizeof...(Pairs) / 2> args{};
  SetArgs(args.data(), pairs...);
  return args;
}

template <typename Name, typename... Pairs>
profctl_span BeginDynamic(uint32_t kind, const Name& name, const Pairs&... pairs) {
  const auto args = MakeArgs(pairs...);
  return profctl_span_begin_dynamic(kind, Text(name), args.data(), args.size());
}

template <size_t kSize, typename... Pairs>
profctl_span Begin([[maybe_unused]] profctl_site* site, uint32_t kind, const char (&name)[kSize],
                   const Pairs&... pairs) {
  if constexpr (sizeof...(Pairs) == 0) {
    return profctl_span_begin(site, kind, {name, kSize - 1});
  } else {
    return BeginDynamic(kind, std::string_view(name, kSize - 1), pairs...);
  }
}

template <typename Name, typename... Pairs>
profctl_async_span BeginAsync(const Name& name, const Pairs&... pairs) {
  const auto args = MakeArgs(pairs...);
  return profctl_async_begin(Text(name), args.data(), args.size());
}

template <typename Number>
profctl_milestone BeginStep(Number step) {
  return profctl_step_begin(static_cast<int64_t>(step));
}

template <typename Name, typename Group>
profctl_milestone BeginCollective(const Name& name, const Group& group, int64_t sequence = -1) {
  return profctl_collective_begin(Text(name), Text(group), sequence);
}

template <typename Group>
profctl_milestone BeginSend(const Group& group, int peer, int64_t sequence = -1) {
  return profctl_send_begin(Text(group), peer, sequence);
}

template <typename Group>
profctl_milestone BeginReceive(const Group& group, int peer, int64_t sequence = -1) {
  return profctl_receive_begin(Text(group), peer, sequence);
}

template <typename Name, typename Number>
void Counter(const Name& name, Number value) {
  profctl_counter(Text(name), static_cast<double>(value));
}

template <typename Name, typename... Pairs>
void Marker(const Name& name, const Pairs&... pairs) {
  const auto args = MakeArgs(pairs...);
  profctl_marker(Text(name), args.data(), args.size());
}

class SpanScope {
 public:
  explicit SpanScope(profctl_span span) noexcept : span_(span) {}
  SpanScope(const SpanScope&) = delete;
  SpanScope& operator=(const SpanScope&) = delete;
  ~SpanScope() {
    if (span_ != 0) profctl_span_end(span_);
  }

 private:
  profctl_span span_;
};

class MilestoneScope {
 public:
  explicit MilestoneScope(profctl_milestone milestone) noexcept : milestone_(milestone) {}
  MilestoneScope(const MilestoneScope&) = delete;
  MilestoneScope& operator=(const MilestoneScope&) = delete;
  ~MilestoneScope() { profctl_milestone_end(milestone_); }

 private:
  profctl_milestone milestone_;
};

}  // namespace PROFCTL_INTERNAL_VARIANT
}  // namespace profctl::internal

#endif  // PROFCTL_INTERNAL_CALLS_H_
