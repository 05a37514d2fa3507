// The field numbers and values of Perfetto's schema that the export uses, by message.

#ifndef PROFCTL_CONVERT_EXPORT_PERFETTO_SCHEMA_H_
#define PROFCTL_CONVERT_EXPORT_PERFETTO_SCHEMA_H_

#include <cstdint>

namespace profctl::trace::perfetto {

enum TracePacket : uint8_t {
  kTimestamp = 8,
  kSequenceId = 10,
  kTrackEvent = 11,
  kInternedData = 12,
  kSequenceFlags = 13,
  kTrackDescriptor = 60,
};
enum SequenceFlags : uint8_t { kStateCleared = 1, kNeedsState = 2 };
enum TrackDescriptor : uint8_t {
  kUuid = 1,
  kTrackName = 2,
  kProcess = 3,
  kThread = 4,
  kParentUuid = 5,
  kCounter = 8,
};
enum CounterDescriptor : uint8_t { kUnit = 3 };
enum CounterUnit : uint8_t { kSizeBytes = 3 };
enum ProcessDescriptor : uint8_t { kPid = 1, kProcessName = 6, kProcessLabels = 8 };
enum ThreadDescriptor : uint8_t { kThreadPid = 1, kTid = 2, kThreadName = 5 };
enum TrackEvent : uint8_t {
  kCategoryIids = 3,
  kDebugAnnotations = 4,
  kType = 9,
  kNameIid = 10,
  kTrackUuid = 11,
  kCategories = 22,
  kName = 23,
  kDoubleCounterValue = 44,
  kFlowIds = 47,
};
enum EventType : uint8_t { kBegin = 1, kEnd = 2, kInstant = 3, kCounterValue = 4 };
enum DebugAnnotation : uint8_t {
  kAnnotationNameIid = 1,
  kBoolValue = 2,
  kUintValue = 3,
  kIntValue = 4,
  kDoubleValue = 5,
  kStringValue = 6,
  kAnnotationName = 10,
};
enum InternedData : uint8_t { kEventCategories = 1, kEventNames = 2, kAnnotationNames = 3 };
enum InternedEntry : uint8_t { kIid = 1, kInternedText = 2 };

}  // namespace profctl::trace::perfetto

#endif  // PROFCTL_CONVERT_EXPORT_PERFETTO_SCHEMA_H_
