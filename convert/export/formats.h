// The table of export formats. To add one, write its function in a new file in formats/ and list
// it here.

#ifndef PROFCTL_CONVERT_EXPORT_FORMATS_H_
#define PROFCTL_CONVERT_EXPORT_FORMATS_H_

#include <string_view>

#include "absl/status/status.h"
#include "convert/export/export_stream.h"
#include "trace/file/capture_reader.h"

namespace profctl::trace {

// Writes the selected events to `out`. The caller commits it.
using Converter = absl::Status(CaptureReader& reader, const Selection& selection,
                               ExportStream& out);

Converter WritePerfetto, WriteChrome, WriteRunMetadata, WriteXSpace, WritePprof, WriteCsv;

struct Format {
  std::string_view name;
  Converter* write;
};

inline constexpr Format kFormats[] = {
    {"perfetto", WritePerfetto}, {"chrome", WriteChrome}, {"runmetadata", WriteRunMetadata},
    {"xspace", WriteXSpace},     {"pprof", WritePprof},   {"csv", WriteCsv},
};

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_EXPORT_FORMATS_H_
