#include "convert/import/common/event_sorter.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <queue>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"

namespace profctl::trace {
namespace {

// The event's name and arguments follow this header.
struct Head {
  int64_t start_ns;
  int64_t end_ns;
  uint32_t track;
  uint32_t depth_hint;
  uint16_t name_bytes;
  uint16_t args_bytes;
  Kind kind;
  bool cut_end;

  static Head At(const char* record) {
    Head head{};
    std::memcpy(&head, record, sizeof head);
    return head;
  }
  size_t size() const { return sizeof(Head) + name_bytes + args_bytes; }
};

LooseEvent EventAt(const char* record) {
  const Head head = Head::At(record);
  const char* name = record + sizeof head;
  return {head.track,
          {head.kind, {name, head.name_bytes}},
          Args({name + head.name_bytes, head.args_bytes}),
          head.start_ns,
          head.end_ns,
          head.cut_end,
          head.depth_hint};
}

// `place` breaks ties.
std::tuple<int64_t, int64_t, uint32_t, size_t> OrderOf(const char* record, size_t place) {
  const Head head = Head::At(record);
  return {head.start_ns, -head.end_ns, head.depth_hint, place};
}

// Reads one run's records in turn.
class RunReader {
 public:
  RunReader(int fd, uint64_t from, uint64_t to) : fd_(fd), from_(from), to_(to) {}

  // Returns null after the last record, or if the file cannot be read.
  const char* Next() {
    at_ += std::exchange(size_, 0);
    if (!Fill(sizeof(Head))) return nullptr;
    size_ = Head::At(&bytes_[at_]).size();
    return Fill(size_) ? &bytes_[at_] : nullptr;
  }
  const char* current() const { return &bytes_[at_]; }
  bool finished() const { return from_ == to_ && at_ == bytes_.size(); }

 private:
  bool Fill(size_t size) {
    constexpr size_t kReadBytes = 256 << 10;
    if (bytes_.size() - at_ >= size) return true;
    bytes_.erase(0, std::exchange(at_, 0));
    const size_t had = bytes_.size();
    const size_t wanted = std::min<uint64_t>(kReadBytes, to_ - from_);
    bytes_.resize(had + wanted);
    if (std::cmp_not_equal(pread(fd_, &bytes_[had], wanted, static_cast<off_t>(from_)), wanted)) {
      return false;
    }
    from_ += wanted;
    return bytes_.size() >= size;
  }

  int fd_;
  uint64_t from_;
  uint64_t to_;
  std::string bytes_;
  size_t at_ = 0;
  size_t size_ = 0;
};

}  // namespace

EventSorter::EventSorter(std::string folder, size_t memory_bytes)
    : folder_(std::move(folder)), memory_bytes_(memory_bytes), file_(nullptr, std::fclose) {
  records_.reserve(memory_bytes);  // Its pages are touched only when used.
}

void EventSorter::Add(const LooseEvent& event) {
  const Head head{event.start_ns,
                  event.end_ns,
                  event.track,
                  event.depth_hint,
                  static_cast<uint16_t>(event.name.text.size()),
                  static_cast<uint16_t>(event.args.bytes().size()),
                  event.name.kind,
                  event.cut_end};
  if (records_.size() + head.size() > memory_bytes_) Spill();
  offsets_.push_back(records_.size());
  records_.append(reinterpret_cast<const char*>(&head), sizeof head);
  records_.append(event.name.text).append(event.args.bytes());
}

void EventSorter::Sort() {
  std::ranges::sort(offsets_, {}, [this](uint32_t at) { return OrderOf(&records_[at], at); });
}

absl::Status EventSorter::Failure() const {
  return absl::ErrnoToStatus(errno, absl::StrCat("cannot use a scratch file in ", folder_));
}

void EventSorter::Spill() {
  if (file_ == nullptr && status_.ok()) {
    file_ = MakeScratchFile(folder_);
    if (file_ == nullptr) status_ = Failure();
  }
  if (status_.ok()) {
    Sort();
    for (const uint32_t at : offsets_) {
      std::fwrite(&records_[at], 1, Head::At(&records_[at]).size(), file_.get());
    }
    if (std::fflush(file_.get()) != 0 || std::ferror(file_.get()) != 0) status_ = Failure();
    const uint64_t from = runs_.empty() ? 0 : runs_.back().to;
    runs_.push_back({from, from + records_.size()});
  }
  records_.clear();
  offsets_.clear();
}

absl::Status EventSorter::Visit(absl::FunctionRef<void(const LooseEvent&)> visit) {
  if (runs_.empty() && status_.ok()) {
    Sort();
    for (const uint32_t at : offsets_) visit(EventAt(&records_[at]));
    std::string().swap(records_);
    return absl::OkStatus();
  }
  Spill();
  records_.shrink_to_fit();
  return status_.ok() ? Merge(visit) : status_;
}

absl::Status EventSorter::Merge(absl::FunctionRef<void(const LooseEvent&)> visit) {
  using Order = std::tuple<int64_t, int64_t, uint32_t, size_t>;
  std::priority_queue<Order, std::vector<Order>, std::greater<>> next;
  std::vector<RunReader> readers;
  readers.reserve(runs_.size());
  const auto advance = [&](size_t run) {
    if (const char* record = readers[run].Next()) next.push(OrderOf(record, run));
  };
  for (const Run& run : runs_) {
    readers.emplace_back(fileno(file_.get()), run.from, run.to);
    advance(readers.size() - 1);
  }
  while (!next.empty()) {
    const size_t run = std::get<3>(next.top());
    next.pop();
    visit(EventAt(readers[run].current()));
    advance(run);
  }
  return std::ranges::all_of(readers, &RunReader::finished) ? absl::OkStatus() : Failure();
}

}  // namespace profctl::trace
