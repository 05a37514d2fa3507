#include "trace/model/collective.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace profctl::trace {
namespace {

// Only so much of a name says what it is.
constexpr size_t kMaxTypeNameBytes = 128;

// The first whose letters are in the name decides.
constexpr std::pair<std::string_view, Operation> kOperationWords[] = {
    {"allreduce", Operation::kAllReduce},
    {"allgather", Operation::kAllGather},
    {"reducescatter", Operation::kReduceScatter},
    {"alltoall", Operation::kAllToAll},
    {"barrier", Operation::kBarrier},
    {"broadcast", Operation::kBroadcast},
    {"bcast", Operation::kBroadcast},
    {"reduce", Operation::kReduce},
    {"gather", Operation::kGather},
    {"scatter", Operation::kScatter},
    {"send", Operation::kSend},
    {"recv", Operation::kReceive},
    {"receive", Operation::kReceive},
};

constexpr std::pair<std::string_view, SpanEnd> kBackendPrefixes[] = {
    {"gloo:", SpanEnd::kLate},
    {"nccl", SpanEnd::kQueued},
    {"xccl:", SpanEnd::kQueued},
    {"ucc:", SpanEnd::kQueued},
    {"record_param_comms:", SpanEnd::kQueued},
};

constexpr std::string_view kCommunicationKernelPrefixes[] = {"nccl", "rccl", "mscclKernel"};

}  // namespace

CollectiveType CollectiveType::Of(std::string_view name) {
  std::string letters = absl::AsciiStrToLower(name.substr(0, kMaxTypeNameBytes));
  CollectiveType type;
  for (const auto& [prefix, end] : kBackendPrefixes) {
    if (letters.starts_with(prefix)) type.end = end;
  }
  std::erase_if(letters, [](char each) { return !absl::ascii_isalpha(each); });
  for (const auto& [word, operation] : kOperationWords) {
    if (!absl::StrContains(letters, word)) continue;
    type.operation = operation;
    break;
  }
  return type;
}

bool IsCommunicationKernel(const Name& name) {
  if (name.kind != Kind::kGpuKernel) return false;
  const std::string_view text = absl::StripPrefix(name.text, "void ");
  return std::ranges::any_of(kCommunicationKernelPrefixes,
                             [text](std::string_view prefix) { return text.starts_with(prefix); });
}

}  // namespace profctl::trace
