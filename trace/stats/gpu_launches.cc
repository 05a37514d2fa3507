#include "trace/stats/gpu_launches.h"

#include <algorithm>
#include <limits>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "trace/model/gpu.h"

namespace profctl::trace {
namespace {

constexpr size_t kMinWindow = 4096;
constexpr size_t kMaxBatchEvents = 8192;
// Spans come before the calls in them, so some are kept before it is known that there are any.
constexpr size_t kTrialShare = 16;
constexpr size_t kBytesPerEntry = 64;

bool IsGpuName(const Name& name) { return CategoryOf(name.kind) == kGpuCategory; }

// PyTorch wraps this around a collective's launch, inside the span that names the collective.
bool NamesLauncher(const Name& name) {
  return name.kind != Kind::kGpuCall && name.text != "record_param_comms";
}

// Keeps one copy of a text for as long as anything refers to it.
class Texts {
 public:
  uint32_t Intern(std::string_view text) {
    if (const auto found = ids_.find(text); found != ids_.end()) return found->second;
    bytes_ += text.size() + kBytesPerEntry;
    const auto id = static_cast<uint32_t>(texts_.size());
    ids_.emplace(texts_.emplace_back(text), id);
    return id;
  }
  std::string_view operator[](uint32_t id) const { return texts_[id]; }
  size_t bytes() const { return bytes_; }

 private:
  std::deque<std::string> texts_;
  absl::flat_hash_map<std::string_view, uint32_t> ids_;
  size_t bytes_ = 0;
};

template <typename Item>
void DropOldest(std::deque<Item>& items, size_t keep) {
  if (items.size() > keep) items.erase(items.begin(), items.end() - static_cast<ptrdiff_t>(keep));
}

}  // namespace

std::optional<int64_t> ReadCorrelation(const Event& event) {
  const std::optional<int64_t> id = event.args.Find<int64_t>(kCorrelationArg);
  return id == 0 ? std::nullopt : id;
}

// The spans, calls and work of one worker that wait to be linked.
class GpuLaunches::Window {
 public:
  Window(size_t worker, size_t size, bool has_gpu)
      : worker_(worker), size_(size), trial_(size / kTrialShare), has_gpu_(has_gpu) {}

  void Add(const EventBatch& batch, Use use) {
    has_gpu_ = has_gpu_ || std::ranges::any_of(batch.names, IsGpuName);
    if (!has_gpu_ && spans_.size() >= trial_) return;
    names_.assign(batch.names.size(), kNoName);
    for (const Event& event : batch.events) Keep(batch, event);
    const bool is_heavy = texts_.bytes() + args_bytes_ > max_bytes();
    if (!is_heavy && spans_.size() < size_ && calls_.size() < size_ && work_.size() < size_ / 4) {
      return;
    }
    Link();
    Give(work_.size() - std::min(work_.size() / (is_heavy ? 2 : 1), size_ / 8), use);
    DropOldest(spans_, std::min(spans_.size() / (is_heavy ? 2 : 1), size_ / 2));
    DropOldest(calls_, std::min(calls_.size() / (is_heavy ? 2 : 1), size_ / 2));
    if (is_heavy) DropUnusedTexts();
  }

  void Finish(Use use) {
    if (work_.empty()) return;
    Link();
    Give(work_.size(), use);
  }

 private:
  struct Span {
    int64_t start_ns;
    int64_t end_ns;
    uint32_t tid;
    uint32_t name;
  };
  struct Origin {
    int64_t call_ns = 0;
    int64_t middle_ns = 0;
    uint64_t track = 0;  // 0 until the call is found.
    // The length of the shortest span around the call so far.
    int64_t span_ns = std::numeric_limits<int64_t>::max();
    uint32_t span = kNoName;
    uint32_t tid = 0;
  };
  struct Call {
    int64_t correlation;
    Origin origin;
  };
  struct Work {
    int64_t start_ns;
    int64_t end_ns;
    uint64_t track;
    uint32_t track_name;
    uint32_t name;
    Kind kind;
    bool cut_start;
    bool cut_end;
    std::optional<int64_t> correlation;
    std::string args;
    Origin origin;
  };

  // The tables of a large model's kernels fit whatever the window.
  size_t max_bytes() const { return std::max<size_t>(size_ * kBytesPerEntry, 2 << 20); }

  uint32_t NameOf(const EventBatch& batch, uint32_t name) {
    if (names_[name] == kNoName) names_[name] = texts_.Intern(batch.names[name].text);
    return names_[name];
  }

  void Keep(const EventBatch& batch, const Event& event) {
    const Kind kind = batch.names[event.name].kind;
    const Track& track = batch.tracks[event.track];
    if (RunsOnGpu(kind)) {
      work_.push_back({event.start_ns, event.end_ns, track.id, texts_.Intern(track.name),
                       NameOf(batch, event.name), kind, event.cut_start, event.cut_end,
                       ReadCorrelation(event), std::string(event.args.bytes())});
      args_bytes_ += event.args.bytes().size();
    } else if (kind == Kind::kGpuCall) {
      const std::optional<int64_t> correlation = ReadCorrelation(event);
      if (!correlation) return;
      Origin origin{.call_ns = event.start_ns,
                    .middle_ns = event.start_ns + (event.duration_ns() / 2),
                    .track = track.id,
                    .tid = track.tid};
      // This one is known even if it ends too late to be seen.
      if (event.parent != kNoName && NamesLauncher(batch.names[event.parent])) {
        origin.span = NameOf(batch, event.parent);
      }
      calls_.push_back({*correlation, origin});
    } else if (!IsInstant(kind) && track.tid != 0 && NamesLauncher(batch.names[event.name])) {
      spans_.push_back({event.start_ns, event.end_ns, track.tid, NameOf(batch, event.name)});
    }
  }

  void Link() {
    const auto place = [](const Call* call) {
      return std::pair(call->origin.tid, call->origin.middle_ns);
    };
    std::vector<Call*> by_place;
    absl::flat_hash_map<int64_t, const Call*> by_correlation;
    by_place.reserve(calls_.size());
    for (Call& call : calls_) by_correlation[call.correlation] = by_place.emplace_back(&call);
    std::ranges::sort(by_place, {}, place);
    // Real spans nest, so this limit ends only a search among very many that cover the same calls.
    size_t visits_left = 2 * kMaxDepth * calls_.size();
    for (const Span& span : spans_) {
      for (auto call =
               std::ranges::lower_bound(by_place, std::pair(span.tid, span.start_ns), {}, place);
           call != by_place.end() && place(*call) < std::pair(span.tid, span.end_ns) &&
           visits_left > 0;
           ++call, --visits_left) {
        Origin& origin = (*call)->origin;
        if (span.end_ns - span.start_ns >= origin.span_ns) continue;
        origin.span_ns = span.end_ns - span.start_ns;
        origin.span = span.name;
      }
    }
    for (Work& work : work_) {
      if (!work.correlation) continue;
      const auto call = by_correlation.find(*work.correlation);
      if (call != by_correlation.end()) work.origin = call->second->origin;
    }
  }

  void Give(size_t count, Use use) {
    while (count > 0) {
      const size_t size = std::min(count, kMaxBatchEvents);
      GiveBatch(size, use);
      for (size_t i = 0; i < size; ++i) args_bytes_ -= work_[i].args.size();
      DropOldest(work_, work_.size() - size);
      count -= size;
    }
  }

  void GiveBatch(size_t size, Use use) const {
    EventBatch batch{.worker = worker_};
    std::vector<Launch> launches(size);
    absl::flat_hash_map<std::pair<Kind, uint32_t>, uint32_t> names;
    absl::flat_hash_map<uint64_t, uint32_t> tracks;
    for (size_t i = 0; i < size; ++i) {
      const Work& work = work_[i];
      const auto [name, is_new_name] = names.try_emplace({work.kind, work.name}, names.size());
      if (is_new_name) batch.names.push_back({work.kind, texts_[work.name]});
      const auto [track, is_new_track] = tracks.try_emplace(work.track, tracks.size());
      if (is_new_track) batch.tracks.push_back({work.track, 0, texts_[work.track_name]});
      batch.events.push_back({.start_ns = work.start_ns,
                              .end_ns = work.end_ns,
                              .self_ns = work.end_ns - work.start_ns,
                              .args = Args(work.args),
                              .name = name->second,
                              .track = track->second,
                              .cut_start = work.cut_start,
                              .cut_end = work.cut_end});
      if (work.origin.track != 0) {
        launches[i] = {work.origin.call_ns, work.origin.track, work.origin.tid,
                       work.origin.middle_ns};
      }
      if (work.origin.span != kNoName) launches[i].span = texts_[work.origin.span];
    }
    use(batch, launches);
  }

  void DropUnusedTexts() {
    Texts kept;
    const auto keep = [&](uint32_t& id) {
      if (id != kNoName) id = kept.Intern(texts_[id]);
    };
    for (Span& span : spans_) keep(span.name);
    for (Call& call : calls_) keep(call.origin.span);
    for (Work& work : work_) {
      for (uint32_t* id : {&work.name, &work.track_name, &work.origin.span}) keep(*id);
    }
    texts_ = std::move(kept);
  }

  const size_t worker_;
  const size_t size_;
  const size_t trial_;
  bool has_gpu_;
  Texts texts_;
  std::vector<uint32_t> names_;  // The ids in texts_ of the current batch's names.
  std::deque<Span> spans_;
  std::deque<Call> calls_;
  std::deque<Work> work_;
  size_t args_bytes_ = 0;
};

GpuLaunches::GpuLaunches(const CaptureInfo& info, size_t window) : windows_(info.workers.size()) {
  for (size_t i = 0; i < windows_.size(); ++i) {
    const WorkerInfo& worker = info.workers[i];
    if ((worker.categories & kGpuCategory) == 0) continue;
    const bool has_gpu = std::ranges::any_of(worker.sources, [](const SourceInfo& source) {
      return source.name == "gpu" && source.method != "none";
    });
    windows_[i] =
        std::make_unique<Window>(i, std::max(window / windows_.size(), kMinWindow), has_gpu);
  }
}

GpuLaunches::~GpuLaunches() = default;

void GpuLaunches::Add(const EventBatch& batch, Use use) {
  if (windows_[batch.worker] != nullptr) windows_[batch.worker]->Add(batch, use);
}

void GpuLaunches::Finish(Use use) {
  for (std::unique_ptr<Window>& window : windows_) {
    if (window != nullptr) std::exchange(window, nullptr)->Finish(use);
  }
}

}  // namespace profctl::trace
