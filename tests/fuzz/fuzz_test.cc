// Feeds each fuzz target with mutations of its seeds. Run it from the root of the checkout.
//
//   fuzz_test                          every target, with the seed and the rounds of CI
//   fuzz_test TARGET|all SEED SECONDS  for longer
//   fuzz_test TARGET FILE              one input again
//
// Each input is saved before it runs, so whatever ends the process leaves it to be replayed.

#include <sys/resource.h>
#include <sys/time.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <iostream>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/log/globals.h"
#include "absl/strings/numbers.h"
#include "tests/fuzz/files.h"
#include "tests/fuzz/mutations.h"
#include "tests/fuzz/seeds.h"
#include "tests/fuzz/targets.h"

#ifdef __SANITIZE_ADDRESS__
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): ASan's own name.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "quarantine_size_mb=64:max_allocation_size_mb=1024:hard_rss_limit_mb=2048";
}
#endif

namespace profctl::fuzz {
namespace {

namespace fs = std::filesystem;

// For each input. The time is CPU time, so that a busy machine does not count.
constexpr int kMaxSeconds = 30;
constexpr size_t kMaxInputBytes = 1 << 20;
#ifdef __SANITIZE_ADDRESS__
constexpr int64_t kMaxResidentKib = 1024 << 10;
#else
constexpr int64_t kMaxResidentKib = 256 << 10;
#endif

struct Target {
  std::string_view name;
  int (*run)(const uint8_t* data, size_t size);
  Inputs Seeds::* seeds;
  void (*mutate)(Random&, std::string&);
  int rounds;  // In CI.
  bool gzips = false;
};

constexpr Target kTargets[] = {
    {"capture", FuzzCapture, &Seeds::captures, MutateCaptureFile, 50},
    {"chunks", FuzzChunks, &Seeds::chunks, MutateChunks, 1000},
    {"chrome", FuzzImport, &Seeds::json, MutateJson, 70},
    {"chrome_gzip", FuzzImport, &Seeds::json, MutateJson, 40, true},
    {"xspace", FuzzImport, &Seeds::xspaces, MutateMessage, 70},
    {"xspace_gzip", FuzzImport, &Seeds::xspaces, MutateMessage, 40, true},
    {"runmetadata", FuzzImport, &Seeds::run_metadata, MutateMessage, 70},
    {"dump", FuzzImport, &Seeds::captures, MutateCaptureFile, 40},
    {"reply", FuzzReply, &Seeds::replies, MutateMessage, 1000},
    {"reply_gzip", FuzzReply, &Seeds::replies, MutateMessage, 300, true},
    {"requests", FuzzRequests, &Seeds::requests, MutateFrames, 2000},
    {"workers", FuzzWorkerList, &Seeds::worker_lists, MutateHostList, 1000},
    {"hostfile", FuzzHostFile, &Seeds::host_files, MutateHostList, 1000},
};

int64_t PeakResidentKib() {
  const std::string status = ReadFile("/proc/self/status");
  return std::stoll(status.substr(status.find("VmHWM:") + 6));
}

// Returns whether the target took it.
bool Feed(const Target& target, const std::string& input) {
  const itimerval limit{.it_value = {.tv_sec = kMaxSeconds}};
  setitimer(ITIMER_PROF, &limit, nullptr);
  const int result = target.run(reinterpret_cast<const uint8_t*>(input.data()), input.size());
  Require(PeakResidentKib() < kMaxResidentKib, "a small input takes little memory");
  return result == 0;
}

void Fuzz(const Target& target, Inputs inputs, uint64_t seed, std::optional<double> seconds,
          const fs::path& saved) {
  constexpr size_t kMaxKept = 64;
  const size_t originals = inputs.size();
  for (const std::string& input : inputs) {
    WriteFile(saved, input);
    Require(Feed(target, input), "a target takes its seeds", target.name);
  }
  Random random(seed);
  // CPU time, so that targets which share a core each get their time.
  const auto elapsed = [start = std::clock()] {
    return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  };
  int64_t rounds = 0;
  int64_t taken = 0;
  for (; seconds ? elapsed() < *seconds : rounds < target.rounds; ++rounds) {
    std::string mutant = random.OneIn(2) ? inputs[random.Below(originals)] : random.Among(inputs);
    for (size_t left = 1 + random.Below(4); left > 0; --left) target.mutate(random, mutant);
    mutant.resize(std::min(mutant.size(), kMaxInputBytes));
    std::string input = mutant;
    if (target.gzips) Gzip(random, input);
    WriteFile(saved, input);
    if (!Feed(target, input)) continue;
    ++taken;
    // Some that were taken are mutated further, so that faults can meet.
    if (mutant.size() > kMaxInputBytes / 16) continue;
    if (inputs.size() < originals + kMaxKept) inputs.emplace_back();
    (inputs.back().empty() ? inputs.back() : inputs[originals + random.Below(kMaxKept)]) = mutant;
  }
  std::cerr << target.name << ": " << rounds << " inputs, " << taken << " past the parser, "
            << elapsed() << " s\n";
  Require(taken >= rounds / 5, "a fifth of the inputs get past the parser", target.name);
}

// Bazel keeps what a test leaves in the first of these.
fs::path MakeFolder() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread.
  const char* kept = std::getenv("TEST_UNDECLARED_OUTPUTS_DIR");
  std::string folder =
      fs::absolute(kept != nullptr ? kept : fs::temp_directory_path()) / "fuzz-XXXXXX";
  Require(mkdtemp(folder.data()) != nullptr, "can make", folder);
  return folder;
}

int Usage() {
  std::cerr << "usage: fuzz_test [TARGET|all SEED SECONDS] | [TARGET FILE]\nThe targets are:";
  for (const Target& target : kTargets) std::cerr << ' ' << target.name;
  std::cerr << '\n';
  return 2;
}

int Main(std::span<char*> words) {
  const std::string_view name = words.empty() ? "all" : words[0];
  const Target* only = std::ranges::find(kTargets, name, &Target::name);
  const bool is_all = name == "all";
  const bool replays = words.size() == 2;
  uint64_t seed = 1;
  std::optional<double> seconds;
  if (words.size() == 1 || words.size() > 3 || (is_all ? replays : only == std::end(kTargets)) ||
      (words.size() == 3 &&
       !(absl::SimpleAtoi(words[1], &seed) && absl::SimpleAtod(words[2], &seconds.emplace())))) {
    return Usage();
  }
  if (seconds && is_all) *seconds /= std::size(kTargets);
#ifndef __SANITIZE_ADDRESS__
  // Stops an input that would take the machine's memory before it could be measured.
  const rlimit memory{uint64_t{2} << 30, uint64_t{2} << 30};
  setrlimit(RLIMIT_AS, &memory);
#endif
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);  // Protobuf logs each bad string.
  const std::string replayed = replays ? ReadFile(words[1]) : "";
  const fs::path root = fs::current_path();
  const fs::path folder = MakeFolder();
  fs::current_path(folder);
  if (replays) {
    std::cerr << (Feed(*only, replayed) ? "taken\n" : "refused\n");
  } else {
    std::cerr << "After a failure, the input is in " << folder.string() << "/TARGET.input\n";
    const Seeds seeds = MakeSeeds(root);
    for (const Target& target : is_all ? std::span<const Target>(kTargets) : std::span(only, 1)) {
      const std::string saved = std::string(target.name) + ".input";
      Fuzz(target, seeds.*target.seeds, seed, seconds, saved);
      fs::remove(saved);
    }
  }
  fs::current_path(root);
  fs::remove_all(folder);
  return 0;
}

}  // namespace
}  // namespace profctl::fuzz

int main(int argc, char** argv) try {
  return profctl::fuzz::Main(std::span(argv, argc).subspan(1));
} catch (const std::exception& error) {
  std::cerr << "broken: " << error.what() << '\n';
  return 1;
}
