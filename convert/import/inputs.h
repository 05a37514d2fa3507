// Finds the files to import, recognises each by its content, and has its importer read it.

#ifndef PROFCTL_CONVERT_IMPORT_INPUTS_H_
#define PROFCTL_CONVERT_IMPORT_INPUTS_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "convert/import/common/sink.h"
#include "convert/import/remarks.h"

namespace profctl::trace {

struct Input {
  std::string path;
  bool named = false;  // Otherwise it was found in a folder.
};

// Each file once, and the named ones first. Fails if `output` would replace one.
absl::StatusOr<std::vector<Input>> ListInputs(const std::vector<std::string>& paths,
                                              const std::string& output);

struct InputsRead {
  size_t named_files = 0;  // The sink's first so many files were named by the user.
  Remarks remarks;
};

// Fails if a named file cannot be used, or if none can.
absl::StatusOr<InputsRead> ReadInputs(std::vector<Input> inputs, ImportSink& sink);

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_IMPORT_INPUTS_H_
