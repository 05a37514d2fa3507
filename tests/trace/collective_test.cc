#include "trace/model/collective.h"

#include <gtest/gtest.h>

#include <string_view>
#include <utility>

namespace profctl::trace {
namespace {

TEST(CollectiveTest, KnowsWhichSpansNobodyCanLeaveEarly) {
  const auto waits = [](std::string_view name) {
    const CollectiveType type = CollectiveType::Of(name);
    return type.needs_every_member() && type.end != SpanEnd::kQueued;
  };
  for (const char* name : {"all_reduce", "gloo:all_gather", "MPI_Barrier", "AllToAll"}) {
    EXPECT_TRUE(waits(name)) << name;
  }
  for (const char* name : {"nccl:all_reduce", "reduce", "gloo:broadcast", "send", "alltoallv"}) {
    EXPECT_FALSE(waits(name)) << name;
  }
}

TEST(CollectiveTest, KnowsOtherLibrariesKernelsAndWhetherTheyNeedEveryMember) {
  constexpr std::pair<std::string_view, bool> kKernels[] = {
      {"ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)", true},
      {"ncclDevKernel_SendRecv(ncclDevKernelArgsStorage<4096ul>)", false},
      {"void vllm::cross_device_reduce_1stage<__nv_bfloat16, 8>(vllm::RankData*)", true},
      {"void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>(int)", true},
      {"c10d::symmetric_memory::barrier_kernel(unsigned int**, int)", true},
      {"void flashinfer::trtllm_mnnvl_allreduce::twoshotAllreduceKernel<(unsigned char)2>()", true},
      {"void deep_ep::intranode::cached_notify_combine<8>(void**)", true},
      {"void deep_ep::internode::combine<8>()", true},
      {"void deep_ep::internode_ll::dispatch<true, 8, 7168>(void*)", false},
      {"void barrier_on_stream_kernel_threadgroup<(threadgroup_t)1>(int, int)", true},
      {"void userbuffers_fp16_sum_inplace_gpu_rw_ag<2>(int)", false},
  };
  for (const auto& [name, needs_every_member] : kKernels) {
    EXPECT_TRUE(IsCommunicationKernel({Kind::kGpuKernel, name})) << name;
    EXPECT_FALSE(IsCommunicationKernel({Kind::kSpan, name})) << name;
    EXPECT_EQ(CollectiveType::Of(name).needs_every_member(), needs_every_member) << name;
  }
}

TEST(CollectiveTest, KernelsThatOnlySoundLikeCommunicationAreNone) {
  for (const std::string_view name :
       {"triton_poi_fused_all_reduce_0", "void at::native::reduce_kernel<512, 1>(int)",
        "void deep_ep::layout::get_dispatch_layout<256>()", "void moe::combine<8>()",
        "void gemm<deep_ep::combine>(vllm::cross_device_reduce)", "barrier_kernel", "", "a::"}) {
    EXPECT_FALSE(IsCommunicationKernel({Kind::kGpuKernel, name})) << name;
  }
}

}  // namespace
}  // namespace profctl::trace
