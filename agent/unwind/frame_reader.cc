#include "agent/unwind/frame_reader.h"

#include <atomic>
#include <cstdio>

namespace profctl::agent {
namespace {

constinit std::atomic<const PythonThreadReader*> thread_reader = nullptr;
constinit std::atomic<bool> obstacle_claimed = false;
constinit std::atomic<const char*> obstacle = nullptr;
constinit char obstacle_text[512] = {};

}  // namespace

const PythonThreadReader* CurrentPythonThreadReader() { return thread_reader; }

const char* FrameReaderObstacle() { return obstacle; }

}  // namespace profctl::agent

void profctl_internal_set_python_thread_reader(
    const profctl::agent::PythonThreadReader* reader) noexcept {
  profctl::agent::thread_reader = reader;
}

void profctl_internal_set_frame_obstacle(const char* why) noexcept {
  using profctl::agent::obstacle_text;
  if (profctl::agent::obstacle_claimed.exchange(true)) return;
  std::snprintf(obstacle_text, sizeof obstacle_text, "%s", why);
  profctl::agent::obstacle = obstacle_text;
}
