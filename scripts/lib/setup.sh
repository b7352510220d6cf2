# shellcheck shell=bash
# What the scripts share: installing missing packages, and configuring a build.
# All of it writes to standard error, which leaves standard output to the program that is run.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# Copies of the sources in other folders then share what ccache holds.
export CCACHE_BASEDIR=$root

# Each is a Debian dependency, as apt reads one.
build_packages=(
  'g++ (>= 4:12)' 'cmake (>= 3.25)' ninja-build ccache
  'libboost-dev (>= 1.81) | libboost1.81-dev'
  'libboost-context-dev (>= 1.81) | libboost-context1.81-dev' libdlpack-dev
  libtbb-dev libhwy-dev libspdlog-dev libpcre2-dev libutf8proc-dev
  libyaml-cpp-dev zlib1g-dev libcli11-dev nlohmann-json3-dev dataset-fashion-mnist
  libcsv-dev libonnx-dev libprotobuf-dev libucx-dev
)
# shellcheck disable=SC2034  # These are for the scripts that source this file.
test_packages=('libcatch2-dev | catch2' libdnnl-dev libopenmpi-dev openmpi-bin iproute2
  'libboost-fiber-dev (>= 1.81) | libboost-fiber1.81-dev'
  python3-numpy python3-yaml python3-jsonschema graphviz python3-onnx libonnx-testdata)
# shellcheck disable=SC2034
lint_packages=(clang-format-19 clang-tidy-22 shellcheck git python3-venv python3-dev)

is_installed() {
  local choices choice name least found
  IFS='|' read -ra choices <<<"$1"
  for choice in "${choices[@]}"; do
    read -r name _ least <<<"${choice//[()]/}"
    found=$(dpkg-query -W -f '${db:Status-Status} ${Version}\n' "$name" 2>/dev/null | head -n 1) || true
    if [[ $found == installed* ]] && dpkg --compare-versions "${found#* }" ge "${least:-0}"; then
      return 0
    fi
  done
  return 1
}

say_what_to_install() {
  echo "Rondo needs these, under their Debian names; newer versions will do:"
  printf '  %s\n' "$@"
} >&2

# Installs the packages that Rondo builds with, and the ones given, where they are missing.
install_packages() {
  local package missing=() as_root=()
  wanted_packages=("${build_packages[@]}" "$@")
  command -v apt-get >/dev/null || return 0
  for package in "${wanted_packages[@]}"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  echo "Installing: $(printf '%s, ' "${missing[@]}" | sed 's/, $//')" >&2
  ((EUID == 0)) || as_root=(sudo)
  # One broken source in the user's lists need not stop the install.
  "${as_root[@]}" apt-get update -qq >&2 || true
  if ! "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get satisfy -y -qq --no-install-recommends --no-remove "${missing[@]}" >&2; then
    echo "The install failed. If apt would have to remove a package, run it yourself." >&2
    say_what_to_install "${missing[@]}"
    exit 1
  fi
}

# install_requirements VENV FILE
install_requirements() {
  ! cmp -s "$2" "$1/requirements.txt" || return 0
  [[ -d $1/conda-meta ]] || python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check --requirement "$2" >&2
  cp "$2" "$1/requirements.txt"
}

# shellcheck disable=SC2034
python_tools=$root/build/python/bin
install_python_tools() { install_requirements "$root/build/python" "$root/scripts/requirements.txt"; }

# configure FOLDER [CMAKE OPTION...]
configure() {
  local folder=$1 first_time=() log
  shift
  if [[ ! -f $folder/CMakeCache.txt ]]; then
    first_time=(-DRONDO_BUILD_TESTS=OFF)
    if command -v ninja >/dev/null; then first_time+=(-G Ninja); fi
    if command -v ccache >/dev/null; then first_time+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache); fi
  fi
  if ! log=$(cmake -S "$root" -B "$folder" -DCMAKE_BUILD_TYPE=Release "${first_time[@]}" "$@" 2>&1); then
    echo "$log" >&2
    say_what_to_install "${wanted_packages[@]}"
    exit 1
  fi
}

# The CUDA compiler that the build in FOLDER uses, if it has one.
nvcc_of() {
  sed -n 's/^set(CMAKE_CUDA_COMPILER "\(.*\)")$/\1/p' "$1"/CMakeFiles/*/CMakeCUDACompiler.cmake \
    2>/dev/null | tail -n 1
}

# Makes FOLDER a repository of the working tree, so that changes are checked before a commit.
commit_working_tree() {
  local git=(git --git-dir="$1" --work-tree="$root" -c user.name=test -c user.email=test@localhost)
  git init --quiet --bare --initial-branch=main "$1"
  "${git[@]}" add --all
  "${git[@]}" commit --quiet --no-gpg-sign --no-verify --message "The working tree"
}

# build FOLDER [TARGET]
build() {
  cmake --build "$1" --parallel "$(getconf _NPROCESSORS_ONLN)" --target "${2:-all}" >&2
}
