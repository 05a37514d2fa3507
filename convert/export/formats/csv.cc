// RFC 4180 CSV: a header, then a row for each event.

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "convert/export/encoding/distinct_args.h"
#include "convert/export/encoding/json_args.h"
#include "convert/export/encoding/labels.h"
#include "convert/export/formats.h"
#include "convert/export/linked_reading.h"
#include "trace/stats/op_stats.h"

namespace profctl::trace {
namespace {

constexpr std::string_view kHeader =
    "rank,worker,thread,kind,name,start_ns,duration_ns,self_ns,depth,cut,args,"
    "parent,running_ns,preempted_ns,blocked_ns\r\n";

std::string TextCell(std::string_view bytes) {
  std::string text = ToNulFreeText(bytes);
  // A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. Text
  // that has its own gets another, so that removing one always gives the original.
  if (text.find_first_of("=+-@\t\r'") == 0) text.insert(0, 1, '\'');
  // In some locales a semicolon or a tab would start a new cell, and that could be a formula.
  if (text.find_first_of("\",\r\n;\t") == std::string::npos) return text;
  return absl::StrCat("\"", absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
}

std::string ArgsCell(Args args, DistinctArgs& distinct) {
  if (args.empty()) return "";
  distinct.Clear();
  distinct.Add(args);
  JsonWriter json(TypedJsonStyle());
  WriteArgs(distinct, json);
  return TextCell(json.text());
}

void WriteRows(const WorkerInfo& worker, const EventBatch& batch, ExportStream& out) {
  const std::string worker_cells = absl::StrCat(worker.rank >= 0 ? absl::StrCat(worker.rank) : "",
                                                ",", TextCell(worker.address), ",");
  std::vector<std::string> track_cells;
  track_cells.reserve(batch.tracks.size());
  for (const Track& track : batch.tracks) track_cells.push_back(TextCell(TrackLabel(track)));
  std::vector<std::string> name_cells;
  name_cells.reserve(batch.names.size());
  for (const Name& name : batch.names) name_cells.push_back(TextCell(name.text));

  DistinctArgs args;
  std::string row;
  for (const Event& event : batch.events) {
    row.clear();
    absl::StrAppend(&row, worker_cells, track_cells[event.track], ",",
                    KindName(batch.names[event.name].kind), ",", name_cells[event.name], ",",
                    event.start_ns, ",", event.duration_ns(), ",", event.self_ns, ",", event.depth,
                    ",", CutLabel(event), ",", ArgsCell(event.args, args), ",");
    if (event.parent != kNoName) row += name_cells[event.parent];
    if (event.has_split) {
      const TimeSplit split = TimeSplit::Of(event);
      absl::StrAppend(&row, ",", split.running_ns, ",", split.preempted_ns, ",", split.blocked_ns);
    } else {
      row += ",,,";
    }
    row += "\r\n";
    out.Write(row);
  }
}

}  // namespace

absl::Status WriteCsv(CaptureReader& reader, const Selection& selection, ExportStream& out) {
  out.Write(kHeader);
  return ReadLinked(reader, selection, [&](const EventBatch& batch, auto /*launches*/) {
    WriteRows(reader.info().workers[batch.worker], batch, out);
    return out.status();
  });
}

}  // namespace profctl::trace
