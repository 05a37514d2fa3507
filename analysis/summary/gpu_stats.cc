#include "analysis/summary/gpu_stats.h"

#include <algorithm>
#include <tuple>

#include "trace/model/collective.h"
#include "trace/model/gpu.h"
#include "trace/stats/durations.h"
#include "trace/stats/op_stats.h"

namespace profctl::analysis {
namespace {

using trace::SaturatingAdd;

// The window for all workers together, and the smallest that one worker gets.
constexpr size_t kWindow = 1 << 18;
constexpr size_t kMinWindow = 4096;
// A worker may claim any number of GPUs. Those with higher numbers get the least window, and
// those past the last share its row.
constexpr uint16_t kUsualDevices = 16;
constexpr uint16_t kLastDevice = 255;
constexpr size_t kMaxSpanBytes = 1024;

}  // namespace

GpuStats::Kernel& GpuStats::FindKernel(const trace::Name& name) {
  const bool fits = kernels_.size() < trace::OpStats::kMaxNames || kernels_.contains(name.text);
  const auto [entry, added] = kernels_.try_emplace(fits ? name.text : trace::OpStats::kOtherNames);
  if (added) entry->second.row = {entry->first, fits && trace::IsCommunicationKernel(name)};
  return entry->second;
}

void GpuStats::AddKernel(Kernel& kernel, int64_t ns, const trace::Launch& launch) {
  ++kernel.row.count;
  kernel.row.total_ns = SaturatingAdd(kernel.row.total_ns, ns);
  if (!launch.span) return;
  const std::string_view span = launch.span->substr(0, kMaxSpanBytes);
  if (const auto found = kernel.by_span.find(span); found != kernel.by_span.end()) {
    found->second = SaturatingAdd(found->second, ns);
  } else if (spans_ < trace::OpStats::kMaxNames) {
    kernel.by_span.emplace(span, ns);
    ++spans_;
  }
}

void GpuStats::Add(const trace::EventBatch& work, std::span<const trace::Launch> launches) {
  const size_t window = std::max(kWindow / info_.workers.size(), kMinWindow);
  std::vector<Kernel*> kernels(work.names.size());
  for (size_t i = 0; i < work.events.size(); ++i) {
    const trace::Event& event = work.events[i];
    const trace::Name& name = work.names[event.name];
    const uint16_t number =
        std::min(trace::GpuStream::OfTrack(work.tracks[event.track].id).device, kLastDevice);
    Device& device =
        devices_.try_emplace({work.worker, number}, number < kUsualDevices ? window : kMinWindow)
            .first->second;
    GpuRow& row = device.row;
    row.device = number;
    device.busy.Add(event.start_ns, event.end_ns);
    if (name.kind == trace::Kind::kGpuCopy) {
      const int64_t bytes = event.args.Find<int64_t>(trace::kBytesArg).value_or(0);
      ++row.copies;
      row.copied_bytes = SaturatingAdd(row.copied_bytes, std::max<int64_t>(bytes, 0));
      continue;
    }
    ++row.kernels;
    row.kernel_ns = SaturatingAdd(row.kernel_ns, event.duration_ns());
    device.kernels.Add(event.start_ns, event.end_ns);
    (trace::IsCommunicationKernel(name) ? device.communication : device.compute)
        .Add(event.start_ns, event.end_ns);
    if (kernels[event.name] == nullptr) kernels[event.name] = &FindKernel(name);
    AddKernel(*kernels[event.name], event.duration_ns(), launches[i]);
  }
}

std::vector<GpuRow> GpuStats::Devices(size_t worker) {
  const trace::WorkerInfo& info = info_.workers[worker];
  std::vector<GpuRow> rows;
  for (auto entry = devices_.lower_bound({worker, 0});
       entry != devices_.end() && entry->first.first == worker; ++entry) {
    Device& device = entry->second;
    GpuRow& row = rows.emplace_back(device.row);
    row.busy_ns = device.busy.TotalNs();
    row.idle_ns = std::max<int64_t>(info.end_ns - info.start_ns - row.busy_ns, 0);
    row.communication_ns = device.communication.TotalNs();
    row.exposed_communication_ns = std::clamp<int64_t>(
        device.kernels.TotalNs() - device.compute.TotalNs(), 0, row.communication_ns);
    row.is_exact = device.busy.is_exact() && device.kernels.is_exact() &&
                   device.compute.is_exact() && device.communication.is_exact();
  }
  return rows;
}

std::vector<KernelRow> GpuStats::Kernels() const {
  std::vector<KernelRow> rows;
  rows.reserve(kernels_.size());
  for (const auto& [name, kernel] : kernels_) {
    KernelRow& row = rows.emplace_back(kernel.row);
    const auto most = std::ranges::max_element(
        kernel.by_span, {}, [](const auto& span) { return std::tie(span.second, span.first); });
    if (most != kernel.by_span.end()) row.launched_by = most->first;
  }
  std::ranges::sort(rows, [](const KernelRow& a, const KernelRow& b) {
    return std::tie(b.total_ns, a.name) < std::tie(a.total_ns, b.name);
  });
  return rows;
}

}  // namespace profctl::analysis
