#!/usr/bin/env bash
# Usage: lint.sh [--fix] [PATH...]
#
# Runs every linter, whatever fails, on the files under the paths or else on the whole checkout.
# With --fix it runs the formatters instead, and they rewrite the files.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
fix=false
if [[ ${1:-} == --fix ]]; then
  fix=true
  shift
fi

for path in "$@"; do
  [[ -e $path ]] || {
    echo "dev: $path does not exist. Usage: ./dev lint [--fix] [PATH...]" >&2
    exit 2
  }
done
listing=$(realpath --zero -- "${@:-$root}" |
  xargs -0 git -C "$root" -c core.quotePath=false ls-files -co --exclude-standard --)
cd "$root"
sources=()
while IFS= read -r file; do
  [[ ! -f $file ]] || sources+=("$file")
done <<<"$listing"

lint=$(tools/environment.sh lint)
PATH=$lint/bin:$PATH
export RUFF_NO_CACHE=true MYPY_CACHE_DIR=$PROFCTL_CACHE/mypy BUF_CACHE_DIR=$PROFCTL_CACHE/buf
failed=()

# check PATTERN COMMAND...: runs the command on the sources that match, if there are any.
check() {
  local files=() file
  for file in "${sources[@]}"; do
    [[ ! $file =~ $1 ]] || files+=("$file")
  done
  ((${#files[@]})) || return 0
  echo "== ${*:2}"
  "${@:2}" "${files[@]}" || failed+=("$2")
}

buf_format() { buf format --diff --exit-code "${@/#/--path=}"; }
buf_fix() { buf format --write "${@/#/--path=}"; }
buf_lint() { buf lint "${@/#/--path=}"; }
doc_paths() { python -I tools/check_doc_paths.py "$@"; }

# Takes BUILD files, and checks the C++ targets in them.
clang_tidy() {
  local targets=() file
  for file in "$@"; do
    file=${file%BUILD.bazel}
    grep -qxF "${file%/}" .bazelignore || targets+=("//${file%/}:all")
  done
  ((${#targets[@]})) || return 0
  tools/bazel.sh build --config=clang-tidy \
    --aspects_parameters=clang_tidy="$lint/bin/clang-tidy" "${targets[@]}"
}

# The PyTorch callback is compiled on the user's machine, so no Bazel target has it. It is one
# translation unit, whichever of its files are given.
clang_tidy_callback() {
  local folder=python/profctl/_pytorch/callback target=x86_64-conda-linux-gnu
  local toolchain pytorch digest
  toolchain=$(tools/environment.sh toolchain) && pytorch=$(tools/environment.sh pytorch) || return
  local command=(
    "$lint/bin/clang-tidy" --quiet --config-file=.clang-tidy "$folder/callback.cc" --
    --target="$target" --gcc-toolchain="$toolchain" --sysroot="$toolchain/$target/sysroot"
    -std=c++20 -DNDEBUG -Wall -Wextra -Wno-missing-field-initializers -Wthread-safety
    -DPROFCTL_DISTRIBUTED=1 -Iagent/include -I. -I"$folder" -isystem "$pytorch/include"
  )
  # PyTorch's headers are slow to parse, so a pass is remembered until an input changes.
  digest=$({
    echo "${command[*]}"
    cat .clang-tidy "$folder"/*.{cc,h} agent/include/profctl/c_api.h agent/bridge/bridge.h
  } | sha256sum)
  local passed=$PROFCTL_CACHE/clang-tidy/${digest:0:32}
  [[ -e $passed ]] || { "${command[@]}" && mkdir -p "${passed%/*}" && touch "$passed"; }
}

# Built against the system's LTTng, so no Bazel target has it either.
clang_tidy_lttng() {
  if ! pkg-config --exists lttng-ust; then
    echo "skipped: Debian's liblttng-ust-dev is not installed"
    return
  fi
  clang-tidy --quiet --config-file=.clang-tidy --header-filter=loops.h "$@" -- \
    --target=x86_64-linux-gnu --sysroot=/ --gcc-toolchain=/usr -std=c++17 -I.
}

cpp='\.(c|cc|h)$'
python='\.pyi?$'
web='\.(css|js)$'
starlark='(\.bzl|\.bazel|WORKSPACE)$'
# The build uses Bazel's own C++ rules, because rules_cc would have to be downloaded.
starlark_warnings=-native-cc-binary,-native-cc-library,-native-cc-test,-native-cc-info,-native-cc-common

if $fix; then
  check "$cpp" clang-format -i
  check "$starlark" buildifier
  check '\.proto$' buf_fix
  check "$python" ruff check --quiet --fix-only --select=I
  check "$python" ruff format --quiet
  check "$web" biome check --write --linter-enabled=false
else
  check "$cpp" clang-format --dry-run --Werror
  check "$starlark" buildifier -mode=check -lint=warn -warnings="$starlark_warnings"
  check '\.proto$' buf_format
  check '\.proto$' buf_lint
  check '(\.sh|^dev|^\.ci/run)$' shellcheck
  check "$python" ruff format --quiet --diff
  check "$python" ruff check --quiet
  check '^(bench|tools)/.*\.py$' mypy --no-error-summary
  check '^(examples|python/profctl)/.*\.pyi?$' \
    mypy --no-error-summary --python-version=3.10 --explicit-package-bases
  check "$web" biome check --error-on-warnings
  check '\.md$' doc_paths
  check '(^|/)BUILD\.bazel$' clang_tidy
  check '^python/profctl/_pytorch/callback/.*\.(cc|h)$' clang_tidy_callback
  check '^bench/native/lttng_worker\.cc$' clang_tidy_lttng
fi

if ((${#failed[@]})); then
  echo "dev: these failed: ${failed[*]}. For formatting, run ./dev lint --fix." >&2
  exit 1
fi
