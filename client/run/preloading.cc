#include "client/run/preloading.h"

#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string_view>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/shell_word.h"
#include "base/status_macros.h"
#include "preload/handover.h"
#include "preload/programs.h"
#include "preload/python.h"

namespace profctl::cli {
namespace {

namespace fs = std::filesystem;

struct Libraries {
  fs::path stub;
  fs::path agent;
};

std::string Variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets it.
  return value != nullptr ? value : "";
}

// Joins two colon-separated lists.
std::string Join(const std::string& first, const std::string& second) {
  return absl::StrCat(first, first.empty() || second.empty() ? "" : ":", second);
}

absl::StatusOr<Libraries> FindLibraries() {
  std::error_code error;
  const fs::path above = fs::read_symlink("/proc/self/exe", error).parent_path().parent_path();
  const Libraries installed{above / "lib/profctl/libprofctl_preload.so",
                            above / "lib/libprofctl.so"};
  const Libraries built{above.parent_path() / "preload/libprofctl_preload.so",
                        above.parent_path() / "server/libprofctl.so"};
  for (const Libraries& found : {installed, built}) {
    if (fs::exists(found.stub, error) && fs::exists(found.agent, error)) return found;
  }
  return absl::NotFoundError(
      absl::StrCat("run needs ", installed.stub.string(), " and ", installed.agent.string(),
                   "; install the whole tree, or build //preload:libprofctl_preload.so and "
                   "//server:libprofctl.so"));
}

// The folder of the package's sitecustomize. Empty in Bazel's output, which has no package.
std::string FindBoot(const Libraries& libraries) {
  const fs::path tree = libraries.agent.parent_path().parent_path();
  // In a wheel the package holds the tree.
  const fs::path package =
      tree.filename() == "_tree" ? tree.parent_path() : tree / "lib/profctl/python/profctl";
  std::error_code error;
  return fs::exists(package / "_boot/sitecustomize.py", error) ? (package / "_boot").string() : "";
}

// Finds the program as execvp would. Returns an empty path if there is none.
fs::path FindProgram(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  for (const std::string_view folder : absl::StrSplit(Variable("PATH"), ':')) {
    fs::path path = fs::path(folder) / name;
    std::error_code error;
    if (fs::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0) return path;
  }
  return {};
}

// The program that a script's first line names, looking past `env`. Empty for any other file.
std::string FindInterpreter(const fs::path& path) {
  char line[256] = "";
  std::ifstream(path).getline(line, sizeof line);
  if (!std::string_view(line).starts_with("#!")) return "";
  const std::vector<std::string> words =
      absl::StrSplit(std::string_view(line + 2), absl::ByAnyChar(" \t"), absl::SkipEmpty());
  for (const std::string& word : words) {
    const bool for_env = word.starts_with('-') || word.find('=') != std::string::npos;
    if (!for_env && fs::path(word).filename() != "env") return word;
  }
  return "";
}

bool IsStatic(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  Elf64_Ehdr header{};
  if (!file.read(reinterpret_cast<char*>(&header), sizeof header) ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) {
    return false;
  }
  file.seekg(static_cast<std::streamoff>(header.e_phoff));
  Elf64_Phdr segment{};
  for (int i = 0; i < header.e_phnum && segment.p_type != PT_INTERP; ++i) {
    if (!file.read(reinterpret_cast<char*>(&segment), sizeof segment)) return false;
  }
  return segment.p_type != PT_INTERP;
}

preload::PythonCommand ReadPython(const std::vector<std::string>& words) {
  std::vector<const char*> arguments;
  arguments.reserve(words.size());
  for (size_t i = 1; i < words.size(); ++i) arguments.push_back(words[i].c_str());
  arguments.push_back(nullptr);
  return preload::ReadPythonCommand(words[0].c_str(), arguments.data());
}

bool StartsLauncher(const std::vector<std::string>& words, const std::string& interpreter) {
  return preload::IsLauncher({interpreter.c_str(), words[0].c_str(), ReadPython(words).script});
}

// The pattern for just this path's base name.
std::string PatternFor(const std::string& path) {
  return absl::StrReplaceAll(
      preload::BaseName(path.c_str()),
      {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}, {"\n", "?"}});
}

// The likeliest pattern for the Python program that the user means.
std::string SuggestPattern(const std::vector<std::string>& words, const std::string& interpreter) {
  if (!StartsLauncher(words, interpreter)) {
    const std::string script = ReadPython(words).script;
    return ShellWord(PatternFor(script.empty() ? words[0] : script));
  }
  const auto script =
      std::ranges::find_if(words, [](const std::string& word) { return word.ends_with(".py"); });
  return script != words.end() ? ShellWord(PatternFor(*script)) : "SCRIPT";
}

absl::Status AddStub(const fs::path& stub, std::map<std::string, std::string>& variables) {
  std::string entry = stub.string();
  if (entry.find_first_of(":;$") != std::string::npos) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the loader cannot take ", entry, "; install profctl in a path with no ':', ';' or '$'"));
  }
  // LD_PRELOAD splits at spaces, and LD_LIBRARY_PATH does not. No other name in that folder is one
  // that a program would look for.
  if (entry.find(' ') != std::string::npos) {
    variables["LD_LIBRARY_PATH"] = Join(Variable("LD_LIBRARY_PATH"), stub.parent_path().string());
    entry = stub.filename().string();
  }
  variables["LD_PRELOAD"] = Join(Variable("LD_PRELOAD"), entry);
  // AddressSanitizer otherwise refuses to start with anything preloaded.
  variables["ASAN_OPTIONS"] = Join("verify_asan_link_order=0", Variable("ASAN_OPTIONS"));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Preloading> PlanPreloading(const std::vector<std::string>& words,
                                          std::vector<std::string> patterns) {
  ASSIGN_OR_RETURN(const Libraries libraries, FindLibraries());
  Preloading plan;
  RETURN_IF_ERROR(AddStub(libraries.stub, plan.variables));

  fs::path program = FindProgram(words[0]);
  if (std::error_code error; !fs::is_regular_file(program, error)) program.clear();
  const std::string command = ShellWord(words[0]);
  const std::string interpreter = FindInterpreter(program);
  plan.variables[preload::kGuessedVariable] = patterns.empty() ? "1" : "0";
  plan.python_advice = absl::StrCat(
      patterns.empty() ? "" : "no program matched --match, and ",
      "a Python that has PyTorch becomes a worker when it initialises a process group or takes an "
      "optimizer step, which none did; to profile it from its start, give --match ",
      SuggestPattern(words, interpreter));
  if (!patterns.empty()) {
    plan.advice = "no program matched --match or used profctl";
  } else if (StartsLauncher(words, interpreter)) {
    // A shell script often stands in for a program of its own name, as pyenv's python does.
    if (!StartsLauncher(words, "")) patterns = {PatternFor(words[0])};
    plan.advice = absl::StrCat(command, " is a shell or a launcher, and nothing that it started ",
                               "used profctl; name the workers' program with --match");
  } else {
    // The interpreter is matched as well as the command, since an interpreter that is a link does
    // not go by that name when it runs a script.
    patterns = {PatternFor(words[0])};
    if (!interpreter.empty()) patterns.push_back(PatternFor(interpreter));
    plan.advice = "the agent cannot be loaded into a program that is statically linked or setuid";
    if (IsStatic(program)) {
      plan.obstacle = absl::StrCat(command, " is statically linked, so it cannot take the agent");
    }
  }
  plan.variables[preload::kMatchVariable] = absl::StrJoin(patterns, "\n");
  plan.variables[preload::kAgentVariable] = libraries.agent.string();
  const std::string boot = FindBoot(libraries);
  plan.variables[preload::kBootVariable] = boot;
  if (!boot.empty()) plan.variables["PYTHONPATH"] = Join(boot, Variable("PYTHONPATH"));
  return plan;
}

}  // namespace profctl::cli
