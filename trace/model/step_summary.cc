#include "trace/model/step_summary.h"

#include <algorithm>

#include "base/varint.h"

namespace profctl::trace {
namespace {

constexpr uint64_t kLongestNs = uint64_t{366} * 24 * 3600 * 1'000'000'000;
constexpr int64_t kLatestNs = int64_t{1} << 61;
constexpr size_t kMaxPartNameBytes = 256;
constexpr size_t kMaxRuns = 1 << 14;

// Codes each step's or run's number and start by what those before it promise.
class Sequence {
 public:
  void Put(int64_t number, int64_t start_ns, int64_t steps, int64_t ns, std::string& out) {
    AppendVarint(out, ZigZag(static_cast<int64_t>(static_cast<uint64_t>(number) - number_)));
    AppendVarint(out, ZigZag(start_ns - end_ns_));
    AppendVarint(out, ns);
    Advance(number, start_ns, steps, ns);
  }

  bool Get(ByteReader& in, int64_t steps, int64_t& number, int64_t& start_ns, int64_t& ns) {
    number = static_cast<int64_t>(number_ + static_cast<uint64_t>(UnZigZag(in.Varint())));
    const int64_t gap_ns = UnZigZag(in.Varint());
    const uint64_t length_ns = in.Varint();
    if (gap_ns > kLatestNs || gap_ns < (first_ns_ ? 0 : -kLatestNs) || length_ns > kLongestNs) {
      return false;
    }
    start_ns = end_ns_ + gap_ns;
    ns = static_cast<int64_t>(length_ns);
    Advance(number, start_ns, steps, ns);
    return end_ns_ - *first_ns_ <= static_cast<int64_t>(kLongestNs);
  }

 private:
  void Advance(int64_t number, int64_t start_ns, int64_t steps, int64_t ns) {
    number_ = static_cast<uint64_t>(number) + steps;
    end_ns_ = start_ns + ns;
    if (!first_ns_) first_ns_ = start_ns;
  }

  uint64_t number_ = 0;
  int64_t end_ns_ = 0;
  std::optional<int64_t> first_ns_;
};

int64_t AtMost(ByteReader& in, uint64_t most) {
  return static_cast<int64_t>(std::min(in.Varint(), most));
}

bool DecodeStep(ByteReader& in, const std::vector<SummaryPart>& parts, StepSummary& step) {
  step.flags = AtMost(in, INT32_MAX);
  step.collection_ns = AtMost(in, step.ns);
  step.collectives = AtMost(in, INT32_MAX);
  step.collective_ns = AtMost(in, kLongestNs);
  int64_t left_ns = step.ns;
  for (size_t i = 0; i < parts.size(); ++i) {
    PartTimes& part = step.parts[i] = {AtMost(in, left_ns)};
    left_ns -= part.ns;
    if (part.ns == 0 || parts[i].is_wait()) continue;
    part.running_ns = AtMost(in, part.ns);
    part.preempted_ns = AtMost(in, part.ns - part.running_ns);
  }
  return left_ns == 0;
}

}  // namespace

int64_t StepSummaries::WaitNs(const StepSummary& step) const {
  int64_t ns = 0;
  for (size_t i = 0; i < parts.size(); ++i) ns += parts[i].is_wait() ? step.parts[i].ns : 0;
  return ns;
}

StepRun RunOf(const StepSummary& step, int64_t wait_ns) {
  return {.number = step.number,
          .start_ns = step.start_ns,
          .steps = 1,
          .recorded_steps = (step.flags & StepSummary::kRecorded) != 0 ? 1 : 0,
          .ns = step.ns,
          .own_ns = step.ns - wait_ns,
          .longest_ns = step.ns,
          .longest_number = step.number};
}

void Merge(const StepRun& next, StepRun& run) {
  if (run.steps == 0) {
    run = next;
    return;
  }
  run.steps += next.steps;
  run.recorded_steps += next.recorded_steps;
  run.ns += next.ns;
  run.own_ns += next.own_ns;
  if (next.longest_ns <= run.longest_ns) return;
  run.longest_ns = next.longest_ns;
  run.longest_number = next.longest_number;
}

std::string Encode(const StepSummaries& summaries) {
  std::string out;
  AppendVarint(out, summaries.parts.size());
  for (const SummaryPart& part : summaries.parts) {
    out += static_cast<char>(part.kind);
    AppendSized(out, part.name);
  }
  AppendVarint(out, summaries.transfers.size());
  for (const auto [peer, sends] : summaries.transfers) {
    AppendVarint(out, (ZigZag(peer) << 1) | (sends ? 1 : 0));
  }
  const GpuState& gpu = summaries.gpu;
  for (const uint64_t number :
       {summaries.last_phase, static_cast<uint64_t>(summaries.is_in_phase),
        static_cast<uint64_t>(summaries.phase_age_ns), static_cast<uint64_t>(gpu.use),
        gpu.throttle_reasons, gpu.utilization_percent, gpu.sm_clock_mhz, summaries.steps.size()}) {
    AppendVarint(out, number);
  }
  Sequence sequence;
  for (const StepSummary& step : summaries.steps) {
    sequence.Put(step.number, step.start_ns, 1, step.ns, out);
    for (const int64_t number :
         {step.flags, step.collection_ns, step.collectives, step.collective_ns}) {
      AppendVarint(out, number);
    }
    for (size_t i = 0; i < summaries.parts.size(); ++i) {
      const PartTimes& part = step.parts[i];
      AppendVarint(out, part.ns);
      if (part.ns == 0 || summaries.parts[i].is_wait()) continue;
      AppendVarint(out, part.running_ns);
      AppendVarint(out, part.preempted_ns);
    }
  }
  return out;
}

bool Decode(std::string_view bytes, StepSummaries& summaries) {
  ByteReader in(bytes);
  const uint64_t parts = in.Varint();
  if (parts == 0 || parts > kMaxSummaryParts) return false;
  summaries.parts.resize(parts);
  for (SummaryPart& part : summaries.parts) {
    part.kind = static_cast<SummaryPart::Kind>(in.Byte());
    part.name = in.Sized().substr(0, kMaxPartNameBytes);
    if (part.kind > SummaryPart::Kind::kDeviceWait) return false;
  }
  summaries.transfers.resize(AtMost(in, kMaxSummaryTransfers));
  for (SummaryTransfer& transfer : summaries.transfers) {
    const uint64_t code = in.Varint();
    transfer = {static_cast<int32_t>(UnZigZag(code >> 1)), (code & 1) != 0};
  }
  summaries.last_phase = AtMost(in, parts - 1);
  summaries.is_in_phase = in.Varint() != 0;
  summaries.phase_age_ns = AtMost(in, kLongestNs);
  summaries.gpu = {
      static_cast<GpuState::Use>(AtMost(in, static_cast<uint64_t>(GpuState::Use::kUsed))),
      in.Varint(), in.Varint(), in.Varint()};
  summaries.steps.resize(AtMost(in, kMaxStepSummaries));
  Sequence sequence;
  for (StepSummary& step : summaries.steps) {
    if (!sequence.Get(in, 1, step.number, step.start_ns, step.ns) ||
        !DecodeStep(in, summaries.parts, step)) {
      return false;
    }
  }
  return in.ok();
}

std::string Encode(const StepHistory& history) {
  std::string out;
  AppendVarint(out, history.size());
  Sequence sequence;
  for (const StepRun& run : history) {
    AppendVarint(out, run.steps);
    sequence.Put(run.number, run.start_ns, run.steps, run.ns, out);
    AppendVarint(out, run.recorded_steps);
    AppendVarint(out, run.own_ns);
    AppendVarint(out, run.longest_ns);
    AppendVarint(out, static_cast<uint64_t>(run.longest_number) - run.number);
  }
  return out;
}

std::optional<StepHistory> DecodeHistory(std::string_view bytes) {
  ByteReader in(bytes);
  StepHistory history(AtMost(in, kMaxRuns));
  Sequence sequence;
  for (StepRun& run : history) {
    run.steps = AtMost(in, INT32_MAX);
    if (run.steps == 0 || !sequence.Get(in, run.steps, run.number, run.start_ns, run.ns)) {
      return std::nullopt;
    }
    run.recorded_steps = AtMost(in, run.steps);
    run.own_ns = AtMost(in, run.ns);
    run.longest_ns = AtMost(in, run.ns);
    run.longest_number = static_cast<int64_t>(run.number + in.Varint());
  }
  return in.ok() ? std::optional(std::move(history)) : std::nullopt;
}

}  // namespace profctl::trace
