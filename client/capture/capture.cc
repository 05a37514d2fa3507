#include "client/capture/capture.h"

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "base/status_macros.h"
#include "client/capture/coordinator.h"
#include "client/capture/request.h"
#include "client/discovery/discovery.h"
#include "client/transport/descriptors.h"
#include "trace/file/capture_writer.h"

namespace profctl::client {
namespace {

absl::StatusOr<Endpoints> FindEndpoints(EventLoop& loop, const CaptureOptions& options,
                                        const std::atomic<int>& interrupts) {
  // The limit is checked again after discovery, which shows how many workers bare hosts have.
  RETURN_IF_ERROR(CheckDescriptors(options.targets.addresses.size()));
  ASSIGN_OR_RETURN(std::vector<Contact> contacts,
                   Discover(loop, options.targets, interrupts, JobCount::kOne));
  RETURN_IF_ERROR(CheckDescriptors(contacts.size()));

  Endpoints found;
  for (Contact& contact : contacts) {
    const bool usable_stock = contact.stock && options.mode == Mode::kLive;
    (usable_stock ? found.stock_servers : found.agents).push_back(std::move(contact));
  }
  if (found.stock_servers.empty()) return found;
  if (options.num_steps > 0 && found.agents.empty()) {
    return absl::InvalidArgumentError(
        "--num-steps needs a profctl agent among the workers, since a stock profiler server tells "
        "of its steps only at the end; use --duration");
  }
  ASSIGN_OR_RETURN(found.folder, SharedFolder::Create(options.shared_dir));
  return found;
}

}  // namespace

CaptureResult Capture(const CaptureOptions& options, const std::atomic<int>& interrupts,
                      absl::FunctionRef<void(const CaptureProgress&)> report) {
  if (absl::Status checked = CheckOptions(options); !checked.ok()) return {checked};
  std::optional<trace::CaptureWriter> writer;
  if (options.mode != Mode::kStart) {
    absl::StatusOr<trace::CaptureWriter> created = trace::CaptureWriter::Create(options.path);
    if (!created.ok()) return {created.status()};
    writer.emplace(*std::move(created));
  }
  EventLoop loop;
  absl::StatusOr<Endpoints> endpoints = FindEndpoints(loop, options, interrupts);
  if (!endpoints.ok()) {
    if (writer) writer->Discard();
    return {endpoints.status()};
  }
  return Coordinate(options, interrupts, loop, writer ? &*writer : nullptr, *std::move(endpoints),
                    report);
}

}  // namespace profctl::client
