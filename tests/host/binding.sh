#!/usr/bin/env bash
# binding.sh HOST OPENMP_HOST: OpenMP's settings take no cores from Rondo, or from a host that does
# not use OpenMP. A host that does keeps the binding that it asked for.
set -euo pipefail
unset OMP_PROC_BIND OMP_PLACES GOMP_CPU_AFFINITY

expect() {
  local wanted=$1 got
  shift
  got=$("$@")
  [[ $got == "$wanted" ]] && return
  echo "$*: gives \"$got\", not \"$wanted\"" >&2
  exit 1
}

free=$("$1")
first=$(sed -n 's/^Cpus_allowed_list:\s*\([0-9]*\).*/\1/p' /proc/self/status)
for setting in OMP_PROC_BIND=true OMP_PROC_BIND=close OMP_PLACES=threads OMP_PLACES=cores; do
  expect "$free" env "$setting" "$1"
  expect "1 1 1" env "$setting" taskset -c "$first" "$1"
done
expect "${free% *} 1" env OMP_PLACES=threads "$2"

# Places that leave cores out can be undone only if no launcher has chosen among the cores.
if [[ $(taskset -c 0-1023 "$1") == "$free" ]]; then
  expect "$free" env "GOMP_CPU_AFFINITY=$first" "$1"
  expect "$free" env "OMP_PLACES={$first}" "$1"
fi
