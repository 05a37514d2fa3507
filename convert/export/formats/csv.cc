// RFC 4180 CSV: a header, then a row for each event.

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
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

// The character at the start of `text`, which is valid UTF-8 and not empty.
Utf8Character NextCharacter(std::string_view text) {
  return FirstCharacter(text).value_or(Utf8Character{.code = 0, .size = 1});
}

bool IsBlank(char32_t code) {
  return code <= ' ' || code == 0xa0 || (code >= 0x2000 && code <= 0x200b) || code == 0x202f ||
         code == 0x3000 || code == 0xfeff;
}

// A spreadsheet may trim a cell before it looks for a formula.
bool CouldBeFormula(std::string_view text) {
  if (text.find_first_of("\t\r") == 0) return true;
  while (!text.empty() && IsBlank(NextCharacter(text).code))
    text.remove_prefix(NextCharacter(text).size);
  return text.find_first_of("=+-@") == 0;
}

// Spells what a terminal would act on as `\uNNNN`, as JSON does. Tabs and line ends stay.
std::string SpellControls(std::string_view text) {
  if (std::ranges::all_of(text, absl::ascii_isprint)) return std::string(text);
  std::string spelled;
  while (!text.empty()) {
    const auto [code, size] = NextCharacter(text);
    const std::string_view character = text.substr(0, size);
    if (code == '\t' || code == '\r' || code == '\n' || ToTerminalText(character) == character) {
      spelled += character;
    } else {
      absl::StrAppendFormat(&spelled, "\\u%04x", static_cast<uint32_t>(code));
    }
    text.remove_prefix(size);
  }
  return spelled;
}

std::string QuoteCell(std::string text) {
  // In some locales a semicolon or a tab would start a new cell, and that could be a formula.
  if (text.find_first_of("\",\r\n;\t") == std::string::npos) return text;
  return absl::StrCat("\"", absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
}

// An apostrophe keeps a spreadsheet from running a cell, and marks the cells in which `\u` is an
// escape. Text that has its own gets another, so that a reader can always restore the original.
std::string TextCell(std::string_view bytes) {
  std::string text = ToNulFreeText(bytes);
  if (text.starts_with('\'') || CouldBeFormula(text) || SpellControls(text) != text) {
    text = "'" + SpellControls(absl::StrReplaceAll(text, {{R"(\u)", R"(\u005cu)"}}));
  }
  return QuoteCell(std::move(text));
}

std::string ArgsCell(Args args, DistinctArgs& distinct) {
  if (args.empty()) return "";
  distinct.Clear();
  distinct.Add(args);
  JsonWriter json(TypedJsonStyle());
  WriteArgs(distinct, json);
  return QuoteCell(SpellControls(json.text()));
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
