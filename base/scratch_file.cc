#include "base/scratch_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

namespace profctl {

ScratchFile MakeScratchFile(const std::string& folder) {
  std::string path = folder + "/.profctl-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) return {nullptr, std::fclose};
  unlink(path.c_str());
  return {fdopen(descriptor, "w+"), std::fclose};
}

}  // namespace profctl
