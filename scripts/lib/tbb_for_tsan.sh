# shellcheck shell=bash
# A packaged TBB hides its synchronisation from ThreadSanitizer, which then reports races that are
# not there. This builds the same version so that it shows.

# Unpacks the source of the installed TBB into FOLDER, from the repository that has the package.
# apt is given lists of its own, so the system's are left as they are.
fetch_tbb_source() {
  local folder=$1 address suite source
  if ! read -r address suite _ < <(apt-cache madison libtbb-dev | cut -d '|' -f 3); then
    echo "apt knows no libtbb-dev. Run apt-get update, or set TBB_SOURCE to oneTBB's source." >&2
    exit 1
  fi
  source=$(dpkg-query -W -f '${source:Package}=${source:Version}' libtbb-dev)
  mkdir -p "$folder"/{apt/lists/partial,apt/none}
  echo "deb-src $address ${suite%/*} ${suite##*/}" >"$folder/apt/sources.list"
  local apt=(apt-get -qq -o Dir::Etc::SourceList="$folder/apt/sources.list"
    -o Dir::Etc::SourceParts="$folder/apt/none" -o Dir::State::Lists="$folder/apt/lists"
    -o Dir::Cache="$folder/apt" -o APT::Sandbox::User="$(id -un)")
  "${apt[@]}" update
  (cd "$folder/apt" && "${apt[@]}" source --download-only "$source")
  tar -xf "$folder"/apt/*.orig.tar.* -C "$folder" --strip-components=1
} >&2

# Installs it under PREFIX, unless that is done.
build_tbb_for_tsan() {
  local prefix=$1 source=${TBB_SOURCE:-$1/source}
  [[ ! -f $prefix/lib/cmake/TBB/TBBConfig.cmake ]] || return 0
  [[ -n ${TBB_SOURCE:-} ]] || fetch_tbb_source "$source"
  cmake -S "$source" -B "$prefix/build" --log-level=ERROR -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib -DTBB_SANITIZE=thread \
    -DTBB_TEST=OFF -DTBB_STRICT=OFF -DTBBMALLOC_BUILD=OFF -DTBB_ENABLE_IPO=OFF \
    -DTBB_DISABLE_HWLOC_AUTOMATIC_SEARCH=ON -DCMAKE_CXX_FLAGS=-Wno-tsan
  build "$prefix/build" install
} >&2
