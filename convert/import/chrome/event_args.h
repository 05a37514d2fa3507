// Turns an event's "args" into a capture's arguments.

#ifndef PROFCTL_CONVERT_IMPORT_CHROME_EVENT_ARGS_H_
#define PROFCTL_CONVERT_IMPORT_CHROME_EVENT_ARGS_H_

#include <span>
#include <string>

#include "convert/import/chrome/json_object.h"

namespace profctl::trace::chrome {

// Shapes and types become kInputArg, and what a capture has a key for gets that key and type.
// Anything else is kept as it is. `numbered` says that a repeated key is spelled "input#2".
void AppendArgs(std::span<const Member> members, bool numbered, std::string& args);

// Appends the arguments of Kineto's "[memory]", and returns its allocator's name.
std::string AppendAllocation(std::span<const Member> members, std::string& args);

}  // namespace profctl::trace::chrome

#endif  // PROFCTL_CONVERT_IMPORT_CHROME_EVENT_ARGS_H_
