#include "convert/import/chrome/edge_pairs.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>
#include "base/status_macros.h"

namespace profctl::trace::chrome {
namespace {

constexpr size_t kEdgeSortBytes = 64 << 20;
constexpr size_t kMaxOpenBytes = 128 << 20;
// How far out from the innermost span an end looks for its name.
constexpr size_t kReach = 1024;

// This header goes through the sorter in front of the event's arguments.
struct Label {
  Edge edge;
  uint64_t place = 0;  // The edge's position among its thread's edges in the file.
};

struct HeldEdge {
  size_t size() const { return (2 * sizeof(HeldEdge)) + name.size() + args.size(); }

  Label label;
  uint32_t track;
  Kind kind;
  std::string name;
  std::string args;
  int64_t time_ns;
};

}  // namespace

class EdgePairs::Matching {
 public:
  Matching(const std::vector<Layout>& threads, absl::FunctionRef<void(const LooseEvent&)> emit,
           ImportStats& stats)
      : threads_(threads), emit_(emit), stats_(stats) {}

  void Add(const LooseEvent& event) {
    if (event.start_ns != now_ns_ || early_.size() == kReach) SettleEarlyEnds();
    now_ns_ = event.start_ns;
    HeldEdge edge{{},
                  event.track,
                  event.name.kind,
                  std::string(event.name.text),
                  std::string(event.args.bytes().substr(sizeof(Label))),
                  event.start_ns};
    std::memcpy(&edge.label, event.args.bytes().data(), sizeof(Label));
    if (edge.label.edge.begins) {
      open_bytes_ += edge.size();
      open_[edge.label.edge.scope].push_back(std::move(edge));
    } else if (!Close(edge, false)) {
      early_.push_back(std::move(edge));
    }
  }

  bool overflows() const { return open_bytes_ > kMaxOpenBytes; }

  void Finish(absl::FunctionRef<int64_t(uint32_t)> last_ns) {
    SettleEarlyEnds();
    for (const auto& [scope, open] : open_) {
      stats_.Add(Reason::kNeverEnded, open.size());
      for (size_t i = 0; i < open.size(); ++i) Emit(open[i], last_ns(open[i].track), i, true);
    }
  }

 private:
  // The beginnings of these ends may have had the same time, and come later in the file.
  void SettleEarlyEnds() {
    std::erase_if(early_, [this](const HeldEdge& end) { return Close(end, false); });
    for (const HeldEdge& end : early_) {
      if (!Close(end, true)) stats_.Add(Reason::kNeverBegan);
    }
    early_.clear();
  }

  bool Close(const HeldEdge& end, bool by_any_name) {
    const Edge& edge = end.label.edge;
    const auto found = open_.find(edge.scope);
    if (found == open_.end()) return false;
    std::vector<HeldEdge>& open = found->second;
    const Layout layout = edge.on_thread ? threads_[edge.scope] : Layout{.in_pairs = false};
    const auto fits = [&](const HeldEdge& begin) {
      if (layout.in_pairs) return begin.label.place + 1 == end.label.place;
      // On a thread, the format lets an end have any name.
      const bool any = by_any_name || (edge.on_thread && layout.in_time_order);
      return any || edge.name == 0 || begin.label.edge.name == edge.name;
    };
    const auto from = open.rbegin();
    const auto to = from + static_cast<ptrdiff_t>(std::min(open.size(), kReach));
    auto begin = to;
    if (!layout.in_time_order) {
      // A span that follows another without a gap is likelier than one of no length.
      begin = std::find_if(from, to, [&](const HeldEdge& candidate) {
        return candidate.time_ns < end.time_ns && fits(candidate);
      });
    } else if (edge.name != 0 && !layout.in_pairs) {
      begin = std::find_if(from, to, [&](const HeldEdge& candidate) {
        return candidate.label.edge.name == edge.name;
      });
    }
    if (begin == to) begin = std::find_if(from, to, fits);
    if (begin == to) return false;
    open_bytes_ -= begin->size();
    AddNewArgs(Args(end.args), begin->args);
    Emit(*begin, end.time_ns, open.rend() - begin - 1, false);
    open.erase(std::prev(begin.base()));
    if (open.empty()) open_.erase(found);
    return true;
  }

  static void AddNewArgs(Args more, std::string& args) {
    if (more.empty()) return;
    std::vector<std::string_view> keys;
    const std::string own = args;
    for (const Arg& arg : Args(own)) keys.push_back(arg.key);
    std::ranges::sort(keys);
    for (const Arg& arg : more) {
      if (!std::ranges::binary_search(keys, arg.key)) AppendArg(args, arg);
    }
  }

  void Emit(const HeldEdge& begin, int64_t end_ns, size_t depth, bool cut) {
    emit_({begin.track,
           {begin.kind, begin.name},
           Args(begin.args),
           begin.time_ns,
           end_ns,
           cut,
           static_cast<uint32_t>(depth)});
  }

  const std::vector<Layout>& threads_;
  const absl::FunctionRef<void(const LooseEvent&)> emit_;
  ImportStats& stats_;
  std::map<uint64_t, std::vector<HeldEdge>> open_;
  size_t open_bytes_ = 0;
  int64_t now_ns_ = 0;
  std::vector<HeldEdge> early_;
};

EdgePairs::EdgePairs(std::string folder) : sorter_(std::move(folder), kEdgeSortBytes) {}

void EdgePairs::Add(const Edge& edge, LooseEvent event) {
  Label label{edge};
  if (edge.on_thread) {
    if (edge.scope >= threads_.size()) threads_.resize(edge.scope + 1);
    Layout& layout = threads_[edge.scope];
    label.place = layout.edges++;
    const bool goes_back = label.place > 0 && event.start_ns < layout.last_ns;
    layout.last_ns = event.start_ns;
    if (goes_back) layout.in_time_order = false;
    if (edge.begins != (label.place % 2 == 0) || (goes_back && !edge.begins)) {
      layout.in_pairs = false;
    }
  }
  payload_.assign(reinterpret_cast<const char*>(&label), sizeof label).append(event.args.bytes());
  event.args = Args(payload_);
  event.end_ns = event.start_ns;
  event.depth_hint = 0;
  sorter_.Add(event);
}

absl::Status EdgePairs::Finish(absl::FunctionRef<int64_t(uint32_t)> last_ns,
                               absl::FunctionRef<void(const LooseEvent&)> emit,
                               ImportStats& stats) {
  Matching matching(threads_, emit, stats);
  RETURN_IF_ERROR(sorter_.Visit([&](const LooseEvent& event) {
    if (!matching.overflows()) matching.Add(event);
  }));
  if (matching.overflows()) {
    return absl::OutOfRangeError("has more spans open at once than fit the limit of 128 MiB");
  }
  matching.Finish(last_ns);
  return absl::OkStatus();
}

}  // namespace profctl::trace::chrome
