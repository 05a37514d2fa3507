#include "convert/import/chrome/collectives.h"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "convert/import/chrome/json_object.h"
#include "convert/import/common/iterations.h"
#include "trace/model/collective.h"
#include "trace/model/op_keys.h"
#include "trace/stats/op_cost.h"

namespace profctl::trace::chrome {
namespace {

constexpr size_t kSortBytes = 64 << 20;
// The limit is for one worker. Without it, operators that have no range in the trace would pile up.
constexpr size_t kMaxWaiting = 256;
constexpr size_t kMaxSeries = 1024;
constexpr size_t kMaxRecords = 4096;  // Of all threads together.
constexpr size_t kMaxCollectiveTextBytes = 128;

constexpr std::string_view kRecordName = "record_param_comms";

enum class Role : uint8_t { kNone, kStep, kBackward, kOperator, kRecord, kRange };

Role RoleOf(const Name& name) {
  if (name.kind == Kind::kStep) return Role::kStep;
  if (name.kind != Kind::kSpan) return Role::kNone;
  const std::string_view text = name.text;
  if (text.starts_with("autograd::engine::evaluate_function")) return Role::kBackward;
  if (text.starts_with("c10d::")) return Role::kOperator;
  if (text == kRecordName) return Role::kRecord;
  for (const std::string_view backend : {"gloo:", "nccl:", "xccl:", "mpi:", "ucc:"}) {
    if (text.starts_with(backend) && !text.substr(backend.size()).starts_with(':')) {
      return Role::kRange;
    }
  }
  return Role::kNone;
}

bool IsTransfer(Operation operation) {
  return operation == Operation::kSend || operation == Operation::kReceive;
}

std::string_view FindText(const LooseEvent& event, std::string_view key) {
  return event.args.Find<std::string_view>(key).value_or("");
}

// The name that a record has as a collective, such as "record_param_comms:allreduce".
std::string NameOfRecord(const LooseEvent& record) {
  return absl::StrCat(kRecordName, ":",
                      FindText(record, "Collective name").substr(0, kMaxCollectiveTextBytes));
}

// The first tensor's dimensions.
std::string_view ShapeOf(const LooseEvent& event) {
  const std::string_view input = FindText(event, kInputArg);
  return input.substr(std::min(input.find('['), input.size()), kMaxCollectiveTextBytes);
}

// What is known of one collective.
struct Request {
  Operation operation = Operation::kOther;
  std::string shape;
  uint32_t track = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  bool has_call = false;
  bool async = false;
  std::string group;  // Empty where the trace does not say.
  std::optional<int64_t> group_size;
  std::optional<int64_t> peer;
  int64_t bytes = 0;  // Of its input, where known.
  std::optional<int64_t> sequence;
  bool by_order = false;  // The trace does not give the sequence number.
};

class Matching {
 public:
  Matching(const Preamble& preamble, Processes& processes, ChunkBuilder& builder,
           ImportStats& stats)
      : preamble_(preamble), processes_(processes), builder_(builder), stats_(stats) {}

  // Takes the spans in the order of their starts.
  void Add(const LooseEvent& span) {
    Worker& worker = workers_[processes_.WorkerOf(span.track)];
    switch (RoleOf(span.name)) {
      case Role::kStep:
        return BeginStep(span, worker);
      case Role::kBackward:
        backward_until_ns_[span.track] = span.end_ns;
        return;
      case Role::kOperator:
        return AddOperator(span, worker);
      case Role::kRecord:
        return AddRecord(span, worker);
      default:
        return AddRange(span, worker);
    }
  }

  void Finish() {
    while (!records_.empty()) Release(records_.begin()->first, true);
  }

 private:
  struct Worker {
    int64_t first_number = -kNumbersPerStep;  // The number of this step's first collective.
    bool has_steps = false;
    // By group, peer and whether it sends.
    std::map<std::tuple<std::string, int64_t, bool>, int64_t> counts;
    std::deque<Request> waiting;
    int64_t step_start_ns = -kMaxTimeNs;
  };
  // A record is held until it is clear whether a range is inside it.
  struct Record {
    LooseEvent span;
    std::string args;
    Request request;
  };

  static void BeginStep(const LooseEvent& step, Worker& worker) {
    std::erase_if(worker.waiting,
                  [&](const Request& old) { return old.start_ns < worker.step_start_ns; });
    worker.step_start_ns = step.start_ns;
    const int64_t number = step.args.Find<int64_t>(kStepArg).value_or(0);
    worker.first_number = number % kMaxStepNumber * kNumbersPerStep;
    worker.has_steps = true;
    worker.counts.clear();
  }

  std::string GroupOf(const Request& request) const {
    if (!request.group.empty()) return request.group;
    return std::string(preamble_.has_subgroups ? kUnknownGroup : "0");
  }

  int64_t& CountOf(const Request& request, Worker& worker) const {
    if (worker.counts.size() > kMaxSeries) worker.counts.erase(worker.counts.begin());
    return worker.counts[{GroupOf(request), request.peer.value_or(-1),
                          request.operation == Operation::kSend}];
  }

  void Number(Request& request, Worker& worker) const {
    if (request.sequence || (IsTransfer(request.operation) && !request.peer)) return;
    request.sequence = CountOf(request, worker)++ + worker.first_number;
    request.by_order = true;
  }

  // Numbers go by the order of the calls, since a backend's threads may start them in another.
  void AddOperator(const LooseEvent& span, Worker& worker) {
    const Operation operation = CollectiveType::Of(span.name.text).operation;
    if (operation == Operation::kOther) return;
    Request request{operation, std::string(ShapeOf(span)), span.track, span.start_ns, span.end_ns,
                    true};
    // A trace has async_op only if it recorded shapes. DDP's calls come from the backward pass.
    const auto backward = backward_until_ns_.find(span.track);
    request.async = backward != backward_until_ns_.end() && span.end_ns <= backward->second;
    const std::vector<std::string_view> inputs = SplitArray(FindText(span, kScalarsArg));
    for (const std::string_view input : inputs) {
      if (input == "True" || input == "False") request.async = input == "True";
    }
    // A receive from any source has its tag in the place of the peer.
    if (IsTransfer(operation) && inputs.size() > 2 && !absl::StrContains(span.name.text, "any")) {
      request.peer = ParseRank(inputs[2]);
    }
    Number(request, worker);
    if (worker.waiting.size() == kMaxWaiting) worker.waiting.pop_front();
    worker.waiting.push_back(std::move(request));
  }

  // The operator that the span is inside, or else the oldest that could have queued it.
  static Request TakeRequest(const LooseEvent& span, Operation operation, bool queued,
                             Worker& worker) {
    std::deque<Request>& waiting = worker.waiting;
    auto found = std::ranges::find_if(waiting, [&](const Request& call) {
      return call.track == span.track && span.start_ns < call.end_ns;
    });
    if (found == waiting.end() && queued) {
      found = std::ranges::find_if(waiting, [&](const Request& call) {
        return call.operation == operation && call.shape == ShapeOf(span);
      });
      if (found == waiting.end())
        found = std::ranges::find(waiting, operation, &Request::operation);
    }
    if (found == waiting.end()) return {.operation = operation, .start_ns = span.start_ns};
    Request request = std::move(*found);
    waiting.erase(found);
    return request;
  }

  // A peer is given by its place in the group.
  std::optional<int64_t> GlobalRank(const LooseEvent& span, const std::string& group,
                                    std::optional<int64_t> place) const {
    if (!place || *place < 0) return std::nullopt;
    const auto defined = preamble_.groups.find(group);
    if (defined != preamble_.groups.end() && *place < std::ssize(defined->second)) {
      return defined->second[*place];
    }
    const std::vector<std::string_view> ranks = SplitArray(FindText(span, "Process Group Ranks"));
    const auto cut = std::ranges::find_if(ranks, [](auto rank) { return !ParseRank(rank); });
    if (*place < cut - ranks.begin()) return ParseRank(ranks[*place]);
    // Past the cut in a long list, a place is a rank only in the group of all ranks.
    return cut != ranks.end() && preamble_.has_subgroups ? std::nullopt : place;
  }

  void AddRecord(const LooseEvent& span, Worker& worker) {
    const Operation operation = CollectiveType::Of(NameOfRecord(span)).operation;
    // Records such as "wait" and "init" are no collectives.
    if (operation == Operation::kOther || preamble_.backend == "gloo") {
      builder_.Add(span);
      return;
    }
    Request request;
    const auto outer = records_.find(span.track);
    if (outer != records_.end() && span.start_ns < outer->second.span.end_ns) {
      request = outer->second.request;  // As a barrier's record has an all_reduce's inside.
      Release(span.track, false);
    } else {
      Release(span.track, true);
      request = TakeRequest(span, operation, false, worker);
    }
    // The collective may belong to another series than the one that it was counted in.
    if (request.sequence) {
      int64_t& count = CountOf(request, worker);
      if (*request.sequence == worker.first_number + count - 1) --count;
    }
    request.operation = operation;
    request.group = FindText(span, "Process Group Name").substr(0, kMaxCollectiveTextBytes);
    request.group_size = span.args.Find<int64_t>("Group size");
    constexpr int64_t kMaxElements = int64_t{1} << 48;
    request.bytes =
        std::clamp<int64_t>(span.args.Find<int64_t>("In msg nelems").value_or(0), 0, kMaxElements) *
        BytesOfElement(FindText(span, "dtype"));
    request.sequence = span.args.Find<int64_t>("Seq");
    request.by_order = false;
    if (IsTransfer(operation)) {
      const auto place =
          span.args.Find<int64_t>(operation == Operation::kSend ? "Dst Rank" : "Src Rank");
      request.peer = GlobalRank(span, request.group, place ? place : request.peer);
      request.sequence.reset();  // Kineto's counts the transfers with all peers together.
    }
    Number(request, worker);
    if (records_.size() == kMaxRecords) Release(records_.begin()->first, true);
    records_[span.track] = {span, std::string(span.args.bytes()), std::move(request)};
  }

  void Release(uint32_t track, bool is_collective) {
    const auto node = records_.extract(track);
    if (node.empty()) return;
    const Record& record = node.mapped();
    LooseEvent span = record.span;
    span.name.text = kRecordName;
    span.args = Args(record.args);
    if (!is_collective) {
      builder_.Add(span);
      return;
    }
    const std::string name = NameOfRecord(span);
    span.name.text = name;
    Emit(span, record.request, true);
  }

  void AddRange(LooseEvent span, Worker& worker) {
    const std::string_view name = span.name.text;
    const auto [operation, end] = CollectiveType::Of(name);
    const bool waits = end != SpanEnd::kQueued;
    Request request;
    const auto record = records_.find(span.track);
    if (record != records_.end() && span.start_ns < record->second.span.end_ns) {
      request = record->second.request;
      Release(span.track, false);
    } else if (operation != Operation::kOther) {  // "nccl:coalesced" only wraps others.
      request = TakeRequest(span, operation, waits, worker);
      // "nccl:send 0->1" and "nccl:recv 1<-0".
      if (IsTransfer(operation) && !request.peer) {
        request.peer = ParseRank(name.substr(name.find_last_of(">-") + 1));
      }
      Number(request, worker);
    }
    // The collective goes on a lane, as in a live capture, because its thread does not say whether
    // the caller waits.
    if (waits && request.has_call && request.sequence) {
      span.track = processes_.Beside(span.track, "collectives");
    }
    Emit(span, request, !waits || request.async);
  }

  void Emit(LooseEvent span, const Request& request, bool async) {
    std::string args;
    if (request.sequence) {
      const std::string group = GroupOf(request);
      if (group == kUnknownGroup) stats_.Add(Reason::kUnknownGroup);
      const bool has_steps = workers_[processes_.WorkerOf(span.track)].has_steps;
      const bool stepless = *request.sequence < 0 && !has_steps;
      AppendArg(args, {kGroupArg, group});
      AppendArg(args, {kSequenceArg, *request.sequence + (stepless ? kNumbersPerStep : 0)});
      if (request.peer) AppendArg(args, {kPeerArg, *request.peer});
      if (request.group_size) AppendArg(args, {kGroupSizeArg, *request.group_size});
      if (request.bytes > 0) AppendArg(args, {kBytesArg, request.bytes});
      if (request.has_call) AppendArg(args, {kQueuedArg, span.start_ns - request.start_ns});
      if (request.by_order) AppendArg(args, {kByOrderArg, true});
      if (async) AppendArg(args, {kAsyncArg, true});
      span.name.kind = Kind::kCollective;
      span.args = Args(args.append(span.args.bytes()));
    }
    builder_.Add(span);
  }

  const Preamble& preamble_;
  Processes& processes_;
  ChunkBuilder& builder_;
  ImportStats& stats_;
  std::map<uint32_t, Worker> workers_;
  // By track.
  std::map<uint32_t, int64_t> backward_until_ns_;
  std::map<uint32_t, Record> records_;
};

}  // namespace

Collectives::Collectives(std::string folder) : sorter_(std::move(folder), kSortBytes) {}

bool Collectives::Take(const LooseEvent& span) {
  const Role role = RoleOf(span.name);
  if (role == Role::kNone) return false;
  LooseEvent copy = span;
  if (role == Role::kBackward) copy.args = {};
  sorter_.Add(copy);
  return role == Role::kRecord || role == Role::kRange;
}

absl::Status Collectives::Finish(const Preamble& preamble, Processes& processes,
                                 ChunkBuilder& builder, ImportStats& stats) {
  Matching matching(preamble, processes, builder, stats);
  absl::Status sorted = sorter_.Visit([&](const LooseEvent& span) { matching.Add(span); });
  matching.Finish();
  return sorted;
}

}  // namespace profctl::trace::chrome
