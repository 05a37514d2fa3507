#include "client/cli/completion.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace profctl::cli {
namespace {

using Kind = ValueSyntax::Kind;

std::string Words(const std::vector<std::string>& words) { return absl::StrJoin(words, " "); }

// It needs nothing of the package bash-completion. Files are left to readline, which quotes them.
constexpr char kBash[] = R"sh(# Completion of profctl for bash.
_profctl() {
  local word=$2 before=$3 takes flags i
  COMPREPLY=()
  # Bash splits --flag=value into three words.
  [[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD - 2]}
  local command=
  ((COMP_CWORD > 1)) && command=${COMP_WORDS[1]}
  case $command in
@COMMANDS@    *) return ;;
  esac
  for ((i = 2; i < COMP_CWORD; i++)); do
    [[ ${COMP_WORDS[i]} == -- ]] || continue
    flags=
    [[ $takes == program ]] && ((i + 1 < COMP_CWORD)) && takes=file
    break
  done
  if [[ -n $flags && ($word == -* || $takes == none || $takes == program) ]]; then
    takes="choice $flags"
  fi
  case $takes in
    file) compopt -o default ;;
    folder) compopt -o dirnames ;;
    program) compopt -o default && mapfile -t COMPREPLY < <(compgen -c -- "$word") ;;
    choice*) mapfile -t COMPREPLY < <(compgen -W "${takes#choice}" -- "$word") ;;
  esac
}
complete -F _profctl profctl
)sh";

std::string BashValue(const ValueSyntax& value) {
  constexpr const char* kNames[] = {"none", "text", "file", "folder", "choice ", "program"};
  return absl::StrCat("'", kNames[static_cast<size_t>(value.kind)], Words(value.choices), "'");
}

std::string BashCase(std::string_view name, const CommandSyntax& command,
                     const ValueSyntax& operands) {
  std::vector<std::string> names;
  std::string values;
  for (const FlagSyntax& flag : command.flags) {
    names.insert(names.end(), flag.names.begin(), flag.names.end());
    if (flag.value.kind == Kind::kNone) continue;
    absl::StrAppend(&values, "        ", absl::StrJoin(flag.names, " | "),
                    ") takes=", BashValue(flag.value), " ;;\n");
  }
  return absl::StrCat("    '", name, "')\n      flags='", Words(names),
                      "'\n      case $before in\n", values,
                      "        *) takes=", BashValue(operands), " ;;\n      esac\n      ;;\n");
}

std::string Bash(const CommandSyntax& program) {
  ValueSyntax names{Kind::kChoice};
  std::string cases;
  for (const CommandSyntax& command : program.commands) {
    names.choices.push_back(command.name);
    cases += BashCase(command.name, command, command.operands);
  }
  return absl::StrReplaceAll(kBash, {{"@COMMANDS@", BashCase("", program, names) + cases}});
}

// It works both from a folder in $fpath and when it is sourced.
constexpr char kZsh[] = R"sh(#compdef profctl
_profctl() {
  if ((CURRENT == 2)); then
    local -a commands=(@NAMES@
    )
    _arguments@FLAGS@ \
      '1:command:{_describe command commands}'
    return
  fi
  shift words
  ((CURRENT--))
  local mark=${words[(i)--]}
  case $words[1] in
@COMMANDS@  esac
}
if [[ $funcstack[1] == _profctl ]]; then _profctl "$@"; else compdef _profctl profctl; fi
)sh";

std::string ZshWord(std::string_view text) {
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"'", R"('\'')"}}), "'");
}

std::string ZshValue(const ValueSyntax& value) {
  if (value.kind == Kind::kFile) return ":file:_files";
  if (value.kind == Kind::kFolder) return ":folder:_files -/";
  if (value.kind == Kind::kChoice) return absl::StrCat(":choice:(", Words(value.choices), ")");
  return value.kind == Kind::kText ? ":value: " : "";
}

std::string ZshArguments(const CommandSyntax& command) {
  constexpr char kNext[] = " \\\n        ";
  std::string text;
  for (const FlagSyntax& flag : command.flags) {
    const std::string help =
        absl::StrReplaceAll(flag.help, {{"[", R"(\[)"}, {"]", R"(\])"}, {":", R"(\:)"}});
    for (const std::string& name : flag.names) {
      const char* joint = name.starts_with("--") ? "=" : "+";
      absl::StrAppend(&text, kNext,
                      ZshWord(absl::StrCat("*", name, flag.value.kind == Kind::kNone ? "" : joint,
                                           "[", help, "]", ZshValue(flag.value))));
    }
  }
  const std::string operands = ZshValue(command.operands);
  return operands.empty() ? text : absl::StrCat(text, kNext, ZshWord("*" + operands));
}

std::string Zsh(const CommandSyntax& program) {
  std::string names;
  std::string cases;
  for (const CommandSyntax& command : program.commands) {
    absl::StrAppend(&names, "\n      ", ZshWord(absl::StrCat(command.name, ":", command.help)));
    absl::StrAppend(&cases, "    ", command.name, ")\n");
    if (command.operands.kind == Kind::kProgram) {
      cases +=
          "      ((mark < CURRENT)) && { shift $mark words; ((CURRENT -= mark)); _normal; return "
          "}\n";
    }
    absl::StrAppend(&cases, "      _arguments", ZshArguments(command), "\n      ;;\n");
  }
  return absl::StrReplaceAll(
      kZsh, {{"@NAMES@", names}, {"@FLAGS@", ZshArguments(program)}, {"@COMMANDS@", cases}});
}

constexpr char kFish[] = R"sh(# Completion of profctl for fish.
function __profctl_in
    set -l words (commandline -opc)
    test "$words[2]" = "$argv[1]"; and not contains -- -- $words
end
function __profctl_after_mark
    set -l words (commandline -opc)
    test "$words[2]" = "$argv[1]"; and contains -- -- $words
end
function __profctl_program
    set -l words (commandline -opc)
    set -e words[1..(contains -i -- -- $words)]
    complete -C (string join -- ' ' (string escape -- $words) (commandline -ct)'')
end
complete -c profctl -f
)sh";

std::string FishWord(std::string_view text) {
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"\\", R"(\\)"}, {"'", R"(\')"}}), "'");
}

std::string FishValue(const ValueSyntax& value) {
  if (value.kind == Kind::kFile) return " -F";
  if (value.kind == Kind::kFolder) return " -f -a '(__fish_complete_directories)'";
  return value.kind == Kind::kChoice ? " -f -a " + FishWord(Words(value.choices)) : " -f";
}

std::string FishLines(std::string_view name, const CommandSyntax& command) {
  const std::string start = absl::StrCat("complete -c profctl -n '__profctl_in ", name, "'");
  std::string text;
  for (const FlagSyntax& flag : command.flags) {
    text += start;
    for (const std::string& each : flag.names) {
      text += each.starts_with("--") ? " -l " + each.substr(2) : " -s " + each.substr(1);
    }
    if (flag.value.kind != Kind::kNone) absl::StrAppend(&text, " -r", FishValue(flag.value));
    absl::StrAppend(&text, " -d ", FishWord(flag.help), "\n");
  }
  for (const CommandSyntax& inner : command.commands) {
    absl::StrAppend(&text, start, " -a ", inner.name, " -d ", FishWord(inner.help), "\n");
  }
  if (command.operands.kind == Kind::kProgram) {
    absl::StrAppend(&text, "complete -c profctl -n '__profctl_after_mark ", name,
                    "' -a '(__profctl_program)'\n");
  } else if (command.operands.kind != Kind::kNone) {
    absl::StrAppend(&text, start, FishValue(command.operands), "\n");
  }
  return text;
}

std::string Fish(const CommandSyntax& program) {
  std::string text = kFish + FishLines("", program);
  for (const CommandSyntax& command : program.commands) text += FishLines(command.name, command);
  return text;
}

constexpr std::pair<std::string_view, std::string (*)(const CommandSyntax&)> kShells[] = {
    {"bash", Bash}, {"zsh", Zsh}, {"fish", Fish}};

}  // namespace

ValueSyntax ValueOfType(std::string_view type) {
  if (const size_t open = type.find('{'); open != std::string_view::npos) {
    return {Kind::kChoice, absl::StrSplit(type.substr(open + 1, type.find('}') - open - 1), ',')};
  }
  if (type.starts_with("FILE")) return {Kind::kFile};
  return {type == "DIR" ? Kind::kFolder : Kind::kText};
}

std::vector<std::string> CompletionShells() {
  std::vector<std::string> names;
  for (const auto& [name, write] : kShells) names.emplace_back(name);
  return names;
}

std::string CompletionScript(std::string_view shell, const CommandSyntax& program) {
  for (const auto& [name, write] : kShells) {
    if (name == shell) return write(program);
  }
  return "";
}

}  // namespace profctl::cli
