#!/usr/bin/env bash
# two_hosts.sh COMMAND...
# Runs a benchmark as the two ranks of a PyTorch job, each in a network namespace of its own, and
# puts "hosts" before the name of each figure.
set -euo pipefail
# shellcheck source=scripts/lib/namespaces.sh
source "$(dirname "$0")/../lib/namespaces.sh"
trap remove_hosts EXIT
make_hosts || exit 1

export WORLD_SIZE=2 MASTER_ADDR=10.213.0.1 MASTER_PORT=29500 GLOO_SOCKET_IFNAME=cable
RANK=1 on_host 1 "$@" &
RANK=0 on_host 0 "$@" | sed 's/^/hosts /'
wait $!
