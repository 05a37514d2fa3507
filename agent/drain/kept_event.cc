#include "agent/drain/kept_event.h"

#include <utility>

#include "agent/record/event_record.h"

namespace profctl::agent {
namespace {

constexpr size_t kSmallBytes = 128;

}  // namespace

KeptEvent::KeptEvent(const trace::Name& name, trace::Args args, KeptBudget& budget,
                     bool may_be_large)
    : budget_(&budget), kind_(name.kind) {
  const size_t size = name.text.size() + args.bytes().size();
  if (size <= kSmallBytes || (may_be_large && size <= budget.bytes)) {
    bytes_.reserve(size);
    charged_ = size > kSmallBytes ? size : 0;
    budget.bytes -= charged_;
    name_bytes_ = name.text.size();
    bytes_.append(name.text).append(args.bytes());
    return;
  }
  char text[kSmallBytes];
  bytes_.assign(text, CopyOrCut(name.text, sizeof text, text));
  name_bytes_ = bytes_.size();
  uint64_t count = 0;
  for ([[maybe_unused]] const trace::Arg& arg : args) ++count;
  if (count > 0) trace::AppendArg(bytes_, {kCutArgsArg, count});
}

KeptEvent::KeptEvent(KeptEvent&& other) noexcept
    : bytes_(std::move(other.bytes_)),
      budget_(other.budget_),
      charged_(std::exchange(other.charged_, 0)),
      name_bytes_(other.name_bytes_),
      kind_(other.kind_) {}

KeptEvent& KeptEvent::operator=(KeptEvent&& other) noexcept {
  std::swap(bytes_, other.bytes_);
  std::swap(budget_, other.budget_);
  std::swap(charged_, other.charged_);
  name_bytes_ = other.name_bytes_;
  kind_ = other.kind_;
  return *this;
}

}  // namespace profctl::agent
