// Quotes a path as one word that is safe to paste into a shell, and to print.

#ifndef PROFCTL_BASE_SHELL_WORD_H_
#define PROFCTL_BASE_SHELL_WORD_H_

#include <string>
#include <string_view>

namespace profctl {

std::string ShellWord(std::string_view path);

}  // namespace profctl

#endif  // PROFCTL_BASE_SHELL_WORD_H_
