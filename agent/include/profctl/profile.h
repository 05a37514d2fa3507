// Lets a program profile itself into a file, with no server. The controls and the objects are
// those of MXNet's profiler. docs/reference/cpp-api.md lists the keys.
//
//   profctl::Result set = profctl::SetConfig({{"filename", "run.json"}, {"aggregate_stats", "1"}});
//   if (!set) std::cerr << set.error() << '\n';
//   profctl::SetState("run");
//   Train();
//   profctl::Dump();
//   std::cout << profctl::Dumps().text();
//
// The functions are thread-safe. They wait for the agent's threads and for the disk, so they are
// not for inner loops. With -DPROFCTL_DISABLE they fail, and the objects record nothing.

#ifndef PROFCTL_PROFILE_H_
#define PROFCTL_PROFILE_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "profctl/c_profile.h"
#include "profctl/internal/calls.h"

#ifdef PROFCTL_DISABLE
#define PROFCTL_INTERNAL_RESULT(call) (PROFCTL_INTERNAL_DEAD(call), ::profctl::Result(nullptr))
#else
#define PROFCTL_INTERNAL_RESULT(call) ::profctl::Result(call)
#endif

namespace profctl {

using Config = std::map<std::string, std::string>;

struct DumpsOptions {
  bool reset = false;             // Clears the totals afterwards.
  std::string format = "table";   // Or "json".
  std::string sort_by = "total";  // Or "avg", "min", "max", "count".
  bool ascending = false;
};

inline namespace PROFCTL_INTERNAL_VARIANT {

class Result {
 public:
  // Takes ownership of `result`.
  explicit Result([[maybe_unused]] profctl_result* result) {
    if constexpr (internal::kEnabled) {
      const std::unique_ptr<profctl_result, void (*)(profctl_result*)> owner(result,
                                                                             profctl_result_free);
      if (const char* error = profctl_result_error(result)) error_ = error;
      const profctl_text text = profctl_result_text(result);
      text_.assign(text.data, text.size);
    } else {
      error_ = "profctl was compiled out with PROFCTL_DISABLE";
    }
  }

  // Whether the call worked.
  explicit operator bool() const { return error_.empty(); }

  // Why the call failed. Empty if it worked.
  const std::string& error() const { return error_; }

  // The output of Dump or Dumps.
  std::string text() const { return text_; }

 private:
  std::string error_;
  std::string text_;
};

// A key that is left out has its default, whatever an earlier call said. Fails, and changes
// nothing, for an unknown key, a bad value or a file that cannot be written, and while running.
[[nodiscard]] inline Result SetConfig(const Config& config) {
  std::vector<profctl_setting> settings;
  for (const auto& [key, value] : config) {
    settings.push_back({internal::Text(key), internal::Text(value)});
  }
  return PROFCTL_INTERNAL_RESULT(profctl_set_config(settings.data(), settings.size()));
}

// Every key, in a form that SetConfig takes. Empty where SetConfig could not work.
inline Config GetConfig() {
  const std::string text = PROFCTL_INTERNAL_RESULT(profctl_get_config()).text();
  Config config;
  for (size_t at = 0; at < text.size();) {
    const std::string key = text.c_str() + at;
    const std::string& value = config[key] = text.c_str() + at + key.size() + 1;
    at += key.size() + value.size() + 2;
  }
  return config;
}

// `state` is "run" or "stop". Successive runs go into the same file until it is finished.
inline Result SetState(std::string_view state) {
  return PROFCTL_INTERNAL_RESULT(profctl_set_state(internal::Text(state)));
}

// Nothing that begins between these is kept. They do nothing unless the profile is running.
inline Result Pause() { return PROFCTL_INTERNAL_RESULT(profctl_pause()); }
inline Result Resume() { return PROFCTL_INTERNAL_RESULT(profctl_resume()); }

// Writes all that has been recorded. With `finished` it also stops, and the next run starts a new
// file; that happens at exit too. The text has a line for each thing that the file lacks.
inline Result Dump(bool finished = true) {
  return PROFCTL_INTERNAL_RESULT(profctl_dump(finished ? 1 : 0));
}

// Returns the totals by domain and name as the result's text. Needs the key aggregate_stats.
inline Result Dumps(const DumpsOptions& options = {}) {
  return PROFCTL_INTERNAL_RESULT(
      profctl_dumps(options.reset ? 1 : 0, internal::Text(options.format),
                    internal::Text(options.sort_by), options.ascending ? 1 : 0));
}

// The objects below allocate when they are made, and never block or allocate after that. Any
// capture records them, a remote one too. Only Counter and Marker may be used by several threads
// at once.

// Groups tasks, frames, counters and markers. They may outlive it.
class Domain {
 public:
  explicit Domain(std::string name) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }

 private:
  std::string name_;
};

// A span that may overlap others, and stop on another thread. A running task is also stopped by
// Start and by the destructor.
class Task {
 public:
  Task(const Domain& domain, std::string name) : domain_(domain.name()), name_(std::move(name)) {}
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  ~Task() { Stop(); }

  void Start() noexcept { StartWith(); }

  void Stop() noexcept {
    if constexpr (internal::kEnabled) {
      if (span_ != 0) profctl_async_end(std::exchange(span_, 0));
    }
  }

 private:
  friend class Frame;

  template <typename... Pairs>
  void StartWith(const Pairs&... pairs) noexcept {
    Stop();
    if (PROFCTL_INTERNAL_ON(PROFCTL_KIND_SPAN)) {
      span_ = internal::BeginAsync(name_, "domain", domain_, pairs...);
    }
  }

  std::string domain_;
  std::string name_;
  profctl_async_span span_ = 0;
};

// A task that repeats. Its repetitions are numbered from 0, whether or not they are recorded.
class Frame {
 public:
  Frame(const Domain& domain, std::string name) : task_(domain, std::move(name)) {}

  void Start() noexcept { task_.StartWith("frame", passes_++); }
  void Stop() noexcept { task_.Stop(); }

 private:
  Task task_;
  int64_t passes_ = 0;
};

// A span that starts and stops on one thread, and nests among that thread's others.
class Event {
 public:
  explicit Event(std::string name) : name_(std::move(name)) {}
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() { Stop(); }

  void Start() noexcept {
    Stop();
    if (PROFCTL_INTERNAL_ON(PROFCTL_KIND_SPAN)) {
      span_ = internal::BeginDynamic(PROFCTL_KIND_SPAN, name_);
    }
  }

  void Stop() noexcept {
    if constexpr (internal::kEnabled) {
      if (span_ != 0) profctl_span_end(std::exchange(span_, 0));
    }
  }

 private:
  std::string name_;
  profctl_span span_ = 0;
};

// An integer that is recorded whenever it changes, under the name "DOMAIN::NAME". It starts at 0
// or at `value`, and counts on while nothing records.
class Counter {
 public:
  Counter(const Domain& domain, const std::string& name) : name_(domain.name() + "::" + name) {}
  Counter(const Domain& domain, const std::string& name, int64_t value) : Counter(domain, name) {
    Set(value);
  }

  // Relaxed throughout: the value publishes no other data.
  void Set(int64_t value) noexcept {
    value_.store(static_cast<uint64_t>(value), std::memory_order_relaxed);
    Record(static_cast<uint64_t>(value));
  }
  void Increment(int64_t by = 1) noexcept { Add(static_cast<uint64_t>(by)); }
  void Decrement(int64_t by = 1) noexcept { Add(0 - static_cast<uint64_t>(by)); }

 private:
  void Add(uint64_t by) noexcept { Record(value_.fetch_add(by, std::memory_order_relaxed) + by); }
  void Record(uint64_t value) const noexcept {
    PROFCTL_INTERNAL_INSTANT(internal::Counter(name_, static_cast<int64_t>(value)));
  }

  std::string name_;
  std::atomic<uint64_t> value_{0};  // Unsigned, so that overflow wraps.
};

// Marks a moment in time.
class Marker {
 public:
  Marker(const Domain& domain, std::string name) : domain_(domain.name()), name_(std::move(name)) {}

  // In Chrome JSON, the scopes "global" and "process" draw the marker across the whole trace or the
  // process. Any other scope draws it on its thread.
  void Mark(std::string_view scope = "process") const noexcept {
    PROFCTL_INTERNAL_INSTANT(internal::Marker(name_, "domain", domain_, "scope", scope));
  }

 private:
  std::string domain_;
  std::string name_;
};

}  // namespace PROFCTL_INTERNAL_VARIANT
}  // namespace profctl

#endif  // PROFCTL_PROFILE_H_
