// A line holds commands with ';' between, which run as one. Each is a word, and then KEY=VALUE
// pairs. Those in STAND_IN_CUPTI run when the library is loaded.
//
// `start` and `end` count from the last `mark`. Left out, they are 0, as when CUPTI has no time.

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <utility>

#include "tests/agent/gpu/stand_in.h"

namespace profctl::testing {
namespace {

constinit uint64_t mark = 0;

struct Fields {
  int64_t operator[](const std::string& key) const {
    return values.contains(key) ? std::stoll(values.at(key)) : 0;
  }
  uint64_t Time(const std::string& key) const {
    return values.contains(key) ? mark + (*this)[key] : 0;
  }
  // The name stays valid for ever, as CUPTI's do.
  const char* Name() const {
    static auto* const kNames = new std::set<std::string>;
    return values.contains("name") ? kNames->insert(values.at("name")).first->c_str() : nullptr;
  }

  std::map<std::string, std::string> values;
};

uint32_t ThreadId(const StandIn& state) {
  return state.thread_ids == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM ? syscall(SYS_gettid)
                                                                  : pthread_self();
}

void Write(StandIn& state, uint32_t kind, const void* record, bool hold = false) {
  if (state.SizeOf(kind) != 0 && kind != kFutureKind && !state.kinds.contains(kind)) return;
  const size_t size = std::max<size_t>(state.SizeOf(kind), 8);
  StandIn::Buffer& buffer = state.current;
  if (buffer.used + size > buffer.size) {
    if (hold && buffer.bytes != nullptr) state.held.push_back(std::exchange(buffer, {}));
    state.GiveBack(buffer);
    size_t max_records = 0;
    state.request(&buffer.bytes, &buffer.size, &max_records);
    if (buffer.bytes == nullptr) {
      if (state.version < 27) std::abort();  // Those versions may crash here.
      ++state.refusals;
      ++state.dropped;
      return;
    }
    if (reinterpret_cast<uintptr_t>(buffer.bytes) % ACTIVITY_RECORD_ALIGNMENT != 0) std::abort();
    state.peak_bytes = std::max(state.peak_bytes, state.lent_bytes += buffer.size);
  }
  std::memcpy(buffer.bytes + buffer.used, record, size);
  std::memcpy(buffer.bytes + buffer.used, &kind, sizeof kind);
  buffer.used += size;
}

template <typename Record>
Record Work(const Fields& fields) {
  Record record{};
  record.start = fields.Time("start");
  record.end = fields.Time("end");
  record.deviceId = fields["device"];
  record.streamId = fields["stream"];
  record.correlationId = fields["correlation"];
  record.graphId = fields["graph"];
  return record;
}

// Writes `count` kernels, each `every` nanoseconds after the last.
template <typename Record>
void WriteKernels(StandIn& state, const Fields& fields) {
  auto kernel = Work<Record>(fields);
  kernel.name = fields.Name();
  kernel.gridX = 128, kernel.gridY = 2, kernel.gridZ = 3;
  kernel.blockX = 32, kernel.blockY = 4, kernel.blockZ = 5;
  const int64_t every = fields["every"];
  const bool hold = fields["hold"] != 0;
  for (int64_t left = std::max<int64_t>(fields["count"], 1); left > 0; --left) {
    Write(state, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, &kernel, hold);
    kernel.start += every;
    kernel.end += every;
  }
}

template <typename Record>
void WriteCopy(StandIn& state, uint32_t kind, const Fields& fields) {
  auto record = Work<Record>(fields);
  record.bytes = fields["bytes"];
  if constexpr (requires { record.copyKind; }) record.copyKind = fields["direction"];
  Write(state, kind, &record);
}

bool MakeRecord(StandIn& state, const std::string& word, const Fields& fields) {
  const bool is_13 = state.version >= 130000;
  if (word == "kernel") {
    (is_13 ? WriteKernels<CUpti_ActivityKernel11> : WriteKernels<CUpti_ActivityKernel9>)(state,
                                                                                         fields);
  } else if (word == "copy") {
    (is_13 ? WriteCopy<CUpti_ActivityMemcpy6>
           : WriteCopy<CUpti_ActivityMemcpy5>)(state, CUPTI_ACTIVITY_KIND_MEMCPY, fields);
  } else if (word == "peer_copy") {
    WriteCopy<CUpti_ActivityMemcpyPtoP4>(state, CUPTI_ACTIVITY_KIND_MEMCPY2, fields);
  } else if (word == "set") {
    WriteCopy<CUpti_ActivityMemset4>(state, CUPTI_ACTIVITY_KIND_MEMSET, fields);
  } else if (word == "runtime" || word == "driver") {
    CUpti_ActivityAPI call{};
    call.cbid = fields["id"];
    call.start = fields.Time("start");
    call.end = fields.Time("end");
    call.threadId = ThreadId(state);
    call.correlationId = fields["correlation"];
    Write(state, word == "driver" ? CUPTI_ACTIVITY_KIND_DRIVER : CUPTI_ACTIVITY_KIND_RUNTIME,
          &call);
  } else if (word == "push" || word == "pop" || word == "instant") {
    CUpti_ActivityMarker2 marker{};
    marker.flags = word == "push"  ? CUPTI_ACTIVITY_FLAG_MARKER_START
                   : word == "pop" ? CUPTI_ACTIVITY_FLAG_MARKER_END
                                   : CUPTI_ACTIVITY_FLAG_MARKER_INSTANTANEOUS;
    marker.timestamp = fields.Time("at");
    marker.id = fields["id"];
    marker.objectKind = CUPTI_ACTIVITY_OBJECT_THREAD;
    marker.objectId.pt.threadId = ThreadId(state);
    marker.name = fields.Name();
    Write(state, CUPTI_ACTIVITY_KIND_MARKER, &marker);
  } else if (word == "future" || word == "invalid") {
    constexpr uint64_t kZeros[3] = {};
    Write(state, word == "future" ? kFutureKind : kInvalidKind, kZeros);
  } else {
    return false;
  }
  return true;
}

// Takes CUPTI over as Kineto does, without subscribing.
void TakeOver(StandIn& state) {
  state.clock = [] { return uint64_t{1}; };
  state.complete = [](CUcontext, uint32_t, uint8_t*, size_t, size_t) {};
  state.kinds.insert(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

std::string Describe(const StandIn& state) {
  std::ostringstream out;
  out << "subscribed=" << state.subscribed << " kinds=" << state.kinds.size()
      << " traces_kernels=" << state.kinds.contains(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
      << " thread_ids=" << state.thread_ids << " silenced=" << state.silenced.size()
      << " lent_bytes=" << state.lent_bytes << " peak_bytes=" << state.peak_bytes
      << " refusals=" << state.refusals << " flushes=" << state.flushes
      << " forced_flushes=" << state.forced_flushes << " hanging=" << state.hanging
      << " now=" << state.Now();
  return out.str();
}

void Run(StandIn& state, const std::string& word, const Fields& fields) {
  if (MakeRecord(state, word, fields)) return;
  if (word == "mark") {
    mark = state.Now();
    usleep(1000);  // So that the millisecond after it is in the past.
  } else if (word == "hold" || word == "keep") {
    (word == "hold" ? state.held : state.kept).push_back(std::exchange(state.current, {}));
  } else if (word == "release") {  // The last one first.
    state.ready.insert(state.ready.end(), state.held.rbegin(), state.held.rend());
    state.held.clear();
  } else if (word == "return_kept") {
    for (; !state.kept.empty(); state.kept.pop_front()) state.GiveBack(state.kept.front());
  } else if (word == "drop") {
    state.dropped += fields["count"];
  } else if (word == "version") {
    state.version = fields["is"];
  } else if (word == "subscriber") {
    state.subscribed = fields["is"] != 0;
  } else if (word == "fail") {
    state.failures[fields.Name()] = {CUPTI_ERROR_UNKNOWN, static_cast<int>(fields["after"])};
  } else if (word == "hang") {
    state.hang_in = fields.Name() != nullptr ? fields.Name() : "";
  } else if (word == "take_over") {
    TakeOver(state);
  } else if (!word.empty()) {
    std::abort();
  }
}

[[gnu::constructor]] void Configure() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the test's worker never changes its environment.
  if (const char* line = std::getenv("STAND_IN_CUPTI")) Command(line);
}

}  // namespace

std::string Command(const std::string& line) {
  StandIn& state = StandIn::Get();
  const std::scoped_lock lock(state.mutex);
  std::istringstream commands(line);
  for (std::string command; std::getline(commands, command, ';');) {
    std::istringstream words(command);
    std::string word;
    words >> word;
    Fields fields;
    for (std::string pair; words >> pair;) {
      fields.values[pair.substr(0, pair.find('='))] = pair.substr(pair.find('=') + 1);
    }
    Run(state, word, fields);
  }
  return Describe(state);
}

}  // namespace profctl::testing

extern "C" [[gnu::visibility("default")]] void StandInCommand(const std::string& line,
                                                              std::string& answer) {
  answer = profctl::testing::Command(line);
}

// Does what NVTX does in a forked child, where the lock may be held for ever.
extern "C" [[gnu::visibility("default")]] void StandInUseBuffer() {
  const auto& state = profctl::testing::StandIn::Get();
  uint8_t* bytes = nullptr;
  size_t size = 0;
  size_t max_records = 0;
  state.request(&bytes, &size, &max_records);
  if (bytes == nullptr && state.version < 27) std::abort();
  if (bytes != nullptr) state.complete(nullptr, 0, bytes, size, 0);
}
