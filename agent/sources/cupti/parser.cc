#include "agent/sources/cupti/parser.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "agent/sources/cupti/call_names.h"
#include "base/system_clock.h"

namespace profctl::agent::cupti {
namespace {

using trace::Kind;

// CUDA 12.0's records. Later versions only add fields at the end.
using Kernel = CUpti_ActivityKernel9;
using Copy = CUpti_ActivityMemcpy5;
using PeerCopy = CUpti_ActivityMemcpyPtoP4;
using Set = CUpti_ActivityMemset4;

template <typename Old, typename New>
constexpr bool SameWork() {
  return offsetof(Old, start) == offsetof(New, start) && offsetof(Old, end) == offsetof(New, end) &&
         offsetof(Old, deviceId) == offsetof(New, deviceId) &&
         offsetof(Old, streamId) == offsetof(New, streamId) &&
         offsetof(Old, correlationId) == offsetof(New, correlationId) &&
         offsetof(Old, graphId) == offsetof(New, graphId);
}
template <typename New>
constexpr bool SameKernel() {
  return SameWork<Kernel, New>() && offsetof(Kernel, name) == offsetof(New, name) &&
         offsetof(Kernel, gridX) == offsetof(New, gridX) &&
         offsetof(Kernel, blockZ) == offsetof(New, blockZ);
}
static_assert(SameKernel<CUpti_ActivityKernel10>() && SameKernel<CUpti_ActivityKernel11>());
static_assert(SameWork<Copy, CUpti_ActivityMemcpy6>() &&
              offsetof(Copy, bytes) == offsetof(CUpti_ActivityMemcpy6, bytes) &&
              offsetof(Copy, copyKind) == offsetof(CUpti_ActivityMemcpy6, copyKind));

// Before CUPTI 13.1 Update 1, graphs' launches and their work can have wrong correlation ids in any
// session but the first. Another profiler may have had the first, so every session is checked.
constexpr uint32_t kFirstWithRightGraphIds = 130101;

constexpr size_t kMaxKernelNameBytes = 8 << 10;
constexpr size_t kMaxRangeNameBytes = 1 << 10;

std::string_view Text(const char* text, size_t max_bytes) {
  return text != nullptr ? std::string_view(text, strnlen(text, max_bytes)) : "[unnamed]";
}

std::string Demangle(const std::string& name) {
  // Demangle only mangled names. Another could be taken for a type, such as "f" for float.
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain != nullptr ? std::string(Text(plain.get(), kMaxKernelNameBytes)) : name;
}

std::string_view CopyName(uint8_t kind) {
  constexpr std::string_view kNames[] = {"Memcpy",      "Memcpy HtoD", "Memcpy DtoH", "Memcpy HtoA",
                                         "Memcpy AtoH", "Memcpy AtoA", "Memcpy AtoD", "Memcpy DtoA",
                                         "Memcpy DtoD", "Memcpy HtoH", "Memcpy PtoP"};
  static_assert(std::size(kNames) == CUPTI_ACTIVITY_MEMCPY_KIND_PTOP + 1);
  return kNames[kind < std::size(kNames) ? kind : 0];
}

}  // namespace

void Parser::Parse(const Buffers::Full& buffer, Parsed& out) {
  if (buffer.valid_bytes == 0) return;
  past_end_ = buffer.issued_ns > end_ns_;
  CUpti_Activity* activity = nullptr;
  for (;;) {
    const CUptiResult result =
        library_.next_record(buffer.bytes.get(), buffer.valid_bytes, &activity);
    if (result == CUPTI_ERROR_MAX_LIMIT_REACHED) return;
    if (result != CUPTI_SUCCESS || activity == nullptr) break;
    ParseOne(*activity, out);
  }
  if (!past_end_) ++out.losses.counts[Losses::kBufferCut];
}

void Parser::ParseOne(const CUpti_Activity& activity, Parsed& out) {
  // Copied, because a newer CUPTI has kinds that are outside this header's enumeration.
  uint32_t kind = 0;
  std::memcpy(&kind, &activity, sizeof kind);
  switch (kind) {
    case CUPTI_ACTIVITY_KIND_KERNEL:
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: {
      const auto& kernel = reinterpret_cast<const Kernel&>(activity);
      return AddWork(kernel,
                     {.kind = Kind::kGpuKernel,
                      .grid = {kernel.gridX, kernel.gridY, kernel.gridZ},
                      .block = {kernel.blockX, kernel.blockY, kernel.blockZ}},
                     Text(kernel.name, kMaxKernelNameBytes), out);
    }
    case CUPTI_ACTIVITY_KIND_MEMCPY: {
      const auto& copy = reinterpret_cast<const Copy&>(activity);
      return AddWork(copy, {.kind = Kind::kGpuCopy, .bytes = copy.bytes}, CopyName(copy.copyKind),
                     out);
    }
    case CUPTI_ACTIVITY_KIND_MEMCPY2: {
      const auto& copy = reinterpret_cast<const PeerCopy&>(activity);
      return AddWork(copy, {.kind = Kind::kGpuCopy, .bytes = copy.bytes},
                     CopyName(CUPTI_ACTIVITY_MEMCPY_KIND_PTOP), out);
    }
    case CUPTI_ACTIVITY_KIND_MEMSET: {
      const auto& set = reinterpret_cast<const Set&>(activity);
      return AddWork(set, {.kind = Kind::kGpuCopy, .bytes = set.bytes}, "Memset", out);
    }
    case CUPTI_ACTIVITY_KIND_RUNTIME:
    case CUPTI_ACTIVITY_KIND_DRIVER:
      return AddCall(reinterpret_cast<const CUpti_ActivityAPI&>(activity), out);
    case CUPTI_ACTIVITY_KIND_MARKER:
      return AddMarker(reinterpret_cast<const CUpti_ActivityMarker2&>(activity), out);
    default:
      return;  // The agent did not enable this kind.
  }
}

bool Parser::SetTimes(uint64_t start, uint64_t end, Record& record) const {
  constexpr int64_t kMaxAheadNs = 60'000'000'000;
  const uint64_t now = MonotonicNs() + clock_offset_ns_;
  // The work is still running, and the window's end will cut it.
  if (forced_ && end == 0) end = now;
  if (start == 0 || end < start || end > now + kMaxAheadNs ||
      static_cast<int64_t>(start) < clock_offset_ns_) {
    return false;
  }
  record.start_ns = static_cast<int64_t>(start) - clock_offset_ns_;
  record.end_ns = static_cast<int64_t>(end) - clock_offset_ns_;
  return true;
}

template <typename Activity>
void Parser::AddWork(const Activity& activity, Record record, std::string_view name, Parsed& out) {
  record.device = activity.deviceId;
  record.place = activity.streamId;
  record.correlation = activity.correlationId;
  record.graph = activity.graphId;
  record.is_suspect = library_.version < kFirstWithRightGraphIds;
  Stream& stream = streams_[{record.device, record.place}];
  if (SetTimes(activity.start, activity.end, record)) {
    stream.last_end_ns = std::max(stream.last_end_ns, record.end_ns);
    stream.last_correlation = std::max(stream.last_correlation, record.correlation);
    Add(std::move(record), name, out);
  } else if (forced_) {
    stream.unfinished.push_back(record.correlation);
  } else if (record.correlation < first_late_correlation_) {
    ++out.losses.counts[Losses::kNoTimes];
  }
}

// A stream runs in order. So only its first unfinished item can have been running at the end, and
// only if nothing else on the stream ended later.
void Parser::CountUnfinished(Losses& losses) const {
  for (const auto& [id, stream] : streams_) {
    bool running = false;
    for (const uint32_t correlation : stream.unfinished) {
      if (correlation >= first_late_correlation_) continue;
      if (correlation < stream.last_correlation) {
        ++losses.counts[Losses::kNoTimes];
      } else {
        running = stream.last_end_ns < end_ns_;
      }
    }
    if (running) ++losses.counts[Losses::kUnfinished];
  }
}

void Parser::AddCall(const CUpti_ActivityAPI& call, Parsed& out) {
  const bool driver = call.kind == CUPTI_ACTIVITY_KIND_DRIVER;
  const uint32_t id = call.cbid;
  const auto [known, is_new] = calls_.try_emplace({driver, id});
  if (is_new) {
    const std::string_view name =
        CallName(library_, driver ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API, id);
    if (name.empty()) known->second = absl::StrCat(driver ? "driver" : "runtime", " call ", id);
    if (!name.empty() && !IsNoisyCall(name)) known->second = name;
  }
  if (known->second.empty()) return;
  Record record{.kind = Kind::kGpuCall, .place = call.threadId, .correlation = call.correlationId};
  record.is_suspect = library_.version < kFirstWithRightGraphIds &&
                      known->second.find("GraphLaunch") != std::string::npos;
  if (!SetTimes(call.start, call.end, record)) {
    // At the very end of a capture this is a call that has not returned yet, which is normal.
    if (!forced_ && !past_end_) ++out.losses.counts[Losses::kNoTimes];
    return;
  }
  if (record.start_ns > end_ns_) {
    past_end_ = true;
    first_late_correlation_ = std::min(first_late_correlation_, record.correlation);
  }
  Add(std::move(record), known->second, out);
}

void Parser::AddMarker(const CUpti_ActivityMarker2& marker, Parsed& out) {
  uint32_t flags = 0;
  std::memcpy(&flags,
              reinterpret_cast<const char*>(&marker) + offsetof(CUpti_ActivityMarker2, flags),
              sizeof flags);
  Record record{
      .kind = Kind::kNvtxRange, .place = marker.objectId.pt.threadId, .correlation = marker.id};
  if ((flags & CUPTI_ACTIVITY_FLAG_MARKER_START) != 0) {
    record.part = Record::Part::kStart;
  } else if ((flags & CUPTI_ACTIVITY_FLAG_MARKER_END) != 0) {
    record.part = Record::Part::kEnd;
  } else if ((flags & CUPTI_ACTIVITY_FLAG_MARKER_INSTANTANEOUS) == 0) {
    return;
  }
  if (!SetTimes(marker.timestamp, marker.timestamp, record)) {
    if (!past_end_) ++out.losses.counts[Losses::kNoTimes];
    return;
  }
  Add(std::move(record), Text(marker.name, kMaxRangeNameBytes), out);
}

void Parser::Add(Record record, std::string_view name, Parsed& out) {
  if (record.start_ns > end_ns_) return;
  if (record.part != Record::Part::kEnd) {
    auto found = names_.find(name);
    if (found == names_.end()) {
      if (name_bytes_ > max_name_bytes_) {
        names_.clear();
        name_bytes_ = 0;
      }
      const std::string given(name);
      found = names_
                  .emplace(given, std::make_shared<const std::string>(
                                      record.kind == Kind::kGpuKernel ? Demangle(given) : given))
                  .first;
      constexpr size_t kEntryBytes = 64;
      record.own_name_bytes = found->second->size() + kEntryBytes;
      name_bytes_ += given.size() + record.own_name_bytes + kEntryBytes;
    }
    record.name = found->second;
  }
  out.bytes += record.Footprint();
  out.records.push_back(std::move(record));
}

}  // namespace profctl::agent::cupti
