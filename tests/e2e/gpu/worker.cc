// A worker that first loads the libraries named in its arguments, as a framework would. It answers
// each line with a line. What it does not know goes to the stand-in for CUPTI.

#include <dlfcn.h>
#include <link.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <string>
#include <string_view>

#include "profctl/profctl.h"

extern "C" void profctl_internal_report_torch_profiler(bool running) noexcept;

namespace {

// Empty if there is none.
std::string LoadedCupti() {
  std::string path;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t /*size*/, void* found) {
        if (std::string_view(info->dlpi_name).find("/libcupti") != std::string_view::npos) {
          *static_cast<std::string*>(found) += info->dlpi_name;
        }
        return 0;
      },
      &path);
  return path;
}

template <typename Function>
Function* FromStandIn(const char* name) {
  return reinterpret_cast<Function*>(
      dlsym(dlopen(LoadedCupti().c_str(), RTLD_LAZY | RTLD_NOLOAD), name));
}

std::string Fork() {
  auto* use_buffer = FromStandIn<void()>("StandInUseBuffer");
  const pid_t child = fork();
  if (child == 0) {
    use_buffer();
    std::exit(0);  // NOLINT(concurrency-mt-unsafe): the child has one thread.
  }
  int status = -1;
  waitpid(child, &status, 0);
  return std::to_string(status);
}

// Whether NCCL would find the agent that is linked into this program.
bool OffersNcclPlugin() {
  const char* name = std::getenv("NCCL_PROFILER_PLUGIN");  // NOLINT(concurrency-mt-unsafe)
  return name != nullptr && std::string_view(name) == "STATIC_PLUGIN" &&
         dlsym(dlopen(nullptr, RTLD_NOW), "ncclProfiler_v5") != nullptr;
}

std::string Answer(const std::string& line) {
  if (line == "is_recording") return profctl::IsRecording() ? "1" : "0";
  if (line == "cupti") return LoadedCupti();
  if (line == "nccl") return OffersNcclPlugin() ? "1" : "0";
  if (line.starts_with("load ")) return dlopen(line.c_str() + 5, RTLD_NOW) != nullptr ? "1" : "0";
  if (line.starts_with("torch_profiler ")) {
    profctl_internal_report_torch_profiler(line.ends_with(" starts"));
    return "";
  }
  if (line == "fork") return Fork();
  if (line == "exit") std::exit(7);  // NOLINT(concurrency-mt-unsafe): that is what is tested.
  PROFCTL_SPAN("command");
  std::string answer;
  if (line != "span") {
    FromStandIn<void(const std::string&, std::string&)>("StandInCommand")(line, answer);
  }
  return answer;
}

}  // namespace

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    if (dlopen(argv[i], RTLD_NOW) == nullptr) return 1;
  }
  static const profctl::Server kServer = profctl::Serve();
  std::cout << kServer.port() << '\n' << std::flush;
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << Answer(line) << '\n' << std::flush;
  }
}
