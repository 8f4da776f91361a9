#!/bin/bash
# Other compilers, Pythons and sources, for build-wheel and check-systems. All stay in build-systems/.

shopt -s extglob
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
work=$root/build-systems
mkdir -p "$work"
export MAMBA_ROOT_PREFIX=$work/mamba PIP_ROOT_USER_ACTION=ignore
unset PYTHONPATH CUNMF_BIN

# Our name for each dependency, and Debian's for its source.
declare -A source_packages=([fmt]=fmtlib [eigen]=eigen3 [highway]=highway [cli11]=cli11
  [fast_float]=fast-float [json]=nlohmann-json3 [zlib]=zlib [bzip2]=bzip2 [lzf]=liblzf
  [libzip]=libzip [hdf5]=hdf5)

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

quietly() {
  local log
  log=$(mktemp -p "$work")
  "$@" &> "$log" || { tail -n 60 "$log" >&2 && fail "failed: $*"; }
  rm "$log"
}

# conda_env NAME PACKAGE... [-- PACKAGE...]: those after the dashes come without their dependencies.
conda_env() {
  local prefix=$work/$1 wanted="${*:2}" whole=()
  [[ -f $prefix/wanted && $(< "$prefix/wanted") == "$wanted" ]] && return
  command -v micromamba > /dev/null || fail "this needs micromamba, for conda-forge's packages"
  shift
  while (($#)) && [[ $1 != -- ]]; do whole+=("$1") && shift; done
  local options=(--yes --prefix "$prefix" --override-channels --channel conda-forge)
  rm -rf "$prefix"
  quietly micromamba create "${options[@]}" "${whole[@]}"
  if (($#)); then quietly micromamba install "${options[@]}" --no-deps "${@:2}"; fi
  echo "$wanted" > "$prefix/wanted"
}

# Fills $work/sources, for CUNMF_SOURCES, with the upstream releases that Debian 13 has signed.
debian_sources() {
  [[ -d $work/sources ]] && return
  local apt=$work/apt mirror name
  # shellcheck disable=SC2016  # apt's own variable
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | sed -n '\,/debian/$,p')
  [[ $mirror ]] || fail "this needs a Debian mirror among apt's sources"
  rm -rf "$apt" && mkdir -p "$apt/lists/partial"
  echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${mirror%%$'\n'*}" \
    "trixie main" > "$apt/sources.list"
  local options=(-o Dir::Etc::SourceList="$apt/sources.list" -o Dir::Etc::SourceParts=-
    -o Dir::State::Lists="$apt/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$apt")
  quietly apt-get "${options[@]}" update
  quietly env -C "$apt" apt-get "${options[@]}" source --only-source --download-only \
    "${source_packages[@]}"
  for name in "${!source_packages[@]}"; do
    mkdir -p "$apt/sources/$name"
    tar -x -C "$apt/sources/$name" --strip-components=1 \
      -f "$apt/${source_packages[$name]}"_*.orig.tar.@(gz|xz|bz2)
  done
  mv "$apt/sources" "$work/sources"
}
