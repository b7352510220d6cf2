#!/usr/bin/env bash
# exports.sh SHARED_LIBRARY STATIC_LIBRARY HEADERS
# Checks that the shared library exports the API, all of it, and nothing else.
set -euo pipefail
shared=$1 static=$2 headers=$3
export LC_ALL=C

# Gives each defined, visible symbol's type, binding and readable name.
symbols() {
  readelf --wide --demangle "$@" |
    sed -nE 's/^ *[0-9]+: \S+ +\S+ (\S+) +(GLOBAL|WEAK|UNIQUE) +DEFAULT +[0-9]+ /\1 \2 /p' | sort -u
}
exported=$(symbols --dyn-syms "$shared")

failed=0
refuse() {
  [[ -n $2 ]] || return 0
  printf '%s:\n%s\n' "$1" "$2"
  failed=1
}

# The name of a class follows RONDO_API, and that of a function comes before its parenthesis.
marked=$(cat "$headers"/* | sed 's|//.*||; /^#define RONDO_API/d' | tr '\n' ' ' |
  grep -oP '(class|struct) RONDO_API \K\w+|RONDO_API [^;({]*?\K(operator|\w+(?=\())' | sort -u |
  paste -sd '|')
api="^\w+ \w+ ((typeinfo|typeinfo name|vtable) for )?(rondo::([a-z_]+::)*($marked)\b|rondo_\w+$)"

refuse "Exported, but not marked RONDO_API in a public header" "$(grep -vP "$api" <<<"$exported")"
refuse "Exported as unique, which pins what binds to it" "$(grep '^\w* UNIQUE ' <<<"$exported")"
refuse "Marked RONDO_API, but left out by exports.map" \
  "$(symbols --syms "$static" | grep '^FUNC GLOBAL ' | comm -23 - <(echo "$exported"))"
grep -qF 'rondo::version()' <<<"$exported" || refuse "Not exported" "rondo::version()"
exit "$failed"
