#include "agent/sources/cupti/library.h"

#include <dlfcn.h>

#include <type_traits>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"

namespace profctl::agent::cupti {
namespace {

constexpr int kFlags = RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE;

// Returns the newest major version of CUDA that the driver runs, without initialising CUDA. Call it
// before loading CUPTI, since CUPTI 13.2 overflows its stack where it cannot reach a driver.
absl::StatusOr<int> DriverMajor(const MappedCuda& mapped) {
  void* handle =
      mapped.driver.empty() ? nullptr : dlopen(mapped.driver.c_str(), kFlags | RTLD_NOLOAD);
  if (handle == nullptr) handle = dlopen("libcuda.so.1", kFlags);
  if (handle == nullptr) {
    return absl::UnavailableError(
        "there is no NVIDIA driver (libcuda.so.1); if the worker is in a container, give that a "
        "GPU");
  }
  auto* get = reinterpret_cast<decltype(cuDriverGetVersion)*>(dlsym(handle, "cuDriverGetVersion"));
  int version = 0;
  if (get == nullptr || get(&version) != CUDA_SUCCESS || version == 0) {
    return absl::UnavailableError(
        "there is no NVIDIA driver behind libcuda.so.1; take the toolkit's stubs off the worker's "
        "LD_LIBRARY_PATH");
  }
  return version / 1000;
}

// Maps a version from cupti_version.h to CUDA's major version, or to 0 before CUDA 12.
int MajorOf(uint32_t version) {
  if (version >= 130000) return static_cast<int>(version / 10000);
  return version >= 19 ? 12 : 0;
}

std::vector<std::string> NamesFor(const MappedCuda& mapped, int driver_major) {
  if (mapped.major != 0) return {absl::StrCat("libcupti.so.", mapped.major)};
  if (driver_major < 13) return {"libcupti.so.12"};
  return {"libcupti.so.13", "libcupti.so.12"};
}

std::vector<std::string> Candidates(const MappedCuda& mapped, const std::string& injected,
                                    int driver_major) {
  std::vector<std::string> folders;
  if (!mapped.toolkit.empty()) {
    const std::string beside = mapped.toolkit.substr(0, mapped.toolkit.rfind('/') + 1);
    // These are the layouts of conda, pip and NVIDIA's installers.
    folders = {beside, beside + "../../cuda_cupti/lib/", beside + "../extras/CUPTI/lib64/",
               beside + "../../../extras/CUPTI/lib64/"};
  }
  folders.insert(folders.end(),
                 {"", "/usr/local/cuda/lib64/", "/usr/local/cuda/extras/CUPTI/lib64/"});
  std::vector<std::string> paths;
  if (!injected.empty()) paths = {injected};
  for (const std::string& name : NamesFor(mapped, driver_major)) {
    for (const std::string& folder : folders) paths.push_back(folder + name);
  }
  return paths;
}

absl::StatusOr<void*> Open(const MappedCuda& mapped, const std::string& injected,
                           int driver_major) {
  if (!mapped.cupti.empty()) {
    // Also try by name, in case the file has been replaced since it was loaded.
    for (const char* name : {mapped.cupti.c_str(), "libcupti.so.13", "libcupti.so.12"}) {
      if (void* handle = dlopen(name, kFlags | RTLD_NOLOAD)) return handle;
    }
  }
  if (mapped.major != 0 && mapped.major != 12 && mapped.major != 13) {
    return absl::UnimplementedError(absl::StrCat("the process uses CUDA ", mapped.major,
                                                 ", and only CUDA 12 and 13 are supported"));
  }
  std::string cause;
  for (const std::string& path : Candidates(mapped, injected, driver_major)) {
    if (void* handle = dlopen(path.c_str(), kFlags)) return handle;
    const char* error = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps one per thread.
    // Report a copy that exists and fails to load, which says more than a missing file does.
    if (cause.empty() && error != nullptr &&
        !absl::StartsWith(error, path + ": cannot open shared object file")) {
      cause = absl::StrCat(" (", error, ")");
    }
  }
  return absl::NotFoundError(
      absl::StrCat("cannot load ", absl::StrJoin(NamesFor(mapped, driver_major), " or "), cause,
                   "; install CUPTI, and put its folder on the worker's LD_LIBRARY_PATH"));
}

absl::StatusOr<Library> Bind(void* handle) {
  const char* missing = nullptr;
  const auto find = [handle](const char* name, auto& function) {
    function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(dlsym(handle, name));
    return function != nullptr;
  };
  const auto need = [&](const char* name, auto& function) {
    if (!find(name, function)) missing = name;
  };
  Library library;
  CUptiResult (*get_version)(uint32_t*) = nullptr;
  if (!find("cuptiGetVersion", get_version) || get_version(&library.version) != CUPTI_SUCCESS) {
    return absl::InternalError("cuptiGetVersion failed; the process's libcupti may be damaged");
  }
  if (const int major = MajorOf(library.version); major != 12 && major != 13) {
    return absl::UnimplementedError(absl::StrCat("the process's CUPTI has version ",
                                                 library.version,
                                                 ", and only CUDA 12 and 13 are supported"));
  }
  need("cuptiGetResultString", library.result_string);
  need("cuptiSubscribe", library.subscribe);
  need("cuptiUnsubscribe", library.unsubscribe);
  need("cuptiGetCallbackName", library.call_name);
  need("cuptiGetThreadIdType", library.get_thread_id_type);
  need("cuptiSetThreadIdType", library.set_thread_id_type);
  need("cuptiGetTimestamp", library.get_timestamp);
  need("cuptiActivityRegisterTimestampCallback", library.register_clock);
  need("cuptiActivityRegisterCallbacks", library.register_buffers);
  need("cuptiActivityEnable", library.enable);
  need("cuptiActivityDisable", library.disable);
  need("cuptiActivityFlushAll", library.flush);
  need("cuptiActivityGetNextRecord", library.next_record);
  need("cuptiActivityGetNumDroppedRecords", library.take_dropped);
  find("cuptiActivityEnableRuntimeApi", library.enable_runtime_call);
  find("cuptiActivityEnableDriverApi", library.enable_driver_call);
  find("cuptiActivityGetEnabledKinds", library.enabled_kinds);
  if (missing != nullptr) {
    return absl::InternalError(absl::StrCat("the process's libcupti lacks ", missing));
  }
  return library;
}

}  // namespace

absl::Status Library::Check(CUptiResult result, std::string_view call) const {
  if (result == CUPTI_SUCCESS) return absl::OkStatus();
  const char* name = nullptr;
  if (result_string(result, &name) != CUPTI_SUCCESS || name == nullptr) name = "an error";
  return absl::InternalError(
      absl::StrCat(call, " returned ", name, " (", static_cast<int>(result), ")"));
}

absl::StatusOr<const Library*> LoadLibrary(const MappedCuda& mapped, const std::string& injected) {
  static constinit Library library;
  if (library.version != 0) return &library;
  ASSIGN_OR_RETURN(const int driver_major, DriverMajor(mapped));
  ASSIGN_OR_RETURN(void* handle, Open(mapped, injected, driver_major));
  ASSIGN_OR_RETURN(const Library bound, Bind(handle));
  if (MajorOf(bound.version) > driver_major) {
    return absl::FailedPreconditionError(absl::StrCat("CUPTI is of CUDA ", MajorOf(bound.version),
                                                      ", and the driver only runs CUDA ",
                                                      driver_major, "; update the driver"));
  }
  library = bound;
  return &library;
}

}  // namespace profctl::agent::cupti
