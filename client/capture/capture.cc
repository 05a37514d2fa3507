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

absl::StatusOr<Participants> FindParticipants(EventLoop& loop, const CaptureOptions& options,
                                              const std::atomic<int>& interrupts) {
  // Before, for the addresses, and again once it is known how many workers bare hosts have.
  if (absl::Status room = CheckDescriptors(options.targets.addresses.size()); !room.ok())
    return room;
  ASSIGN_OR_RETURN(std::vector<Contact> contacts,
                   Discover(loop, options.targets, interrupts, JobCount::kOne));
  RETURN_IF_ERROR(CheckDescriptors(contacts.size()));

  Participants found;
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
  ASSIGN_OR_RETURN(std::unique_ptr<SharedFolder> folder, SharedFolder::Create(options.shared_dir));
  found.folder = std::move(folder);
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
  absl::StatusOr<Participants> participants = FindParticipants(loop, options, interrupts);
  if (!participants.ok()) {
    if (writer) writer->Discard();
    return {participants.status()};
  }
  return Coordinate(options, interrupts, loop, writer ? &*writer : nullptr,
                    *std::move(participants), report);
}

}  // namespace profctl::client
