#!/usr/bin/env bash
# Usage: bazel.sh ARGS...
#
# Runs the toolchain's Bazel with the toolchain's compiler and libraries: in the workspace that
# holds the current directory, which may be another project's, or else in this checkout.
#
# With PROFCTL_OUTPUT_BASE, Bazel works in that folder, and leaves no server and no links behind.
set -euo pipefail

tools=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
prefix=$("$tools/environment.sh" toolchain)

folder=$PWD
until [[ -z $folder || -f $folder/WORKSPACE || -f $folder/WORKSPACE.bazel ]]; do
  folder=${folder%/*}
done
[[ -n $folder ]] || cd "$tools/.."

options=$prefix/cache.bazelrc
if [[ ! -e $options ]]; then
  echo "build --disk_cache='$PROFCTL_CACHE/bazel-disk'" >"$options.$$"
  mv "$options.$$" "$options"
fi

startup=(--bazelrc="$options")
if [[ -n ${PROFCTL_OUTPUT_BASE:-} ]]; then
  startup+=(--batch --output_base="$PROFCTL_OUTPUT_BASE" --bazelrc="$tools/no_links.bazelrc")
fi

export CONDA_PREFIX=$prefix JAVA_HOME=$prefix/lib/jvm PATH=$prefix/bin:$PATH
export CC=$prefix/bin/x86_64-conda-linux-gnu-gcc CPLUS_INCLUDE_PATH=$prefix/include
# Under any other root, conda-forge's Bazel does not find the libraries of its helper programs.
exec "$prefix/bin/bazel-real" --output_user_root="$prefix/share/bazel" "${startup[@]}" "$@"
