#include "agent/os/background_thread.h"

#include <semaphore.h>

#include <cerrno>
#include <cstdlib>
#include <exception>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "agent/os/credentials.h"
#include "agent/os/descriptor_table.h"
#include "agent/os/keeper.h"
#include "agent/os/thread_locals.h"
#include "agent/os/thread_setup.h"

namespace profctl::agent {
namespace {

constexpr size_t kStackBytes = 512 << 10;
// Other people's code may expect Linux's usual stack.
constexpr size_t kForeignStackBytes = 8 << 20;
// Each try fails only if the job changes its user at that moment.
constexpr int kLaunchTries = 100;

// It lives on the starter's stack, so the thread must not touch it after posting `ready`.
struct Launch {
  const char* name;
  ThreadKind kind;
  bool leaves_jobs_table;
  bool has_own_table;
  std::function<void()>* body;
  bool has_copy = false;
  int error = 0;
  sem_t ready{};
  // With `has_copy`, the starter sets these once glibc knows of the thread.
  Credentials credentials;
  sem_t has_credentials{};
};

void Await(sem_t& semaphore) {
  while (sem_wait(&semaphore) != 0) continue;
}

void* RunBackgroundThread(void* argument) {
  Launch& launch = *static_cast<Launch*>(argument);
  pthread_setname_np(pthread_self(), launch.name);
  ReleaseThreadLocalPages();
  if (launch.leaves_jobs_table) launch.error = LeaveJobsTable(launch.has_copy);
  if (launch.has_own_table) NoteOwnTable();
  if (launch.has_copy) {
    Await(launch.has_credentials);
    if (!ResumeCredentialChanges(launch.credentials)) launch.error = ESTALE;
  }
  if (launch.error == 0 && launch.kind != ThreadKind::kDormant && !PrepareToAllocate()) {
    launch.error = ENOMEM;
  }
  if (launch.error != 0) {
    sem_post(&launch.ready);
    return nullptr;
  }
  const AgentThreadScope counted;
  const std::function<void()> body = std::move(*launch.body);
  sem_post(&launch.ready);
  try {
    body();
  } catch (const std::exception&) {
    return nullptr;
  }
  return nullptr;
}

// Returns 0 or an error number. The caller holds the keeper.
int TryLaunch(Launch launch, pthread_t& thread) {
  const bool foreign = launch.kind == ThreadKind::kJobsDescriptors;
  sem_init(&launch.ready, 0, 0);
  sem_init(&launch.has_credentials, 0, 0);
  int error = 0;
  const auto create = [&] {
    error = CreateThread(foreign ? kForeignStackBytes : kStackBytes, RunBackgroundThread, &launch,
                         thread);
  };
  const SignalsBlocked blocked;
  if (foreign && HasOwnTable()) {
    if (!RunOnKeeper(create)) return ECANCELED;
  } else if (!launch.leaves_jobs_table) {
    create();
  } else if (const int failed = CreateForOwnTable(create, launch.has_copy); failed != 0) {
    return failed;
  }
  if (error != 0) return error;
  if (launch.has_copy) {
    launch.credentials = Credentials::OfThisThread();
    sem_post(&launch.has_credentials);
  }
  Await(launch.ready);
  if (launch.error != 0) pthread_join(thread, nullptr);
  return launch.error;
}

}  // namespace

bool PrepareToAllocate() {
  // Larger than what a thread keeps cached for itself, so that freeing it makes room. A thread
  // without a malloc arena takes a page for each library.
  constexpr size_t kProbeBytes = 64 << 10;
  void* volatile probe = std::malloc(kProbeBytes);
  if (probe == nullptr) return false;
  std::free(probe);
  // It reads the thread-local state of exceptions.
  [[maybe_unused]] const volatile int in_flight = std::uncaught_exceptions();
  AllocateThreadLocals();
  return true;
}

absl::StatusOr<BackgroundThread> StartBackgroundThread(const char* name, std::function<void()> body,
                                                       ThreadKind kind) {
  const bool foreign = kind == ThreadKind::kJobsDescriptors;
  const Launch launch{.name = name,
                      .kind = kind,
                      .leaves_jobs_table = !foreign && !HasOwnTable() && MayLeaveJobsTable(),
                      .has_own_table = !foreign && MayLeaveJobsTable(),
                      .body = &body};
  pthread_t thread{};
  int error = PrepareToAllocate() ? HoldKeeper() : ENOMEM;
  if (error == 0) {
    const absl::Cleanup release = ReleaseKeeper;
    error = ESTALE;
    for (int i = 0; i < kLaunchTries && error == ESTALE; ++i) error = TryLaunch(launch, thread);
  }
  if (error == 0) return BackgroundThread(thread);
  return absl::ResourceExhaustedError(
      error == EAGAIN || error == ENOMEM
          ? "cannot start a thread: the process is at its limit of threads or of memory"
          : absl::ErrnoToStatus(error, "cannot start a thread").message());
}

}  // namespace profctl::agent
