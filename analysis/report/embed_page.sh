#!/usr/bin/env bash
# Usage: embed_page.sh ESBUILD HTML CSS MAIN_SCRIPT > page.cc
#
# Bundles the page's files into one document, and prints the definitions for page.h.
set -euo pipefail

page=$(<"$2")
style=$(<"$3")
script=$("$1" "$4" --bundle --format=esm --charset=utf8 --minify-whitespace --preserve-symlinks)

# As a Content-Security-Policy names it.
digest() {
  local escapes
  escapes=$(printf %s "$1" | sha256sum | cut -c -64 | sed 's/../\\x&/g')
  echo "sha256-$(printf %b "$escapes" | base64)"
}

fill() { page=${page%%"$1"*}$2${page#*"$1"}; }

fill @STYLE_DIGEST@ "$(digest "$style")"
fill @SCRIPT_DIGEST@ "$(digest "$script")"
before=${page%%@DATA@*}
after=${page#*@DATA@}

cat <<END
#include "analysis/report/page.h"

namespace profctl::analysis::report {

std::string_view PageBeforeData() {
  return R"page(${before%%@STYLE@*}$style${before#*@STYLE@})page";
}

std::string_view PageAfterData() {
  return R"page(${after%%@SCRIPT@*}$script${after#*@SCRIPT@}
)page";
}

}  // namespace profctl::analysis::report
END
