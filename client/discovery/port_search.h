// Finds the workers at one IP address: the one on its port, or all that a bare host has. A bare
// host is scanned until one worker answers, and that worker lists the others. Not thread-safe.

#ifndef PROFCTL_CLIENT_DISCOVERY_PORT_SEARCH_H_
#define PROFCTL_CLIENT_DISCOVERY_PORT_SEARCH_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/discovery/address_choice.h"
#include "client/discovery/port_probe.h"
#include "client/discovery/search_context.h"

namespace profctl::client {

class PortSearch {
 public:
  // Which ports Advance may start new attempts on.
  enum class Scope : uint8_t { kNoPorts, kKnownPorts, kAllPorts };

  // `context` must outlive the search.
  PortSearch(SearchContext& context, rpc::Address address);
  PortSearch(const PortSearch&) = delete;
  PortSearch& operator=(const PortSearch&) = delete;

  // Starts the attempts that are due. Their answers arrive when the loop runs. Returns false if the
  // pacer had no room for some of them.
  bool Advance(int64_t now_ns, Scope scope);

  // Whether the first attempt has yet to end or to become slow.
  bool fresh(int64_t now_ns) const;
  AddressState state() const;

  // For a search that asks once. A host without workers gives one failure.
  bool done() const;
  std::vector<Contact> TakeContacts();

  // The rest is for a search that polls.

  // Whether a port has yet to answer or fail for the first time.
  bool searching() const;
  // Whether a worker is answering.
  bool live() const;
  // Sets the host in the contacts' addresses, which is the name or the IP address.
  void ShowAs(const std::string& host);
  // Marks the workers whose answers are overdue as timed out. Call it before List.
  void MarkSilent(int64_t now_ns);
  // This process was paused until now, so the time so far does not count against the workers.
  void ResetSilence(int64_t now_ns);
  // Adds the workers that `filter` wants, or all if it is null. A host with none adds its failure.
  void List(const JobFilter* filter, std::vector<const Contact*>& contacts) const;
  // Drops the workers of a bare host that are unreachable and have been replaced.
  void Forget(absl::FunctionRef<bool(const Contact&)> is_replaced);

 private:
  struct Port {
    Contact contact;
    bool has_worker = false;          // Otherwise the port is a guess.
    bool asking = false;              // An attempt is under way.
    bool connected = false;           // The connection has carried an answer.
    bool tokenless = false;           // The connection does without the command's token.
    bool paused = false;              // This process was paused during the attempt.
    int64_t next_ns = 0;              // When the next attempt is due.
    std::optional<Pacer::Slot> slot;  // Held by an attempt that has to connect.
    std::optional<PortProbe> probe;   // Comes before the call, if the port is a guess.
  };

  bool bare() const { return !address_.port; }
  bool scanning() const { return bare() && !listed_ && !host_down_; }
  Port& Add(uint16_t number);
  bool PrepareRescan(int64_t now_ns);
  void Scan(int64_t now_ns);
  void Start(Port& port);
  void PollProbe(Port& port, int64_t now_ns);
  void Connect(Port& port, bool tokenless);
  void Call(Port& port);
  void TakeReply(Port& port, int64_t asked_ns, absl::StatusOr<v1::StatusResponse> reply);
  void EndAttempt(Port& port);
  void TakeAnswer(Port& port, int64_t asked_ns, v1::StatusResponse reply);
  void TakeSiblings(const v1::StatusResponse& reply);
  void TakeFailure(Port& port, const absl::Status& error);
  void ExtendScan(int replied_port);
  void AskIfStock(Port& port);
  void KeepMostUsefulFailures();
  bool AwaitsFirstWorker(int64_t now_ns) const;
  bool IsStranger(const Contact& contact) const;

  SearchContext& context_;
  rpc::Address address_;
  std::map<uint16_t, Port> ports_;
  std::optional<Contact> awaited_;  // List gives it for the host while AwaitsFirstWorker.
  std::optional<int64_t> started_ns_;
  bool attempt_ended_ = false;
  bool listed_ = false;  // A worker has said which ports are in use.
  bool host_down_ = false;
  // The scan has tried the ports up to `scanned_port_`, and may go on to `scan_limit_`.
  int scanned_port_ = rpc::kFirstPort;
  int scan_limit_ = rpc::kFirstPort + 1;
  uint64_t full_scans_ = 0;
  int64_t next_scan_ns_ = 0;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_PORT_SEARCH_H_
