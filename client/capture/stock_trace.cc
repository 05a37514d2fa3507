#include "client/capture/stock_trace.h"

#include <filesystem>
#include <memory>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "convert/import/tensorflow/fields.h"
#include "convert/import/tensorflow/message_file.h"

namespace profctl::client {

std::optional<std::string_view> FindXSpace(std::string_view reply) {
  constexpr uint32_t kXSpaceField = 8;  // Of TfProfileResponse.
  const trace::Field field = trace::FindField(reply, kXSpaceField);
  return field.sized ? std::optional(field.bytes) : std::nullopt;
}

absl::StatusOr<StockTrace> ReadStockTrace(absl::Cord reply, const std::string& path,
                                          const std::string& folder,
                                          const std::atomic<bool>& cancelled) {
  std::optional<std::string_view> message = FindXSpace(reply.Flatten());
  std::unique_ptr<trace::MessageFile> file;
  if (!message) {
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(std::filesystem::symlink_status(path, ignored))) {
      return absl::NotFoundError("is neither in its reply nor in the shared folder");
    }
    absl::StatusOr<std::unique_ptr<trace::MessageFile>> opened =
        trace::MessageFile::Open(path, folder);
    if (!opened.ok()) {
      return absl::DataLossError(absl::StrCat("cannot be read: ", opened.status().message()));
    }
    file = *std::move(opened);
    message = file->bytes();
  }
  trace::Conversion conversion(folder, [&] {
    if (file != nullptr) file->Release();
    return !cancelled;
  });
  RETURN_IF_ERROR(trace::ReadXSpace(*message, conversion));
  if (conversion.workers().size() > 1) return absl::DataLossError("is of several processes");
  StockTrace result{conversion.workers().front()};
  const absl::Status finished = conversion.Finish(
      [&](uint32_t /*worker*/, std::string_view chunk) { result.chunks.emplace_back(chunk); });
  if (!finished.ok()) {
    return absl::DataLossError(absl::StrCat("cannot be sorted: ", finished.message()));
  }
  result.events = conversion.events();
  result.categories = conversion.categories();
  result.notes = conversion.notes();
  result.losses = conversion.losses();
  return result;
}

}  // namespace profctl::client
