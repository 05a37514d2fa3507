#!/usr/bin/env bash
# Usage: embed_page.sh HTML CSS SCRIPT... > page.cc
#
# Joins the page's files, and prints the definitions for page.h. The scripts become one module, in
# the order given, so their imports are dropped and their top-level names must differ.
set -euo pipefail

page=$(<"$1")
style=$(<"$2")
script=$(awk '
  /^import / { importing = 1 }
  !importing { sub(/^export /, ""); print }
  /;$/ { importing = 0 }' "${@:3}")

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
