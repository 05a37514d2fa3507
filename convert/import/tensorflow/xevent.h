// Says what an XSpace's events are, in profctl's kinds and arguments.

#ifndef PROFCTL_CONVERT_IMPORT_TENSORFLOW_XEVENT_H_
#define PROFCTL_CONVERT_IMPORT_TENSORFLOW_XEVENT_H_

#include <optional>
#include <string>
#include <string_view>

#include "convert/import/tensorflow/xplane.h"
#include "trace/model/event.h"
#include "trace/model/gpu.h"

namespace profctl::trace {

// Each of these appends the event's arguments to `args`, and returns its kind and name.

Name ReadHostEvent(const XEvent& event, std::string& args);
Name ReadStreamEvent(const XEvent& event, const GpuStream& stream, std::string& args);
// This one is for an event on any other line of a device.
Name ReadDeviceEvent(const XEvent& event, std::string& args);
// This one is for an event of an XSpace that profctl wrote.
Name ReadOwnEvent(const XEvent& event, std::string& args);

// Whether the name is XLA's or TensorFlow's op for a collective, on the host.
bool IsCollectiveOp(std::string_view name);

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_TENSORFLOW_XEVENT_H_
