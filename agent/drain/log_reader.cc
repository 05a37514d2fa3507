#include "agent/drain/log_reader.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

namespace profctl::agent {
namespace {

// Each segment repeats its thread's open spans, and that must leave a chunk room for more.
constexpr size_t kMaxKeptBytes = 64 << 10;

// Packs a run of spans whose lengths and gaps are under 128 ns, where packing could cost as much as
// recording. Returns the end of the run. It is not inlined, so that its variables fit in registers.
[[gnu::noinline]] const Word* PackShortSpans(const Word* next, const Word* end,
                                             std::span<const uint32_t> names, WordClock clock,
                                             int64_t until_ns,
                                             trace::ChunkEncoder::Cursor& cursor) {
  trace::ChunkEncoder::Cursor out = cursor;
  for (; next != end && next + 1 != end; next += 2) {
    const uint32_t code = CodeOf(*next);
    if (code >= names.size() || names[code] == Packer::kUnnamed) [[unlikely]] {
      break;
    }
    const int64_t end_ns = clock(next[1]);
    if (CodeOf(next[1]) != kEndCode || end_ns > until_ns ||
        !out.TryShortSpan(names[code], clock(*next), end_ns)) [[unlikely]] {
      break;
    }
  }
  cursor = out;
  return next;
}

}  // namespace

LogReader::LogReader(Arena& arena, const ThreadLog& log, uint64_t track_id, AsyncLanes& lanes,
                     KeptBudget& budget, Packer& packer)
    : arena_(arena),
      log_(log),
      lanes_(lanes),
      budget_(budget),
      track_{track_id, log.tid, {log.name, strnlen(log.name, sizeof log.name)}},
      buffer_(log.first_buffer),
      next_(arena.buffers[buffer_].words),
      last_ns_(WordClock(packer.scale())(MakeWord(0, log.first_ticks))) {}

void LogReader::StartSegment(Packer& packer) {
  packer.SealIfFull();
  packer.encoder().StartSegment(track_, open_.size(), open_.empty() ? last_ns_ : open_[0].start_ns);
  auto kept = kept_.begin();
  for (const OpenSpan& span : open_) {
    if (span.site != 0) {
      packer.encoder().Begin(packer.SiteIndex(span.site), span.start_ns);
    } else {
      packer.Begin(kept->name(), kept->args(), span.start_ns);
      ++kept;
    }
  }
  in_segment_ = true;
}

// A ring keeps a thread's last events as whole segments, so segments are kept short unless
// repeating the open spans would cost too much.
bool LogReader::IsSegmentLong(const trace::ChunkEncoder& encoder) const {
  constexpr size_t kSegmentBytes = 6 << 10;
  const size_t repeated_bytes = kept_bytes_ + (4 * open_.size());
  return encoder.size() - encoder.segments().back().size() > kSegmentBytes + (32 * repeated_bytes);
}

void LogReader::PopKept() {
  kept_bytes_ -= kept_.back().size();
  kept_.pop_back();
}

// Nearly every record goes through this loop. It stops at the first record that is of another kind,
// is past `until_ns`, or has a site not yet named in the chunk. It works on local copies, because
// the compiler must assume that any byte written may alias a member. Its calls are all inlined,
// which GCC would not do by itself in so large a translation unit.
[[gnu::flatten]] void LogReader::PackPlainSpans(Packer& packer, const WordClock& word_clock,
                                                const Word* end, int64_t until_ns) {
  if (CodeOf(*next_) != kEndCode) packer.SiteIndex(CodeOf(*next_));
  const std::span<const uint32_t> names = packer.site_indices();
  trace::ChunkEncoder::Cursor out = packer.encoder().cursor();
  const WordClock clock = word_clock;
  const Word* next = next_;
  int64_t last_ns = last_ns_;
  for (; next != end; ++next) {
    const uint32_t code = CodeOf(*next);
    // Codes that are not call sites have no name either, so they end the loop too.
    if (code != kEndCode && (code >= names.size() || names[code] == Packer::kUnnamed)) break;
    const int64_t ns = clock(*next);
    if (ns > until_ns) break;
    last_ns = std::max(last_ns, ns);
    if (code == kEndCode) {
      if (open_.empty()) continue;
      if (open_.back().site == 0) PopKept();
      open_.pop_back();
      out.End(last_ns);
      continue;
    }
    out.Begin(names[code], last_ns);
    // Most spans have nothing inside them, and need not be remembered.
    if (next + 1 != end && CodeOf(next[1]) == kEndCode && clock(next[1]) <= until_ns) {
      const int64_t start_ns = std::exchange(last_ns, std::max(last_ns, clock(*++next)));
      out.End(last_ns);
      if (last_ns - start_ns >= 0x80) continue;
      trace::ChunkEncoder::Cursor run = out;
      next = PackShortSpans(next + 1, end, names, clock, until_ns, run) - 1;
      out = run;
      last_ns = out.last_ns();
    } else {
      next_ = next;  // In case the allocation fails.
      open_.push_back({last_ns, code});
    }
  }
  packer.encoder().set_cursor(out);
  next_ = next;
  last_ns_ = last_ns;
}

void LogReader::PackEvent(Packer& packer, const WordClock& clock) {
  EventHeader header{};
  std::memcpy(&header, next_ + 1, sizeof header);
  const char* bytes = reinterpret_cast<const char*>(next_ + 2);
  const trace::Name name{static_cast<trace::Kind>(header.kind), {bytes, header.name_bytes}};
  const trace::Args args({bytes + header.name_bytes, header.args_bytes});
  last_ns_ = std::max(last_ns_, clock(*next_));

  if (header.async_slot != 0) {
    lanes_.Begin(packer, header.async_slot - 1, name, args,
                 header.began_earlier != 0 ? std::min(lanes_.earlier_ns(), last_ns_) : last_ns_);
    in_segment_ = false;
  } else if (trace::IsInstant(name.kind)) {
    if (!in_segment_) StartSegment(packer);
    packer.Instant(name, args, last_ns_);
  } else {
    if (!in_segment_) StartSegment(packer);
    packer.Begin(name, args, last_ns_);
    open_.reserve(open_.size() + 1);  // So that both lists grow, or neither.
    kept_bytes_ += kept_.emplace_back(name, args, budget_, kept_bytes_ < kMaxKeptBytes).size();
    open_.push_back({last_ns_, 0});
  }
  next_ += header.words();
}

void LogReader::PackCut(Packer& packer, const WordClock& clock) {
  if (!in_segment_) StartSegment(packer);
  last_ns_ = std::max(last_ns_, clock(*next_++));
  if (open_.empty()) return;
  if (open_.back().site == 0) PopKept();
  open_.pop_back();
  packer.encoder().Cut(last_ns_);
}

void LogReader::CountDrops(trace::Dropped& dropped) {
  // Relaxed: they are only counts, and the next pass sees what this one misses.
  const trace::Dropped now{log_.dropped_buffers_full.load(std::memory_order_relaxed),
                           log_.dropped_too_deep.load(std::memory_order_relaxed)};
  dropped.buffers_full += now.buffers_full - dropped_.buffers_full;
  dropped.too_deep += now.too_deep - dropped_.too_deep;
  dropped_ = now;
}

void LogReader::PackUntil(Packer& packer, const WordClock& clock, const Word* end,
                          int64_t until_ns) {
  while (next_ != end) {
    if (CodeOf(*next_) == kNextBufferCode) {
      const auto buffer = static_cast<uint32_t>(*next_ >> kCodeBits);
      arena_.buffers.Return(std::exchange(buffer_, buffer));
      next_ = arena_.buffers[buffer].words;
      if (packer.SealIfFull() || (in_segment_ && IsSegmentLong(packer.encoder())))
        in_segment_ = false;
    } else if (clock(*next_) > until_ns) {
      return;
    } else if (CodeOf(*next_) == kEventCode) {
      PackEvent(packer, clock);
    } else if (CodeOf(*next_) == kCutCode) {
      PackCut(packer, clock);
    } else {
      if (!in_segment_) StartSegment(packer);
      PackPlainSpans(packer, clock, end, until_ns);
    }
  }
}

bool LogReader::Collect(Packer& packer, SourceEvents::Thread* added, int64_t until_ns) {
  const Word* end = log_.cursor.load(std::memory_order_acquire);
  track_.scheduled = added != nullptr && added->scheduled;
  if (next_ == end && (added == nullptr || added->instants.empty())) return true;
  const WordClock clock(packer.scale());
  in_segment_ = false;
  if (added != nullptr) {
    const std::span<const SourceEvents::Instant> due = added->Due(until_ns);
    for (const SourceEvents::Instant& instant : due) {
      PackUntil(packer, clock, end, instant.time_ns);
      if (packer.SealIfFull() || !in_segment_) StartSegment(packer);
      last_ns_ = std::max(last_ns_, instant.time_ns);
      packer.Instant({instant.kind, instant.name}, trace::Args(instant.args), last_ns_);
    }
    added->Remove(due.size());
    added->track_id = track_.id;
    added->name = track_.name;
    added->has_had_log = true;
    added->packed_ns = last_ns_;
  }
  PackUntil(packer, clock, end, until_ns);
  return next_ == end;
}

void LogReader::Close(Packer& packer) {
  if (!open_.empty()) {
    StartSegment(packer);
    const int64_t exit_ns = WordClock(packer.scale())(MakeWord(0, log_.exit_ticks));
    for (; !open_.empty(); open_.pop_back()) packer.encoder().Cut(std::max(last_ns_, exit_ns));
  }
  arena_.buffers.Return(buffer_);
}

void LogReader::RepeatOpenSpans(Packer& packer) {
  if (!open_.empty()) StartSegment(packer);
}

}  // namespace profctl::agent
