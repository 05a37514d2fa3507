// The lines of `watch --json`. docs/reference/json.md lists the fields. They are a public
// interface: add to them, and never change one.

#ifndef PROFCTL_CLIENT_WATCH_JSON_EVENTS_H_
#define PROFCTL_CLIENT_WATCH_JSON_EVENTS_H_

#include <cstdint>
#include <string>

#include "client/watch/incidents.h"
#include "client/watch/reading.h"
#include "client/watch/triggers.h"

namespace profctl::client::watch {

std::string StatusEvent(Readings readings, int64_t wall_ns);

std::string ServingEvent(const std::string& url, int64_t wall_ns);

// It is also the alert command's input.
std::string FindingEvent(const Incident& incident, bool has_begun, int64_t wall_ns);

// `path` is empty if the snapshot failed.
std::string SnapshotEvent(const Alarm& alarm, const analysis::Summary& summary,
                          const std::string& path, int64_t wall_ns);

}  // namespace profctl::client::watch

#endif  // PROFCTL_CLIENT_WATCH_JSON_EVENTS_H_
