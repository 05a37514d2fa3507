// Finds the workers at one IP address: the one on its port, or all of a bare host's.
// Not thread-safe.

#ifndef PROFCTL_CLIENT_DISCOVERY_PORT_SEARCH_H_
#define PROFCTL_CLIENT_DISCOVERY_PORT_SEARCH_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "client/discovery/address_choice.h"
#include "client/discovery/contact.h"
#include "client/discovery/pacer.h"
#include "client/discovery/port_probe.h"
#include "client/transport/targets.h"

namespace profctl::client {

class PortSearch {
 public:
  // The first three must outlive it.
  PortSearch(EventLoop& loop, Pacer& pacer, const Targets& targets, rpc::Address address);
  PortSearch(const PortSearch&) = delete;
  PortSearch& operator=(const PortSearch&) = delete;

  // Makes the calls that are due and have room. Without `may_scan`, it guesses no ports.
  void Advance(int64_t now_ns, bool may_scan);

  // Its first port has yet to answer, fail or be slow.
  bool fresh(int64_t now_ns) const;
  bool done() const;
  AddressSigns signs() const;

  // Once it is done. A host without workers gives one failure.
  std::vector<Contact> TakeContacts();

 private:
  struct Probe {
    Contact contact;
    std::optional<Pacer::Slot> slot;
    std::optional<Knock> knock;  // Before the call, where the port is a guess.
    bool started = false;
    bool answered = false;
  };

  bool scanning() const { return !address_.port && !listed_ && !host_down_; }
  void Scan(int64_t now_ns);
  void Start(uint16_t port, Probe& probe);
  void PollKnock(uint16_t port, Probe& probe, int64_t now_ns);
  void Call(uint16_t port, Probe& probe);
  void TakeAnswer(uint16_t port, v1::StatusResponse reply);
  void TakeFailure(uint16_t port, const absl::Status& error);
  void AskIfStock(Probe& probe);
  void KeepTellingFailures();

  EventLoop& loop_;
  Pacer& pacer_;
  const Targets& targets_;
  const rpc::Address address_;
  std::map<uint16_t, Probe> probes_;
  std::optional<int64_t> started_ns_;
  bool heard_ = false;   // Some attempt has ended.
  bool listed_ = false;  // A worker has said which ports are in use.
  bool host_down_ = false;
  // The scan has tried the ports up to the first of these, and may go on to the second.
  int scanned_port_ = rpc::kFirstPort;
  int scan_limit_ = rpc::kFirstPort + 1;
};

}  // namespace profctl::client

#endif  // PROFCTL_CLIENT_DISCOVERY_PORT_SEARCH_H_
