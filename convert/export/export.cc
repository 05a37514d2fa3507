#include "convert/export/export.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "convert/export/export_stream.h"
#include "convert/export/formats.h"

namespace profctl::trace {

std::vector<std::string> ExportFormats() {
  std::vector<std::string> names;
  for (const Format& format : kFormats) names.emplace_back(format.name);
  return names;
}

absl::Status Export(CaptureReader& reader, const Selection& selection, std::string_view format,
                    const std::string& path) {
  const Format* found = std::ranges::find(kFormats, format, &Format::name);
  if (found == std::end(kFormats)) {
    return absl::InvalidArgumentError(absl::StrCat("there is no format '", format, "'; use one of ",
                                                   absl::StrJoin(ExportFormats(), ", ")));
  }
  ASSIGN_OR_RETURN(ExportStream out, ExportStream::Create(path));
  RETURN_IF_ERROR(found->write(reader, selection, out));
  return out.Commit();
}

}  // namespace profctl::trace
