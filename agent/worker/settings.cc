#include "agent/worker/settings.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "agent/record/event_record.h"
#include "base/status_macros.h"
#include "preload/handover.h"
#include "rpc/token.h"

namespace profctl::agent {
namespace {

constexpr uint32_t kDefaultBufferMb = 64;
constexpr uint32_t kMaxBufferMb = 65536;

struct Launcher {
  const char* rank;
  const char* world_size;
};

// Innermost first: torchrun or mpirun may run inside a Slurm job, whose numbers are then not ranks.
constexpr Launcher kLaunchers[] = {
    {"RANK", "WORLD_SIZE"},   {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"}, {"SLURM_PROCID", "SLURM_NTASKS"},
    {"PMIX_RANK", ""},
};

// Outermost first: a torchrun that makes up its own run id makes a different one on each host.
constexpr const char* kJobVariables[] = {"PROFCTL_JOB", "SLURM_JOB_ID", "TORCHELASTIC_RUN_ID",
                                         "PMIX_NAMESPACE", "PMI_JOBID"};

// What torchrun sets TORCHELASTIC_RUN_ID to if it has no --rdzv-id and does not make one up.
constexpr std::string_view kDefaultRunId = "none";

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): the caller's thread.
  return value != nullptr ? absl::StripAsciiWhitespace(value) : "";
}

int32_t NumberOrUnknown(const char* name) {
  int32_t number = 0;
  return absl::SimpleAtoi(Variable(name), &number) && number >= 0 ? number : -1;
}

// Slurm gives a batch script, and salloc's shell, the variables of task 0 of the whole allocation,
// though no other task runs. Only the tasks that srun starts have a step's number.
bool IsLoneSlurmProcess() {
  return NumberOrUnknown("SLURM_PROCID") == 0 && !Variable("SLURM_JOB_ID").empty() &&
         NumberOrUnknown("SLURM_STEP_ID") < 0;
}

trace::Origin ReadOrigin() {
  // The folder's name ends in so many random characters. The rest is a path of the user's.
  constexpr size_t kRandomBytes = 6;
  const std::string_view folder = Variable(preload::kFolderVariable);
  return {.master_port = std::max(NumberOrUnknown("MASTER_PORT"), 0),
          .run = std::string(folder.substr(folder.size() - std::min(folder.size(), kRandomBytes))),
          .parent_pid = getppid()};
}

agent::Identity LauncherIdentity() {
  Identity identity{.origin = ReadOrigin()};
  for (const Launcher& launcher : kLaunchers) {
    identity.rank = NumberOrUnknown(launcher.rank);
    if (identity.rank < 0) continue;
    const bool is_alone = launcher.rank == std::string_view("SLURM_PROCID") && IsLoneSlurmProcess();
    if (!is_alone) identity.world_size = NumberOrUnknown(launcher.world_size);
    break;
  }
  for (const char* name : kJobVariables) {
    const std::string_view job = Variable(name);
    if (job.empty() || job == kDefaultRunId) continue;
    identity.job = job;
    break;
  }
  // torchrun gives every rank on every host the same port. The master's address is left out, since
  // each host may spell it differently.
  if (identity.job.empty() && Variable("TORCHELASTIC_RUN_ID") == kDefaultRunId &&
      identity.origin.master_port > 0) {
    identity.job = absl::StrCat("torchrun-", identity.origin.master_port);
  }
  return identity;
}

absl::StatusOr<size_t> MemoryBytes(uint32_t given_mb) {
  std::string text =
      given_mb != 0 ? absl::StrCat(given_mb) : std::string(Variable("PROFCTL_BUFFER_MB"));
  uint32_t mb = kDefaultBufferMb;
  if (!text.empty() && (!absl::SimpleAtoi(text, &mb) || mb == 0 || mb > kMaxBufferMb)) {
    return absl::InvalidArgumentError(
        absl::StrCat(given_mb != 0 ? "buffer_mb" : "PROFCTL_BUFFER_MB", " is '", text,
                     "', and must be a whole number from 1 to ", kMaxBufferMb));
  }
  return size_t{mb} << 20;
}

absl::StatusOr<uint32_t> FlightCategories(uint32_t given, bool dumps) {
  constexpr uint32_t kOn = trace::kStepCategory | trace::kKernelCategory | trace::kInstantCategory;
  constexpr uint32_t kWithOps = kOn | trace::kOperatorCategory;
  if (given > PROFCTL_FLIGHT_OPS) {
    return absl::InvalidArgumentError(absl::StrCat("flight_recorder cannot be ", given));
  }
  const std::string_view text = Variable("PROFCTL_FLIGHT_RECORDER");
  if (!text.empty() && text != "0" && text != "1" && text != "ops") {
    return absl::InvalidArgumentError(
        absl::StrCat("PROFCTL_FLIGHT_RECORDER is '", text, "', and must be 0, 1 or ops"));
  }
  if (given == PROFCTL_FLIGHT_OPS || text == "ops") return kWithOps;
  return given == PROFCTL_FLIGHT_ON || text == "1" || (dumps && text != "0") ? kOn : 0;
}

// The program may have been built against an older header than this library, or a newer one.
absl::StatusOr<profctl_options> KnownFields(const profctl_options& given) {
  constexpr size_t kFirstSize = offsetof(profctl_options, dump_dir) + sizeof given.dump_dir;
  constexpr size_t kMaxSize = 4096;
  if (given.size < kFirstSize || given.size > kMaxSize) {
    return absl::InvalidArgumentError("profctl_options.size must be sizeof(profctl_options)");
  }
  profctl_options known{};
  const std::string_view bytes(reinterpret_cast<const char*>(&given), given.size);
  if (bytes.find_first_not_of('\0', sizeof known) != std::string_view::npos) {
    return absl::InvalidArgumentError(
        "profctl_options sets a field that this libprofctl does not know; upgrade the library");
  }
  std::memcpy(&known, bytes.data(), std::min(bytes.size(), sizeof known));
  // A C program leaves the fields that it does not name at zero, which here means unset.
  if (known.world_size == 0) {
    known.world_size = -1;
    if (known.rank == 0) known.rank = -1;
  }
  return known;
}

}  // namespace

absl::StatusOr<Settings> ReadSettings(const profctl_options* options) {
  constexpr profctl_options kNone{.size = sizeof kNone, .rank = -1, .world_size = -1};
  if (options == nullptr) options = &kNone;
  ASSIGN_OR_RETURN(const profctl_options known, KnownFields(*options));
  options = &known;
  ASSIGN_OR_RETURN(std::string token, rpc::LoadToken(View(options->token)));
  ASSIGN_OR_RETURN(const size_t memory_bytes, MemoryBytes(options->buffer_mb));
  std::string_view dump_dir = View(options->dump_dir);
  if (dump_dir.empty()) dump_dir = Variable("PROFCTL_DUMP_DIR");
  ASSIGN_OR_RETURN(const uint32_t flight_categories,
                   FlightCategories(options->flight_recorder, !dump_dir.empty()));
  std::string_view listen = View(options->listen);
  if (listen.empty()) listen = Variable("PROFCTL_LISTEN");
  const std::string_view summaries = Variable("PROFCTL_STEP_SUMMARIES");
  if (!summaries.empty() && summaries != "0" && summaries != "1") {
    return absl::InvalidArgumentError(
        absl::StrCat("PROFCTL_STEP_SUMMARIES is '", summaries, "', and must be 0 or 1"));
  }
  const int32_t slurm_job = NumberOrUnknown("SLURM_JOB_ID");
  return Settings{.listen = std::string(listen.empty() ? "127.0.0.1" : listen),
                  .token = std::move(token),
                  .token_file = rpc::TokenFile(View(options->token)),
                  .tls = rpc::ReadTlsPaths(),
                  .insecure = options->insecure != 0 || Variable("PROFCTL_INSECURE") == "1",
                  .memory_bytes = memory_bytes,
                  .flight_categories = flight_categories,
                  .dump_dir = std::string(dump_dir),
                  .step_summaries = summaries != "0",
                  .slurm_job = slurm_job > 0 ? std::to_string(slurm_job) : "",
                  .given = {.job = std::string(View(options->job)),
                            .role = std::string(View(options->role)),
                            .rank = options->rank,
                            .world_size = options->world_size},
                  .launcher = LauncherIdentity()};
}

}  // namespace profctl::agent
