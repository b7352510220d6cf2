#!/usr/bin/env bash
# Holds the README to its first C++ example.
#
#   readme.sh extract README SOURCE    writes the example to a file
#   readme.sh check README PROGRAM     runs it, and compares what it prints with the next block, if
#                                      that is text or console
set -euo pipefail
action=$1 readme=$2 file=$3

# block N: the N-th fenced block from the first cpp one, which is 0, with its opening fence.
block() {
  awk -v wanted="$1" '
    /^```cpp$/ { found = 1 }
    found && /^```/ { fences++ }
    fences == 2 * wanted + 1' "$readme"
}

if [[ $action == extract ]]; then
  [[ -n $(block 0) ]] || { echo "$readme has no cpp block." >&2; exit 1; }
  block 0 | tail -n +2 >"$file"
  exit
fi

printed=$("$file")
case $(block 1 | sed -n 1p) in
  '```text') diff -u <(block 1 | sed 1d) - <<<"$printed" ;;
  '```console') diff -u <(block 1 | sed '1d; /^\$ /d') - <<<"$printed" ;;
esac
