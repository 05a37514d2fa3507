#include "preload/python.h"

#include <fnmatch.h>

#include <cstdlib>
#include <cstring>

#include "preload/programs.h"

namespace profctl::preload {
namespace {

constexpr long kOldestMinorVersion = 10;

bool Fits(const char* text, const char* pattern) { return fnmatch(pattern, text, 0) == 0; }

void ReadCode(const char* code, PythonCommand& command) {
  command.is_spawned = Fits(code, "*from multiprocessing.spawn import spawn_main*");
  command.is_service = Fits(code, "*from multiprocessing.forkserver import main*") ||
                       Fits(code, "*from multiprocessing.*_tracker import main*");
}

}  // namespace

PythonCommand ReadPythonCommand(const char* executable, const char* const* arguments) {
  if (!Fits(BaseName(executable), "python*")) return {};
  PythonCommand command{.is_python = true};
  for (; *arguments != nullptr; ++arguments) {
    const char* word = *arguments;
    if (word[0] != '-') {
      command.script = word;
      break;
    }
    if (word[1] == '\0') break;  // Standard input.
    if (word[1] == '-') continue;
    // In a run of options, the first that takes a value takes the rest, or else the next word.
    const char* option = word + std::strcspn(word, "cmWX");
    if (word + std::strcspn(word, "IES") < option) command.skips_site = true;
    if (*option == '\0') continue;
    const char* value = option[1] != '\0' ? option + 1 : *++arguments;
    if (value == nullptr) break;
    if (*option == 'c') ReadCode(value, command);
    if (*option == 'm') command.script = value;
    if (*option == 'c' || *option == 'm') break;
  }
  return command;
}

bool CanImportPackage(const char* version) {
  // A build without the GIL takes no extension of the stable ABI.
  return Fits(version, "3.*") && std::strtol(version + 2, nullptr, 10) >= kOldestMinorVersion &&
         !Fits(version, "*free-threading*");
}

}  // namespace profctl::preload
