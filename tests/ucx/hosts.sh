#!/usr/bin/env bash
# hosts.sh CHECK RONDO TRANSPORT
# Runs one of the checks below, across two network namespaces. It is skipped without those.
set -euo pipefail
check=$1 rondo=$2 transport=$3
# shellcheck source=scripts/lib/namespaces.sh
source "$(dirname "$0")/../../scripts/lib/namespaces.sh"
work=$(mktemp -d)
trap 'remove_hosts; rm -rf "$work"' EXIT
cd "$work"
make_hosts || exit 77
unset "${!UCX_@}"

fail() {
  echo "$*"
  tail -n 20 out.* errors.*
  exit 1
}

# start PROCESS HOST COMMAND...: it leaves its id, its output and its status in files.
start() {
  local process=$1 host=$2
  shift 2
  {
    local status=0
    # shellcheck disable=SC2016  # The inner shell expands them.
    on_host "$host" timeout -s KILL 60 sh -c 'echo $$ >"$0"; exec "$@"' "id.$process" "$@" ||
      status=$?
    echo "$status" >"status.$process"
  } >"out.$process" 2>"errors.$process" &
}

# start_job HOSTS ARGUMENT...: HOSTS has a digit for each process.
start_job() {
  local hosts=$1 process store
  shift
  store=$(mktemp -d -p .)
  for ((process = 0; process < ${#hosts}; ++process)); do
    start "$process" "${hosts:process:1}" env RONDO_STORE="$store" RONDO_PROCESS="$process" \
      RONDO_PROCESSES="${#hosts}" RONDO_SECRET="${secrets[process]:-}" \
      "$rondo" run job.yaml --json --threads 1 "$@"
  done
}
secrets=()

# run_bare CHECK SECRET SECRET
run_bare() {
  local store
  store=$(mktemp -d -p .)
  start 0 0 "$transport" "$1" 0 "$store" "$2"
  start 1 1 "$transport" "$1" 1 "$store" "$3"
  wait
}

# expect STATUS TEXT PROCESS...: each exits with that status, and one of them says that.
expect() {
  local wanted=$1 text=$2 process files=()
  shift 2
  for process in "$@"; do
    [[ $(cat "status.$process") == "$wanted" ]] || fail "process $process did not exit with $wanted"
    files+=("out.$process" "errors.$process")
  done
  grep -qE "$text" "${files[@]}" || fail "nothing says: $text"
}

bytes_from() { on_host "$1" cat /sys/class/net/cable/statistics/tx_bytes; }

# same_as_alone HOSTS ARGUMENT...
same_as_alone() {
  "$rondo" run job.yaml --json "${@:2}" >alone 2>errors.alone
  start_job "$@"
  wait
  # shellcheck disable=SC2046  # One word a process.
  expect 0 '"step/total"' $(seq 0 $((${#1} - 1)))
  cmp -s alone out.0 || fail "on the hosts $1 it does not give $(cat alone)"
}

cat >job.yaml <<'END'
params: {rounds: 2, size: 1000000}
devices: {cpu: 4}
graphs:
  step:
    nodes:
      - {name: noise, op: RandomUniform, device: all, shape: [$size], low: -1, high: 1}
      - {name: sums, op: AllReduce, inputs: [noise]}
      - {name: copies, op: Broadcast, inputs: [noise], root: 1}
      - {name: products, op: Mul, inputs: [sums, copies]}
      - {name: own, op: ReduceSum, inputs: [products]}
      - {name: total, op: AllGather, inputs: [own]}
    outputs: [total]
run: [{graph: step, repeat: $rounds}]
END

check_transport() {
  run_bare traffic same same
  expect 0 '^ok$' 0 1
  [[ $(cat out.* errors.*) == $'ok\nok' ]] || fail "UCX has written to the host's output"
}

check_results() {
  local hosts before sent
  for hosts in 01 001 0101; do same_as_alone "$hosts"; done
  same_as_alone 0011 --set size=10
  before=$(bytes_from 0)
  same_as_alone 0011
  # In each of two rounds, 4 MB for the all-reduce and 4 MB for the broadcast.
  sent=$(($(bytes_from 0) - before))
  ((sent > 16000000 && sent < 19000000)) || fail "$sent bytes have left host 0"
}

check_lost_processes() {
  local hosts before last
  run_bare leaving same same
  expect 0 '^ok$' 0 1
  run_bare orphan same same
  expect 0 '^ok$' 0
  for hosts in 01 0011; do
    before=$(bytes_from 0) last=$((${#hosts} - 1))
    rm status.*
    start_job "$hosts" --set rounds=1000000 --peer-timeout 1h --min-processes "${#hosts}"
    until (($(bytes_from 0) > before + 20000000)) || [[ -e status.0 ]]; do sleep 0.01; done
    kill -KILL "$(cat "id.$last")"
    wait
    # shellcheck disable=SC2046  # One word a process.
    expect 1 "process $last \(cpu:.*\) has exited" $(seq 0 $((last - 1)))
  done
}

# disturb HOSTS COMMAND...: it runs the command once the job is under way.
disturb() {
  local before
  before=$(bytes_from 0)
  rm -f status.*
  start_job "$1" --set rounds=40 --peer-timeout 3s
  until (($(bytes_from 0) > before + 20000000)) || [[ -e status.0 ]]; do sleep 0.01; done
  "${@:2}"
  wait
}

kill_process() { kill -KILL "$(cat "id.$1")"; }

check_healing() {
  "$rondo" run job.yaml --json --set rounds=40 >alone 2>errors.alone
  disturb 011 kill_process 0
  expect 0 'process 0 \(cpu:.*\) has exited.* goes on with 2 processes' 1 2
  cmp -s alone out.1 || fail "the survivors of a kill give another result"

  # Both sides still reach the store.
  disturb 01101 on_host 0 ip link set cable down
  expect 0 'process 0 .*; process 3 .* goes on with 3 processes' 1 2 4
  cmp -s alone out.1 || fail "the majority gives another result"
  expect 1 'has gone on without this process' 0 3
  if grep -q total out.0 out.3; then fail "the minority has given a result"; fi
}

check_secrets() {
  run_bare traffic ours theirs
  expect 1 'process 1 has another secret' 0
  expect 1 'process 0 has another secret' 1
  secrets=(ours theirs)
  start_job 01
  wait
  expect 2 'another secret' 0 1
  secrets=(ours ours)
  same_as_alone 01 --set size=10
}

check_interfaces() {
  local host
  # Each host has a bridge for containers, which comes first by name and by address.
  for host in 0 1; do
    on_host "$host" ip link add bridge0 type veth peer container
    on_host "$host" ip address add 10.17.0.1/16 dev bridge0
    on_host "$host" ip link set container up
    on_host "$host" ip link set bridge0 up
  done
  same_as_alone 01 --set size=10

  UCX_NET_DEVICES=bridge0 run_bare traffic same same
  expect 1 'cannot reach process 1 at 10.17.0.1:[0-9]+ through bridge0 .*UCX_NET_DEVICES' 0
  UCX_NET_DEVICES=missing run_bare traffic same same
  expect 1 'UCX cannot start on missing' 0 1

  # On different subnets, only the default route leads to the other host.
  on_host 1 ip address flush dev cable
  on_host 1 ip address add 10.214.0.2/24 dev cable
  for host in 0 1; do on_host "$host" ip route add default dev cable; done
  same_as_alone 01 --set size=10
}

"check_$check"
