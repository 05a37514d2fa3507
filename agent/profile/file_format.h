// The two forms that a profile's file takes. Each is a start, a body that grows, and an ending that
// says how things stand. Not thread-safe.

#ifndef PROFCTL_AGENT_PROFILE_FILE_FORMAT_H_
#define PROFCTL_AGENT_PROFILE_FILE_FORMAT_H_

#include <memory>
#include <string>
#include <string_view>

#include "trace/model/event.h"

namespace profctl::v1 {
class FileHeader;
class WorkerRecord;
}  // namespace profctl::v1

namespace profctl::profile {

class FileFormat {
 public:
  virtual ~FileFormat() = default;

  virtual std::string Start(const v1::FileHeader& header, const v1::WorkerRecord& worker) = 0;

  // `chunk` and `batch` hold the same events, and each format uses one of them.
  virtual void Add(std::string_view chunk, const trace::EventBatch& batch, std::string& body) = 0;

  virtual std::string Ending(const v1::WorkerRecord& worker) const = 0;
};

std::unique_ptr<FileFormat> MakeCaptureFormat();
std::unique_ptr<FileFormat> MakeChromeFormat();

}  // namespace profctl::profile

#endif  // PROFCTL_AGENT_PROFILE_FILE_FORMAT_H_
