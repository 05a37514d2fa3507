// Writes Chrome's trace event format, one record to a line, for both `profctl export` and the
// agent's own profile. A file is kChromeStart, the records with commas between them, and
// ChromeEnding. Each caller chooses its ids and names, and where the commas go.
//
//   ChromeWriter chrome(",\n");
//   out.Write(chrome.Begin(PhaseOf(kind), name, category).Owner(pid, tid).Times(kind,
//   event).End());
//
// Not thread-safe.

#ifndef PROFCTL_CONVERT_EXPORT_ENCODING_CHROME_WRITER_H_
#define PROFCTL_CONVERT_EXPORT_ENCODING_CHROME_WRITER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/json_writer.h"
#include "convert/export/encoding/distinct_args.h"
#include "trace/model/event.h"

namespace profctl::trace {

inline constexpr std::string_view kChromeStart = R"({"traceEvents":[)";

// Kineto names a step with this and its number.
inline constexpr std::string_view kProfilerStepPrefix = "ProfilerStep#";
// The category of the second record that each step has in the export of one rank, under the name
// that Kineto would give it.
inline constexpr std::string_view kStepCopyCategory = "profiler_step";

std::string ChromeEnding(int64_t start_wall_ns, std::span<const std::string> losses,
                         std::string_view written_by = "");

// A record's "ph", and the member that qualifies some phases, such as an instant's scope.
struct ChromePhase {
  std::string_view code;
  std::string_view key;
  std::string_view value;
};

constexpr bool IsChromeCounter(Kind kind) {
  return kind == Kind::kCounter || kind == Kind::kProcessCounter || kind == Kind::kGpuCounter ||
         kind == Kind::kAllocation;
}

// `scope` is an instant's: "t" for its thread, "p" for its process or "g" for global.
constexpr ChromePhase PhaseOf(Kind kind, std::string_view scope = "t") {
  if (IsChromeCounter(kind)) return {"C"};
  return IsInstant(kind) ? ChromePhase{"i", "s", scope} : ChromePhase{"X"};
}

class ChromeWriter {
 public:
  // Every record starts with `prefix`, which must outlive the writer.
  explicit ChromeWriter(std::string_view prefix, JsonStyle style = {})
      : prefix_(prefix), json_(style) {}

  ChromeWriter& Begin(const ChromePhase& phase, std::string_view name, std::string_view category);
  // Begins a record as a copy of json() from an earlier one, which spares escaping its name again.
  ChromeWriter& Resume(const JsonWriter& start) {
    json_ = start;
    return *this;
  }
  ChromeWriter& Owner(uint64_t pid, std::optional<uint64_t> tid);
  ChromeWriter& Time(std::string_view key, int64_t ns);
  // Writes "ts", and "dur" for a span.
  ChromeWriter& Times(Kind kind, const Event& event);

  // The record's arguments. Callers add to them between Begin and End.
  DistinctArgs& args() { return args_; }
  // Adds the arguments that say where a span was cut and what a sample's stack was.
  void AddCutAndStack(const Name& name, const Event& event);

  // For members that only one kind of record has.
  JsonWriter& json() { return json_; }

  // These two return the record, which is valid until the next one begins.
  std::string_view End();
  std::string_view Metadata(std::string_view name, uint64_t pid, std::optional<uint64_t> tid,
                            const Arg& arg);

 private:
  std::string_view prefix_;
  JsonWriter json_;
  DistinctArgs args_;
};

}  // namespace profctl::trace

#endif  // PROFCTL_CONVERT_EXPORT_ENCODING_CHROME_WRITER_H_
