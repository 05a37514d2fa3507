// What a span's name says about it. Imports and older captures have no wait events, so this table
// is how the model knows their waits.

#ifndef PROFCTL_ANALYSIS_MODEL_SPAN_ROLES_H_
#define PROFCTL_ANALYSIS_MODEL_SPAN_ROLES_H_

#include <cstdint>
#include <string_view>

#include "trace/model/event.h"

namespace profctl::analysis {

enum class SpanRole : uint8_t {
  kNone,
  kData,            // It gets a step's input, as "load_batch" and "DataLoader.next" do.
  kOperator,        // A framework's operator, which may launch work on a device.
  kBackward,        // Its thread runs a backward pass for the step's thread.
  kCollectiveWait,  // It waits for collectives, and does not say for which.
  kDeviceWait,      // It waits until a device has finished earlier work.
  kCollection,      // Of garbage.
  kCheckpoint,      // It saves one, as "checkpoint" and "save_model" do.
  kEvaluation,      // As "evaluation" and "validate" are.
};

// A counter: the share of a data loader's workers that are busy.
inline constexpr std::string_view kLoaderBusyCounter = "data_loader busy";

// The kind of PyTorch's DataLoader that a data span's name tells of.
enum class Loader : uint8_t { kUnknown, kSingleProcess, kWorkers };
Loader LoaderOf(std::string_view name);

SpanRole RoleOf(const trace::Name& name);

// Whether a thread of this name runs backward passes on a device.
bool IsBackwardThread(std::string_view name);
// Whether a thread of this name exists only in a process that uses CUDA.
bool IsCudaThread(std::string_view name);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_MODEL_SPAN_ROLES_H_
