#include "tests/fuzz/values.h"

#include <string_view>
#include <vector>

#include "absl/strings/str_split.h"

namespace profctl::fuzz {
namespace {

// The items are separated by '|'.
constexpr std::string_view kWords =
    "||\n|\n\n\n|\x1b[2J|\xff\xc0|</script>|=1+1|\"|\\|[other names]|[incomplete]|step|gc|"
    "load_batch|all_reduce|broadcast|send|recv|dp|gloo:all_reduce|gloo:send|nccl:all_reduce|"
    "nccl:recv 1<-0|ncclKernel|c10d::allreduce_|record_param_comms|ProfilerStep#3|preempted|"
    "blocked|gpu|pytorch|take_gil|group|sequence|peer|async|queued_ns|group_size|value|bytes|"
    "address|in_use|duration_ns|estimated|correlation|device|stream|flops|module|input|output|"
    "output_block|reference|scheduled_ns|compute_end_ns|float32[9223372036854775807,-1]|[|x[]|"
    "step_num|correlation_id|profctl_kind|sample|detail|collective|allocation|process_counter|"
    "off_cpu|gpu_kernel|kernel|cpu_op|MemoryAllocation|Steps|Stream #4294967296|/device:GPU:65536|"
    "/host:CPU|/job:worker/replica:0/task:2147483647/device:GPU:0/stream:all|rank 2147483647";

}  // namespace

void MutateNumber(Random& random, uint64_t& number) {
  constexpr int kEdges[] = {7, 8, 14, 16, 31, 32, 40, 53, 54, 60, 61, 62, 63};
  switch (random.Below(6)) {
    case 0:
      number = random.Below(20);
      break;
    case 1:
      number += random.Below(9) - 4;
      break;
    case 2:
      number = random.OneIn(2) ? number * (2 + random.Below(100)) : number / 2;
      break;
    case 3:
      number = random.Bits();
      number >>= random.Below(64);
      break;
    default:
      number = random.OneIn(10) ? 0 : uint64_t{1} << random.Among(kEdges);
      number += random.Below(4) - 2;
      if (random.OneIn(3)) number = 0 - number;
  }
}

void MutateBytes(Random& random, std::string& bytes) {
  const size_t choice = random.Below(8);
  if (bytes.empty() || choice == 0) {
    const size_t at = random.Below(bytes.size() + 1);
    bytes.insert(at, 1, static_cast<char>(random.Bits()));
  } else if (choice == 1) {
    bytes.resize(random.Below(bytes.size()));
  } else if (choice < 4) {
    MutateOrder(random, bytes);
  } else {
    char& byte = random.Among(bytes);
    byte = static_cast<char>(choice < 6 ? random.Bits() : byte ^ (1U << random.Below(8)));
  }
}

void MutateText(Random& random, std::string& text) {
  static const auto* const kList = new std::vector<std::string_view>(absl::StrSplit(kWords, '|'));
  const size_t choice = random.Below(10);
  if (choice < 6) {
    text = random.Among(*kList);
  } else if (choice == 6) {
    text += random.Among(*kList);
  } else if (choice == 7) {
    const size_t size = random.OneIn(8) ? 40'000 : 1500;
    for (text += 'x'; text.size() < size;) text += std::string(text);
    text.resize(size);
  } else {
    MutateBytes(random, text);
  }
}

}  // namespace profctl::fuzz
