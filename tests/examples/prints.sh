#!/usr/bin/env bash
# prints.sh PROGRAM TEXT
set -euo pipefail
"$1" | diff -u <(echo "$2") -
