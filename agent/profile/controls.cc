// The C interface of the process's own profile, and its dump at exit.

#include <cstdlib>
#include <exception>
#include <new>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "agent/os/background_thread.h"
#include "agent/profile/config.h"
#include "agent/profile/process.h"
#include "agent/profile/profile.h"
#include "agent/record/event_record.h"
#include "agent/record/this_thread.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "profctl/c_profile.h"

struct profctl_result {
  std::string error;
  std::string text;
};

namespace profctl::profile {
namespace {

using Answer = absl::StatusOr<std::string>;

// A signal handler that calls exit may have interrupted a control, which holds the mutex.
[[gnu::tls_model("initial-exec")]] constinit thread_local bool in_control = false;

Answer WithNoText(const absl::Status& status) { return status.ok() ? Answer("") : status; }

Answer Apply(absl::FunctionRef<Answer(Profile&)> control) {
  if (agent::InForkedChild()) {
    return absl::FailedPreconditionError(
        "this process was forked from one whose agent had started, and cannot have a profile; fork "
        "before the first run, or exec in the child");
  }
  static Profile* const kProfile = Profile::Make();
  if (!agent::PrepareToAllocate()) throw std::bad_alloc();
  return control(*kProfile);
}

profctl_result* Control(absl::FunctionRef<Answer(Profile&)> control) noexcept {
  profctl_result* result = nullptr;
  in_control = true;
  try {
    Answer answer = Apply(control);
    result = answer.ok() ? new profctl_result{.text = *std::move(answer)}
                         : new profctl_result{absl::StrCat("profctl: ", answer.status().message())};
  } catch (const std::exception&) {
    result = nullptr;
  }
  in_control = false;
  return result;
}

void DumpAtExit() {
  if (!in_control && !agent::InForkedChild()) profctl_result_free(profctl_dump(/*finished=*/1));
}

absl::Status Run(Profile& profile) {
  static const bool kDumpsAtExit =
      std::atexit(DumpAtExit) == 0 && std::at_quick_exit(DumpAtExit) == 0;
  if (!kDumpsAtExit) return absl::ResourceExhaustedError("cannot register an exit handler");
  const absl::StatusOr<agent::Recorder*> recorder = StartRecorder();
  return recorder.ok() ? profile.Run(**recorder) : recorder.status();
}

}  // namespace
}  // namespace profctl::profile

namespace profile = profctl::profile;
using profctl::agent::View;
using profile::Answer;
using profile::Control;
using profile::Profile;
using profile::WithNoText;

const char* profctl_result_error(const profctl_result* result) noexcept {
  if (result == nullptr) return "profctl: out of memory";
  return result->error.empty() ? nullptr : result->error.c_str();
}

profctl_text profctl_result_text(const profctl_result* result) noexcept {
  return result != nullptr ? profctl::agent::ToText(result->text) : profctl_text_of("");
}

void profctl_result_free(profctl_result* result) noexcept { delete result; }

profctl_result* profctl_set_config(const profctl_setting* settings, size_t count) noexcept {
  return Control([&](Profile& own) {
    profile::Settings given;
    for (size_t i = 0; i < count; ++i) {
      given.emplace_back(View(settings[i].key), View(settings[i].value));
    }
    const absl::StatusOr<profctl::v1::ProfileConfig> config = profile::ReadConfig(given);
    return WithNoText(config.ok() ? own.Configure(*config) : config.status());
  });
}

profctl_result* profctl_get_config() noexcept {
  return Control([](Profile& own) -> Answer {
    constexpr std::string_view kNul("\0", 1);
    std::string text;
    for (const auto& [key, value] : profile::ListSettings(own.config())) {
      absl::StrAppend(&text, key, kNul, value, kNul);
    }
    return text;
  });
}

profctl_result* profctl_set_state(profctl_text state) noexcept {
  return Control([state](Profile& own) -> Answer {
    if (View(state) == "run") return WithNoText(profile::Run(own));
    if (View(state) == "stop") return WithNoText(own.Stop());
    return absl::InvalidArgumentError(absl::StrCat(
        "the state is '", profctl::ToTerminalText(View(state)), "', and must be run or stop"));
  });
}

profctl_result* profctl_pause() noexcept {
  return Control([](Profile& own) { return WithNoText(own.SetPaused(true)); });
}

profctl_result* profctl_resume() noexcept {
  return Control([](Profile& own) { return WithNoText(own.SetPaused(false)); });
}

profctl_result* profctl_dump(int finished) noexcept {
  return Control([finished](Profile& own) -> Answer {
    ASSIGN_OR_RETURN(const std::vector<std::string> losses, own.Dump(finished != 0));
    std::string text;
    for (const std::string& loss : losses) absl::StrAppend(&text, loss, "\n");
    return text;
  });
}

profctl_result* profctl_dumps(int reset, profctl_text format, profctl_text sort_by,
                              int ascending) noexcept {
  return Control([&](Profile& own) {
    return own.Dumps({View(format), View(sort_by), ascending != 0}, reset != 0);
  });
}
