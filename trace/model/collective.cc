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
// A kernel's function comes after its namespaces.
constexpr size_t kMaxKernelNameBytes = 256;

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

// The kernels of NCCL and its ports, whose names spell their operations.
constexpr std::string_view kNcclKernelPrefixes[] = {"nccl", "rccl", "mscclKernel"};

// Another library's communication kernel. Each is listed by the start of its function's name, since
// a word such as "all_reduce" is also in the names of compiled kernels that only prepare the data.
struct KernelType {
  std::string_view function;
  CollectiveType type;
  std::string_view scope;  // Where the function's name is common, a part of its namespace.
};

// The first that fits decides.
constexpr KernelType kKernelTypes[] = {
    // vLLM's custom all-reduce, its copies in SGLang and AITER, and QuickReduce.
    {"cross_device_reduce", {Operation::kAllReduce}},
    {"allreduce_prototype", {Operation::kAllReduce}},
    // TensorRT-LLM and FlashInfer.
    {"allreduce_fusion_kernel", {Operation::kAllReduce}},
    {"moereduce_allreduce_fusion_kernel", {Operation::kAllReduce}},
    {"moefinalize_allreduce_fusion_kernel", {Operation::kAllReduce}},
    {"oneShotAllReduce", {Operation::kAllReduce}},
    {"twoShotAllReduce", {Operation::kAllReduce}},
    {"oneshotAllreduce", {Operation::kAllReduce}},
    {"twoshotAllreduce", {Operation::kAllReduce}},
    // PyTorch's symmetric memory.
    {"multimem_all_reduce", {Operation::kAllReduce}},
    {"multimem_one_shot_all_reduce", {Operation::kAllReduce}},
    {"multimem_all_gather", {Operation::kAllGather}},
    {"multimem_one_shot_reduce", {Operation::kOther}},
    {"one_shot_all_reduce", {Operation::kAllReduce}},
    {"two_shot_all_reduce", {Operation::kAllReduce}},
    {"barrier_kernel", {Operation::kBarrier}, "symmetric_memory"},
    {"wait_signal_kernel", {Operation::kOther}, "symmetric_memory"},
    {"allToAllV", {Operation::kAllToAll}, "nvshmem_extension"},
    // DeepEP. Its low-latency kernels may only send, and leave the receiving to a second launch.
    {"dispatch", {Operation::kAllToAll, SpanEnd::kQueued}, "deep_ep::internode_ll"},
    {"combine", {Operation::kAllToAll, SpanEnd::kQueued}, "deep_ep::internode_ll"},
    {"dispatch", {Operation::kAllToAll}, "deep_ep"},
    {"combine", {Operation::kAllToAll}, "deep_ep"},
    {"notify_dispatch", {Operation::kBarrier}, "deep_ep"},
    {"cached_notify", {Operation::kBarrier}, "deep_ep"},
    {"barrier", {Operation::kBarrier}, "deep_ep"},
    // NVSHMEM's operations on a stream.
    {"barrier_on_stream_kernel", {Operation::kBarrier}},
    {"sync_on_stream_kernel", {Operation::kBarrier}},
    {"alltoall_on_stream_kernel", {Operation::kAllToAll}},
    {"fcollect_on_stream_kernel", {Operation::kAllGather}},
    {"rdxn_on_stream_kernel", {Operation::kAllReduce}},
    {"broadcast_on_stream_kernel", {Operation::kBroadcast}},
    {"nvshmemi_signal_wait_until", {Operation::kOther}},
    // Transformer Engine's user buffers, whose kernels share one start for all operations.
    {"userbuffers_fp16_sum", {Operation::kOther}},
    {"kuserbuffers_pu", {Operation::kOther}},
};

const KernelType* FindKernelType(std::string_view name) {
  name = absl::StripPrefix(name.substr(0, kMaxKernelNameBytes), "void ");
  constexpr std::string_view kAnonymous = "(anonymous namespace)";
  size_t function_at = 0;
  for (size_t i = 0; i < name.size() && name[i] != '<'; ++i) {
    if (name[i] == ':') function_at = i + 1;
    if (name[i] == '(' && !name.substr(i).starts_with(kAnonymous)) break;
  }
  const std::string_view function = name.substr(function_at);
  if (function.empty()) return nullptr;
  for (const KernelType& kernel : kKernelTypes) {
    if (kernel.function[0] == function[0] && function.starts_with(kernel.function) &&
        absl::StrContains(name.substr(0, function_at), kernel.scope)) {
      return &kernel;
    }
  }
  return nullptr;
}

}  // namespace

CollectiveType CollectiveType::Of(std::string_view name) {
  if (const KernelType* kernel = FindKernelType(name)) return kernel->type;
  name = absl::StripPrefix(name, "void ");
  std::string letters = absl::AsciiStrToLower(name.substr(0, kMaxTypeNameBytes));
  CollectiveType type;
  for (const auto& [prefix, end] : kBackendPrefixes) {
    if (letters.starts_with(prefix)) type.end = end;
  }
  std::erase_if(letters, [](char each) { return !absl::ascii_isalpha(each); });
  // MPI's all-to-alls of varying sizes need not wait for a member that has nothing to send.
  const bool varies = letters.ends_with("alltoallv") || letters.ends_with("alltoallw");
  if (varies && type.end == SpanEnd::kDone) return type;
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
  return std::ranges::any_of(
             kNcclKernelPrefixes,
             [text](std::string_view prefix) { return text.starts_with(prefix); }) ||
         FindKernelType(text) != nullptr;
}

}  // namespace profctl::trace
