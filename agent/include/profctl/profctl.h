// Embeds the profctl agent in a C++17 program.
//
//   profctl::Server server = profctl::Serve();
//   if (!server) std::cerr << server.error() << '\n';  // The job goes on without profiling.
//   for (int64_t step = 0;; ++step) {
//     PROFCTL_STEP(step);
//     { PROFCTL_SPAN("forward", "batch", batch.size()); Forward(batch); }
//     { PROFCTL_COLLECTIVE("all_reduce", "dp"); AllReduce(); }
//   }
//
// Everything here is thread-safe, and nothing may be used in a signal handler. The macros never
// block or allocate. With -DPROFCTL_DISABLE they compile to nothing, Serve fails, and the program
// needs no library.

#ifndef PROFCTL_PROFCTL_H_
#define PROFCTL_PROFCTL_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "profctl/c_api.h"
#include "profctl/internal/calls.h"
#include "profctl/op.h"
#include "profctl/profile.h"

// A span lasts until the end of the enclosing scope. After the name may come arguments, as pairs
// of a key and a value: an integer, a floating-point number, a bool or text. Names and arguments
// are evaluated only while recording, and then copied.

// PROFCTL_SPAN("literal name", key, value, ...)
#define PROFCTL_SPAN(...) PROFCTL_INTERNAL_STATIC_SPAN(PROFCTL_KIND_SPAN, "" __VA_ARGS__)

// PROFCTL_SPAN_DYNAMIC(name, key, value, ...) takes a name made at run time.
#define PROFCTL_SPAN_DYNAMIC(...)          \
  PROFCTL_INTERNAL_SPAN(PROFCTL_KIND_SPAN, \
                        ::profctl::internal::BeginDynamic(PROFCTL_KIND_SPAN, __VA_ARGS__))

// PROFCTL_PHASE("literal name", key, value, ...) is a span that is recorded along with steps, so
// that a capture with --no-kernel still has it. The step's summary times it even while nothing
// records.
#define PROFCTL_PHASE(...) PROFCTL_INTERNAL_PHASE("" __VA_ARGS__)

// PROFCTL_SPAN_VERBOSE("literal name", key, value, ...) is recorded only with --extended.
#define PROFCTL_SPAN_VERBOSE(...) PROFCTL_INTERNAL_STATIC_SPAN(PROFCTL_KIND_VERBOSE, "" __VA_ARGS__)

// PROFCTL_ASYNC_SPAN(name, key, value, ...) gives a profctl::AsyncSpan.
#define PROFCTL_ASYNC_SPAN(...) \
  ::profctl::AsyncSpan(         \
      PROFCTL_INTERNAL_ON(PROFCTL_KIND_SPAN) ? ::profctl::internal::BeginAsync(__VA_ARGS__) : 0)

// Steps and collectives last until the end of the scope too. They are counted even while nothing
// records, so their arguments are always evaluated.

// PROFCTL_STEP(number)
#define PROFCTL_STEP(...) PROFCTL_INTERNAL_MILESTONE(::profctl::internal::BeginStep(__VA_ARGS__))

// PROFCTL_COLLECTIVE(name, group) or PROFCTL_COLLECTIVE(name, group, sequence). Without a sequence
// number, a group's collectives are counted from 0.
#define PROFCTL_COLLECTIVE(...) \
  PROFCTL_INTERNAL_MILESTONE(::profctl::internal::BeginCollective(__VA_ARGS__))

// PROFCTL_SEND(group, peer) and PROFCTL_RECEIVE(group, peer), or with a sequence number third.
#define PROFCTL_SEND(...) PROFCTL_INTERNAL_MILESTONE(::profctl::internal::BeginSend(__VA_ARGS__))
#define PROFCTL_RECEIVE(...) \
  PROFCTL_INTERNAL_MILESTONE(::profctl::internal::BeginReceive(__VA_ARGS__))

// PROFCTL_COUNTER(name, value) records the value that a quantity has now.
#define PROFCTL_COUNTER(...) PROFCTL_INTERNAL_INSTANT(::profctl::internal::Counter(__VA_ARGS__))

// PROFCTL_MARKER(name, key, value, ...) records a moment.
#define PROFCTL_MARKER(...) PROFCTL_INTERNAL_INSTANT(::profctl::internal::Marker(__VA_ARGS__))

namespace profctl {

// Where a field is left as it is here, the environment gives its value.
struct Options {
  std::string listen;  // PROFCTL_LISTEN, or 127.0.0.1:7470.
  std::string job;     // PROFCTL_JOB, or the launcher's job id.
  std::string role;    // Such as the worker's pipeline stage.
  std::string token;   // PROFCTL_TOKEN or PROFCTL_TOKEN_FILE.
  int rank = -1;       // From torchrun, Open MPI, PMI or Slurm.
  int world_size = -1;
  unsigned buffer_mb = 0;        // PROFCTL_BUFFER_MB, or 64. The process's first server decides.
  bool insecure = false;         // PROFCTL_INSECURE.
  bool flight_recorder = false;  // PROFCTL_FLIGHT_RECORDER. Keeps the recent past for snapshots.
  std::string dump_dir;  // PROFCTL_DUMP_DIR. Where that past goes at a fatal signal or SIGTERM.
};

inline namespace PROFCTL_INTERNAL_VARIANT {

// Serves until it is destroyed.
class [[nodiscard]] Server {
 public:
  Server() = default;
  explicit Server(const Options& options) {
    [[maybe_unused]] const profctl_options fields = internal::ToFields(options);
    if constexpr (internal::kEnabled) server_ = profctl_serve(&fields);
  }
  Server(Server&& other) noexcept : server_(std::exchange(other.server_, nullptr)) {}
  Server& operator=(Server&& other) noexcept {
    Server old(std::move(other));
    std::swap(server_, old.server_);
    return *this;
  }
  ~Server() {
    if constexpr (internal::kEnabled) profctl_server_close(server_);
  }

  // Whether it is serving.
  explicit operator bool() const { return port() != 0; }

  // 0 if it is not serving.
  int port() const {
    if constexpr (internal::kEnabled) return profctl_server_port(server_);
    return 0;
  }

  // Why it is not serving. Empty if it is.
  std::string error() const {
    if constexpr (internal::kEnabled) {
      const char* error = profctl_server_error(server_);
      return error != nullptr ? error : "";
    }
    return "profctl was compiled out with PROFCTL_DISABLE";
  }

 private:
  profctl_server* server_ = nullptr;
};

inline Server Serve(const Options& options = {}) { return Server(options); }

// `listen` is an address such as "0.0.0.0", "[::1]:7471" or, for any free port, "127.0.0.1:0".
inline Server Serve(std::string_view listen) {
  Options options;
  options.listen = listen;
  return Server(options);
}

// Whether a capture or the flight recorder is running.
inline bool IsRecording() noexcept { return PROFCTL_INTERNAL_ON(~0U); }

// SetRank, SetRole and DefineGroup may be called before or after Serve.
inline void SetRank([[maybe_unused]] int rank, [[maybe_unused]] int world_size = -1) noexcept {
  if constexpr (internal::kEnabled) profctl_set_rank(rank, world_size);
}

inline void SetRole([[maybe_unused]] std::string_view role) noexcept {
  if constexpr (internal::kEnabled) profctl_set_role(internal::Text(role));
}

// Says which ranks a group has. A group that is not defined is all workers. Returns false, and
// defines nothing, past 256 groups or 65,536 members in all.
inline bool DefineGroup([[maybe_unused]] std::string_view group,
                        [[maybe_unused]] const std::vector<int>& ranks) noexcept {
  if constexpr (internal::kEnabled) {
    return profctl_define_group(internal::Text(group), ranks.data(), ranks.size()) != 0;
  }
  return true;
}

// A span that can be moved to another thread and ended there. It ends when it is destroyed, at
// the latest.
//
//   profctl::AsyncSpan span = PROFCTL_ASYNC_SPAN("request", "id", id);
//   pool.Run([span = std::move(span)]() mutable { Answer(); span.End(); });
class [[nodiscard]] AsyncSpan {
 public:
  AsyncSpan() = default;
  explicit AsyncSpan(profctl_async_span span) noexcept : span_(span) {}
  AsyncSpan(AsyncSpan&& other) noexcept : span_(std::exchange(other.span_, 0)) {}
  AsyncSpan& operator=(AsyncSpan&& other) noexcept {
    AsyncSpan old(std::move(other));
    std::swap(span_, old.span_);
    return *this;
  }
  ~AsyncSpan() { End(); }

  void End() noexcept {
    if constexpr (internal::kEnabled) {
      if (span_ != 0) profctl_async_end(std::exchange(span_, 0));
    }
  }

 private:
  profctl_async_span span_ = 0;
};

}  // namespace PROFCTL_INTERNAL_VARIANT
}  // namespace profctl

#endif  // PROFCTL_PROFCTL_H_
