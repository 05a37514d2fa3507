#!/usr/bin/env bash
# Usage: environment.sh NAME
#
# Prints the prefix of the environment that environments/NAME.yml pins, and creates it in
# $PROFCTL_CACHE first if it is not there. A changed file gets a new prefix.
set -euo pipefail

file=$(dirname "${BASH_SOURCE[0]}")/environments/$1.yml
digest=$(sha256sum <"$file")
prefix=$PROFCTL_CACHE/$1-${digest:0:12}

find_installer() {
  type -P micromamba || type -P mamba || type -P conda || {
    cat >&2 <<'END'
dev: the pinned tools come from conda-forge, but none of micromamba, mamba and conda is on PATH.
micromamba is one file and needs no root. Put it on PATH and try again:
  https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html
END
    return 1
  }
}

if [[ ! -e $prefix/.ready ]]; then
  installer=$(find_installer)
  mkdir -p "$PROFCTL_CACHE"
  # The installer inherits the lock, so it is held even if this script is killed.
  exec 9>"$PROFCTL_CACHE/environments.lock"
  flock -n 9 || {
    echo "dev: waiting for another ./dev, which is creating an environment" >&2
    flock 9
  }
  if [[ ! -e $prefix/.ready ]]; then
    echo "dev: creating the $1 environment in $prefix" >&2
    rm -rf "$prefix" # What an interrupted attempt left.
    # `env create --file` would read the list itself, but the three installers disagree on its
    # options and on what `nodefaults` means.
    mapfile -t packages < <(sed -n 's/^  - \([^ #]*\).*/\1/p' "$file")
    # The packages stay in our cache because `./dev install` takes licence texts from them.
    CONDA_PKGS_DIRS=$PROFCTL_CACHE/packages "$installer" create --prefix "$prefix" --quiet --yes \
      --override-channels --channel conda-forge "${packages[@]}" >&2 || {
      echo "dev: $installer could not create the $1 environment. The next ./dev starts it afresh." >&2
      exit 1
    }
    touch "$prefix/.ready"
  fi
fi
echo "$prefix"
