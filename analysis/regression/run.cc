#include "analysis/regression/run.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "analysis/summary/summary.h"
#include "analysis/summary/summary_json.h"
#include "base/status_macros.h"
#include "trace/file/capture_reader.h"

namespace profctl::analysis {
namespace {

using Json = nlohmann::json;

constexpr char kFirstByteOfCapture = '\x89';
constexpr size_t kMaxMebibytes = 128;
constexpr int kMaxDepth = 16;
constexpr double kMaxNumber = 9e18;
// The method of the source `pytorch` in a recording that overlaps the build of its callback.
constexpr std::string_view kBuildingMethod = "building";
constexpr std::string_view kNotSummary =
    "is neither a capture nor what `profctl summary --json` prints";

// The message is written to follow the file's name.
struct BadSummary : std::runtime_error {
  using std::runtime_error::runtime_error;
};

[[noreturn]] void RefuseField(std::string_view key, std::string_view wanted) {
  throw BadSummary(absl::StrCat("is damaged: `", key, "` must be ", wanted,
                                "; save it again with `profctl summary --json`"));
}

const Json& Field(const Json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end()) RefuseField(key, "there");
  return *found;
}

// Tools that rewrite JSON may turn any number into a double.
double AsNumber(const Json& value, const char* key, double least = 0) {
  if (!value.is_number() || value.get<double>() < least || value.get<double>() > kMaxNumber) {
    RefuseField(key, absl::StrCat("a number from ", least, " to ", kMaxNumber));
  }
  return value.get<double>();
}

std::string AsText(const Json& value, const char* key) {
  if (!value.is_string()) RefuseField(key, "text");
  return value.get<std::string>();
}

double Number(const Json& object, const char* key) { return AsNumber(Field(object, key), key); }

// Reads a number that is negative where it is unknown.
int64_t Id(const Json& object, const char* key) {
  return static_cast<int64_t>(AsNumber(Field(object, key), key, -kMaxNumber));
}

std::string Text(const Json& object, const char* key) { return AsText(Field(object, key), key); }

bool Flag(const Json& object, const char* key) {
  if (!Field(object, key).is_boolean()) RefuseField(key, "true or false");
  return Field(object, key).get<bool>();
}

const Json& List(const Json& object, const char* key) {
  if (!Field(object, key).is_array()) RefuseField(key, "a list");
  return Field(object, key);
}

// Whether a field that is null where it is unknown, or that an older summary lacks, has a value.
bool Has(const Json& object, const char* key) {
  return object.contains(key) && !Field(object, key).is_null();
}

std::vector<std::string> Texts(const Json& object, const char* key) {
  std::vector<std::string> texts;
  for (const Json& value : List(object, key)) texts.push_back(AsText(value, key));
  return texts;
}

std::vector<double> Batches(const Json& object, const char* key, size_t count, double least = 0) {
  if (List(object, key).size() != count) RefuseField(key, "as long as `batch_steps`");
  std::vector<double> numbers;
  for (const Json& value : List(object, key)) numbers.push_back(AsNumber(value, key, least));
  return numbers;
}

void ReadPerStep(const Json& per_step, Run& run) {
  const size_t batches = List(per_step, "batch_steps").size();
  run.batch_steps = Batches(per_step, "batch_steps", batches, /*least=*/1);
  run.batch_step_ns = Batches(per_step, "batch_step_ns", batches);
  run.batch_between_ns = Batches(per_step, "batch_between_ns", batches);
  if (batches > 0) run.slowest = Text(per_step, "slowest");
  for (const Json& op : List(per_step, "ops")) {
    run.ops[Text(op, "name")] = {
        .collective = Flag(op, "collective"),
        .self_ns = Number(op, "self_ns"),
        .slowest_self_ns = Number(op, "slowest_self_ns"),
        .max_total_ns = Number(op, "max_total_ns"),
        .batch_self_ns =
            Batches(op, "batch_self_ns", List(op, "batch_self_ns").empty() ? 0 : batches)};
  }
}

void ReadCpuTimes(const Json& worker, Run& run) {
  const auto add = [&run](const Json& times, double scale) {
    run.running_ns = std::max(run.running_ns, scale * Number(times, "running_ns"));
    run.preempted_ns.push_back(scale * Number(times, "preempted_ns"));
  };
  if (const Json& step = Field(worker, "step_time"); Has(step, "running_ns")) {
    // The split may cover only some of the steps.
    const double split_ns =
        Number(step, "running_ns") + Number(step, "preempted_ns") + Number(step, "blocked_ns");
    add(step, Number(step, "total_ns") / Number(worker, "steps") / std::max(split_ns, 1.0));
  } else if (Has(worker, "cpu_per_step")) {
    add(Field(worker, "cpu_per_step"), 1);
  }
}

void ReadSteps(const Json& worker, const std::string& label, Run& run) {
  const auto steps = static_cast<int64_t>(Number(worker, "steps"));
  if (steps == 0) return;
  ++run.workers;
  run.steps = std::max(run.steps, steps);
  run.hosts.insert(Text(worker, "host"));
  const Json& step = Field(worker, "step_time");
  run.fastest_step_ns = std::max(run.fastest_step_ns, Number(step, "min_ns"));
  run.median_step_ns = std::max(run.median_step_ns, Number(step, "p50_ns"));
  const double p99_ns = Number(step, "p99_ns");
  if (p99_ns > run.step_p99_ns.value) run.step_p99_ns = {p99_ns, label};
  ReadCpuTimes(worker, run);
}

void ReadMemory(const Json& worker, const std::string& label, Run& run) {
  for (const Json& allocator : List(worker, "allocators")) {
    const double bytes = Number(allocator, "peak_bytes");
    if (run.memory_bytes && bytes <= run.memory_bytes->value) continue;
    run.memory_bytes = {bytes, absl::StrCat(label, ", allocator ", Text(allocator, "name"))};
  }
  std::optional<double>& bound = run.memory_upper_bound_bytes;
  if (bound && Has(worker, "peak_upper_bound_bytes")) {
    bound = std::max(*bound, Number(worker, "peak_upper_bound_bytes"));
  } else {
    bound.reset();
  }
}

void ReadWorkers(const Json& workers, Run& run) {
  run.memory_upper_bound_bytes = 0;
  for (const Json& worker : workers) {
    const int64_t rank = Id(worker, "rank");
    const std::string label = rank >= 0 ? absl::StrCat("rank ", rank) : Text(worker, "address");
    run.world_size = std::max(run.world_size, Id(worker, "world_size"));
    ReadSteps(worker, label, run);
    ReadMemory(worker, label, run);
    if (worker.contains("sources")) {
      for (const Json& source : List(worker, "sources")) {
        run.was_building |= Text(source, "method") == kBuildingMethod;
      }
    }
    if (const Json& use = Field(worker, "time_use"); !use.is_null()) {
      ++run.judged_workers;
      run.waiting_ns += Number(use, "waiting_ns");
      run.transfer_ns += Number(use, "transfer_ns");
    }
  }
  const double steps = std::max(
      static_cast<double>(run.judged_workers) * static_cast<double>(run.judged_steps), 1.0);
  run.waiting_ns /= steps;
  run.transfer_ns /= steps;
}

Run ReadDocument(const Json& document) {
  if (!document.contains("schema") || !document.contains("verdict")) {
    throw BadSummary(std::string(kNotSummary));
  }
  if (const int64_t schema = Id(document, "schema"); schema != 1) {
    throw BadSummary(absl::StrCat("has schema ", schema, ", and this profctl reads 1; upgrade it"));
  }
  if (!document.contains("per_step")) {
    throw BadSummary(
        "has no `per_step`; make it from its capture with this version's `profctl summary --json`, "
        "and keep every field");
  }
  Run run{.losses = Texts(document, "losses")};
  if (!Flag(document, "complete") && run.losses.empty()) run.losses = {"it is not complete"};
  ReadPerStep(Field(document, "per_step"), run);
  const Json& verdict = Field(document, "verdict");
  run.judged_steps = static_cast<int64_t>(Number(verdict, "steps"));
  ReadWorkers(List(document, "workers"), run);
  if (run.batch_steps.empty()) run.steps = 0;
  if (document.contains("skipped_steps")) run.skipped_steps = Id(document, "skipped_steps");
  if (document.contains("categories")) {
    const std::vector<std::string> names = Texts(document, "categories");
    run.categories.emplace(names.begin(), names.end());
  }
  const std::string status = Text(verdict, "status");
  run.undecided = status != "healthy" && status != "slow";
  run.caveats = Texts(verdict, "caveats");
  if (Has(verdict, "noise_cost_ns")) run.noise_cost_ns = Number(verdict, "noise_cost_ns");
  if (Number(verdict, "cut_step_ns") > 0) {
    run.losses.emplace_back("a step that is far longer than the others crosses its edge");
  }
  if (status == "hung") run.losses.emplace_back("the job hangs in it");
  for (const Json& finding : List(document, "findings")) {
    if (Text(finding, "kind") == "hang" && run.hang.empty()) run.hang = Text(finding, "message");
    if (Text(finding, "kind") == "input_bound" || Text(finding, "kind") == "hang") continue;
    run.straggler_cost_ns += Number(finding, "cost_ns_per_step");
    run.findings.push_back(Text(finding, "message"));
    if (Text(finding, "kind") == "rotating_straggler") {
      run.rotating_cost_ns[Text(finding, "where")] += Number(finding, "cost_ns_per_step");
    }
  }
  return run;
}

// Keeps only what is read, so that another tool's large JSON takes no memory.
bool Keep(int depth, Json::parse_event_t event, const Json& parsed) {
  constexpr std::string_view kKeys[] = {"schema",  "complete",      "losses",
                                        "workers", "findings",      "per_step",
                                        "verdict", "skipped_steps", "categories"};
  const bool is_list = depth == 0 && event == Json::parse_event_t::array_start;
  if (is_list || depth > kMaxDepth) throw BadSummary(std::string(kNotSummary));
  if (depth != 1 || event != Json::parse_event_t::key) return true;
  return std::ranges::find(kKeys, parsed.get_ref<const std::string&>()) != std::end(kKeys);
}

template <typename Characters>
Json Parse(const Characters& text) {
  try {
    return Json::parse(text.begin(), text.end(), Keep);
  } catch (const Json::parse_error& error) {
    // Neither a byte-order mark nor white space is one of these.
    const auto first = std::ranges::find_if(text, [](auto c) { return c > ' ' && c <= '~'; });
    if (first == text.end() || *first != '{') throw BadSummary(std::string(kNotSummary));
    if (error.byte > text.size()) throw BadSummary("is cut short: its JSON does not end");
    const size_t before = std::max<size_t>(error.byte, 1) - 1;
    throw BadSummary(absl::StrCat("is not valid JSON, at line ",
                                  1 + std::count(text.begin(), text.begin() + before, '\n'),
                                  "; it must hold one document, and no warnings or other text"));
  } catch (const Json::out_of_range&) {
    throw BadSummary("is damaged: it has a number that is too large");
  }
}

// The parser itself skips a byte-order mark, and reads UTF-16, which PowerShell's `>` writes.
Json ParseBytes(std::string_view bytes) {
  if (absl::StripAsciiWhitespace(bytes).empty()) throw BadSummary("is empty");
  const bool big_endian = bytes.starts_with("\xfe\xff");
  if (!big_endian && !bytes.starts_with("\xff\xfe")) return Parse(bytes);
  std::u16string units(bytes.size() / 2, 0);
  const size_t size = units.size() * sizeof(char16_t);
  if (big_endian == (std::endian::native == std::endian::big)) {
    std::memcpy(units.data(), bytes.data(), size);
  } else {
    swab(bytes.data(), units.data(), static_cast<ssize_t>(size));
  }
  return Parse(units);
}

absl::StatusOr<std::string> SummarizeCapture(const std::string& path,
                                             const SummaryOptions& options) {
  ASSIGN_OR_RETURN(trace::CaptureReader reader, trace::CaptureReader::Open(path));
  ASSIGN_OR_RETURN(const Summary summary, Summarize(reader, options));
  return SummaryJson(summary, path);
}

absl::StatusOr<std::string> ReadSummary(const std::string& path, const SummaryOptions& options) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             std::fclose);
  if (file == nullptr) return absl::ErrnoToStatus(errno, absl::StrCat("cannot read ", path));
  std::string bytes;
  std::string block(1 << 16, 0);
  while (std::feof(file.get()) == 0) {
    bytes.append(block, 0, std::fread(block.data(), 1, block.size(), file.get()));
    if (std::ferror(file.get()) != 0) {
      return absl::ErrnoToStatus(errno, absl::StrCat("cannot read ", path));
    }
    if (bytes.starts_with(kFirstByteOfCapture)) return SummarizeCapture(path, options);
    if (bytes.size() > kMaxMebibytes << 20) {
      return absl::InvalidArgumentError(absl::StrCat(
          path, " is no capture, and is larger than a summary may be: ", kMaxMebibytes, " MiB"));
    }
  }
  return bytes;
}

}  // namespace

absl::StatusOr<Run> ReadRun(const std::string& path, uint32_t skip_steps,
                            const std::optional<std::string>& step_span) {
  const SummaryOptions options{.skip_steps = skip_steps, .step_span = step_span};
  ASSIGN_OR_RETURN(const std::string bytes, ReadSummary(path, options));
  try {
    Run run = ReadDocument(ParseBytes(bytes));
    run.path = path;
    return run;
  } catch (const BadSummary& error) {
    return absl::InvalidArgumentError(absl::StrCat(path, " ", error.what()));
  }
}

}  // namespace profctl::analysis
