#!/usr/bin/env bash
# mpirun.sh CHECK MPIRUN RONDO HOST GUEST MAIN_JOB
# Runs one of the checks below, in which processes talk over shared memory unless it says otherwise.
set -euo pipefail
check=$1 mpirun=$2 rondo=$3 host=$4 guest=$5 main_job=$6
work=$(mktemp -d)
namespaces=()
clean_up() {
  for name in "${namespaces[@]}"; do ip netns delete "$name"; done
  rm -rf "$work"
}
trap clean_up EXIT
cd "$work"

launcher=(timeout -k 5 200 "$mpirun" --allow-run-as-root --oversubscribe)
local_only=(--mca btl 'self,vader' --mca oob_tcp_if_include lo)
launch() { "${launcher[@]}" "${local_only[@]}" "$@"; }

fail() {
  echo "$*"
  tail -n 20 out errors
  exit 1
}

# Each process notes its own id and exit status, which mpirun would not wait for.
cat >noting <<'END'
#!/usr/bin/env bash
"$@" &
echo $! >"id.$OMPI_COMM_WORLD_RANK"
wait $!
echo $? >"status.$OMPI_COMM_WORLD_RANK"
END
chmod +x noting

# expect_statuses STATUS PROCESS...
expect_statuses() {
  local wanted=$1 process
  shift
  for process in "$@"; do
    [[ $(cat "status.$process") == "$wanted" ]] || fail "process $process did not exit with $wanted"
  done
}

# same_as_alone STATUS ARGUMENT...: on 2 and 3 processes, the one output is that of one process.
same_as_alone() {
  local wanted=$1 count
  shift
  "$rondo" run --json "$@" >alone 2>errors || true
  for count in 2 3; do
    launch -n "$count" ./noting "$rondo" run --json "$@" >out 2>errors
    cmp -s alone out || fail "on $count processes it does not give $(cat alone)"
    # shellcheck disable=SC2046  # One word a process.
    expect_statuses "$wanted" $(seq 0 $((count - 1)))
  done
}

await() {
  for _ in $(seq 3000); do
    if "$@" 2>/dev/null; then return; fi
    sleep 0.02
  done
  fail "this never held: $*"
}

accuracy_in() { grep -oP '"test_accuracy": \K[0-9.]+' "$1"; }

cat >sum.yaml <<'END'
params: {rounds: 3, size: 2}
devices: {cpu: 4}
variables:
  - {name: total, device: all, dtype: i64, value: 0}
graphs:
  step:
    nodes:
      - {name: rank, op: ReplicaId, device: all}
      - {name: noise, op: RandomUniform, device: all, shape: [$size], low: 0, high: 1000}
      - {name: whole, op: Cast, inputs: [noise], to: i64}
      - {name: sums, op: AllReduce, inputs: [whole]}
      - {name: sum, op: ReduceSum, inputs: [sums], keepdims: false}
      - {name: own, op: Add, inputs: [sum, rank]}
      - {name: total, op: AssignAdd, variable: total, inputs: [own]}
      - {name: far, op: Neg, device: cpu:0, inputs: [total@cpu:3]}
    outputs: [total, far]
run: [{graph: step, repeat: $rounds}]
END

check_results() {
  same_as_alone 0 sum.yaml --set size=100000
  grep -q '"step/far"' out || fail "there is no output"
  launch -n 3 "$rondo" run sum.yaml --json --set size=100000 --devices-per-process 0,3,1 >out 2>errors
  cmp -s alone out || fail "another layout gives another result"
  launch -n 2 "$rondo" --alone check sum.yaml >out 2>errors
  [[ $(grep -c ': ok' out) == 2 ]] || fail "--alone does not keep processes apart"
  launch -n 2 ./noting bash -c "exec '$rondo' run sum.yaml >/dev/full" >out 2>errors
  expect_statuses 1 0 1
}

check_failures() {
  cat >mismatch.yaml <<'END'
devices: {cpu: 3}
nodes:
  - {name: x, op: Constant, device: all, dtype: f32, value: [1, 2]}
  - {name: cuts, op: Constant, device: all, dtype: i64, value: [1, 1, 0]}
  - {name: dealt, op: AllToAll, inputs: [x, cuts]}
  - {name: sum, op: AllReduce, inputs: [dealt]}
END
  same_as_alone 1 mismatch.yaml
  grep -qF 'cpu:0 gives f32[3], cpu:2 gives f32[0]' out || fail "it is no mismatch"

  cat >kernel.yaml <<'END'
devices: {cpu: 3}
nodes:
  - {name: x, op: Constant, device: all, dtype: i32, values: [1, 1, 0]}
  - {name: quotient, op: Div, inputs: [x, x]}
  - {name: sum, op: AllReduce, inputs: [quotient]}
END
  same_as_alone 1 kernel.yaml
  grep -qF 'on cpu:2: integer division' out || fail "it is no failed kernel"

  # The receiver wants a second value, which no check can know.
  cat >deadlock.yaml <<'END'
devices: {cpu: 2}
graphs:
  sender:
    nodes:
      - {name: done, op: Constant, device: cpu:0, dtype: bool, value: true}
      - {name: send, op: Send, inputs: [done], to: cpu:1, key: k}
  receiver:
    nodes: [{name: got, op: Recv, device: cpu:1, from: cpu:0, key: k, dtype: bool, shape: []}]
run: [{graph: sender, repeat: 5, until: done}, {graph: receiver, repeat: 2}]
END
  same_as_alone 1 deadlock.yaml
  grep -qF '"deadlock"' out || fail "it is no deadlock"
  same_as_alone 2 missing.yaml
}

# differ WORDS ARGUMENT...: the second process is given these arguments.
differ() {
  local words=$1
  shift
  launch -n 1 ./noting "$rondo" run sum.yaml : -n 1 ./noting "$rondo" run "$@" >out 2>errors
  [[ $(grep -c "$words" errors) == 1 ]] || fail "it does not say \"$words\" once"
  expect_statuses 2 0 1
}

check_differences() {
  sed 's/high: 1000/high: 10/' sum.yaml >other.yaml
  sed 's/cpu: 4/cpu: 5/' sum.yaml >wider.yaml
  differ 'process 1 has another program' other.yaml
  differ 'process 1 has other params' sum.yaml --set rounds=4
  differ 'process 1 has 5 devices' wider.yaml
  differ 'process 1 records a profile' sum.yaml --profile
  differ 'process 1: .*missing.yaml' missing.yaml
}

check_lost_processes() {
  local signal job
  for signal in STOP KILL; do
    rm -f id.* status.* saved
    # Otherwise mpirun would end the job itself, at the first exit.
    launch --mca orte_allowed_exit_without_sync 1 -n 3 ./noting "$rondo" run sum.yaml \
      --set rounds=1000000000 --peer-timeout 2 --checkpoint saved --checkpoint-every 100 >out 2>errors &
    job=$!
    await test -s saved
    kill "-$signal" "$(cat id.1)"
    await test -s status.0 -a -s status.2
    expect_statuses 1 0 2
    [[ $signal == KILL ]] || kill -KILL "$(cat id.1)"
    wait "$job" || true
    grep -qF 'process 1 (cpu:2) has not answered for 2 s' errors || fail "$signal: it is not named"
  done
}

check_checkpoints() {
  local job=(run sum.yaml --json --checkpoint-every 50 --resume) launched made
  launch -n 2 ./noting "$rondo" "${job[@]}" --set rounds=1000000000 --checkpoint saved >out 2>errors &
  launched=$!
  await test -s saved
  kill -TERM "$(cat id.1)"
  wait "$launched"
  grep -qF 'is saved in' out || fail "a signal to one process did not make all save"
  expect_statuses 1 0 1
  made=$(grep -aoP '"runs\\":\K[0-9]+' saved)
  job+=(--set "rounds=$((made + 120))")
  "$rondo" "${job[@]}" --checkpoint whole >alone 2>errors
  launch -n 3 "$rondo" "${job[@]}" --checkpoint saved >out 2>errors
  cmp -s alone out || fail "resumed, it does not give $(cat alone)"

  mkdir here there
  "$rondo" run sum.yaml --checkpoint here/saved >out 2>errors
  "$rondo" run sum.yaml --checkpoint there/saved --set size=3 >out 2>errors
  job=("$rondo" run "$work/sum.yaml" --set rounds=5 --checkpoint saved --resume)
  launch -n 1 --wdir here "${job[@]}" : -n 1 --wdir there "${job[@]}" >out 2>errors || true
  grep -qF 'another checkpoint' errors || fail "two checkpoints were mixed"
}

check_together() {
  cat >pair.yaml <<'END'
params: {rounds: 1000000000}
devices: {cpu: 2}
variables: [{name: total, device: cpu:1, dtype: i64, value: 0}]
graphs:
  sender:
    nodes:
      - {name: step, op: Step, device: cpu:0, dtype: i64}
      - {name: send, op: Send, inputs: [step], to: cpu:1, key: k}
  receiver:
    nodes:
      - {name: got, op: Recv, device: cpu:1, from: cpu:0, key: k, dtype: i64, shape: []}
      - {name: total, op: AssignAdd, variable: total, inputs: [got]}
    outputs: [total]
run: [{together: [sender, receiver], repeat: $rounds}]
END
  local job=("$rondo" run pair.yaml --json --checkpoint saved --checkpoint-every 50 --resume)
  local launched rounds
  launch -n 2 ./noting "${job[@]}" >out 2>errors &
  launched=$!
  await test -s saved
  kill -TERM "$(cat id.1)"
  wait "$launched"
  grep -qF 'is saved in' out || fail "it did not save"
  rounds=$(($(grep -aoP '"runs\\":\K[0-9]+' saved | head -n 1) + 120))
  launch -n 2 "${job[@]}" --set "rounds=$rounds" >out 2>errors
  grep -qF "[$((rounds * (rounds - 1) / 2))]" out || fail "it is not the sum of $rounds steps"
}

check_host() {
  local what
  for what in own traffic sharding windows no_windows funneled silent lingering; do
    [[ $(launch -n 3 "$host" "$what" 2>errors && echo ended) == $'ok\nended' ]] || fail "$what"
  done
}

check_guest() {
  local what
  for what in outlasts outlasts_exit forks starters threads keys; do
    [[ $(launch -n 2 "$guest" "$what" 2>errors && echo ended) == $'ok\nended' ]] || fail "$what"
  done
}

# ends_with STATUS COMMAND...
ends_with() {
  local wanted=$1 status=0
  shift
  "$@" >out 2>errors || status=$?
  ((status == wanted)) || fail "$* ended with $status, not $wanted"
}

# In each, the other process is stuck until the launcher ends it.
check_exits() {
  local_only+=(--mca odls_base_sigkill_timeout 0)
  ends_with 3 launch -n 2 "$guest" throws
  grep -qF 'caught: no shard' errors || fail "the exception was not caught"
  ends_with 7 launch -n 2 "$guest" returns
  ends_with 4 launch --bind-to none -n 2 "$guest" wakes
  ends_with 2 launch -n 1 "$rondo" run sum.yaml --peer-timeout 0.1 : -n 1 sleep 1000
  grep -qF 'has not started its runtime after 0.1 s' errors || fail "a late start is not named"
}

check_launchers() {
  local signs
  for signs in 'PMI_SIZE=2 PMI_RANK=0' 'SLURM_STEP_NUM_TASKS=3' 'WORLD_SIZE=2 RANK=1' \
    'WORLD_SIZE=4 RANK=0 TORCHELASTIC_RUN_ID=a OMPI_COMM_WORLD_SIZE=2'; do
    # shellcheck disable=SC2086  # One word a variable.
    ends_with 2 env $signs "$rondo" run sum.yaml
    grep -q "(${signs%% *}).*--alone" errors || fail "$signs: the launcher is not named"
    # shellcheck disable=SC2086
    ends_with 0 env $signs "$rondo" --alone run sum.yaml
  done
  # A batch script, and a launcher of one process.
  ends_with 0 env SLURM_NTASKS=4 SLURM_PROCID=0 "$rondo" run sum.yaml
  ends_with 0 env PMI_SIZE=1 WORLD_SIZE=1 RANK=0 "$rondo" run sum.yaml
}

check_bench() {
  launch -n 3 "$rondo" bench all_gather --bytes 8,100K --time 1ms --json >out 2>errors || fail "it failed"
  [[ $(grep -o '"wrong":0' out | wc -l) == 2 ]] || fail "it does not give two right rows, once"
}

check_huge() {
  [[ $(launch -n 2 "$host" huge 2>errors && echo ended) == $'ok\nended' ]] || fail "over 2 GiB"
}

# With two ranks, every order of a sum gives the same bits.
check_training() {
  "$rondo" run "$main_job" --json --set epochs=1 >alone 2>errors
  launch -n 2 "$rondo" run "$main_job" --json --set epochs=1 >out 2>errors
  [[ $(accuracy_in out) == "$(accuracy_in alone)" ]] || fail "the accuracy is not $(accuracy_in alone)"
}

# Each process is in a network namespace of its own, and the two are joined by a cable.
check_two_hosts() {
  local side name=rondo-$$
  for side in 0 1; do
    ip netns add "$name-$side" 2>/dev/null || exit 77
    namespaces+=("$name-$side")
  done
  ip link add cable netns "$name-0" type veth peer cable netns "$name-1"
  for side in 0 1; do
    ip -n "$name-$side" address add "10.213.0.$((side + 1))/24" dev cable
    ip -n "$name-$side" link set cable up
    ip -n "$name-$side" link set lo up
  done
  # It stands in for ssh.
  printf '#!/usr/bin/env bash\nshift\nexec ip netns exec %s-1 unshare --uts bash -c "hostname other; $*"\n' \
    "$name" >enter
  chmod +x enter
  local on_both=(ip netns exec "$name-0" "${launcher[@]}" --bind-to none --map-by node
    --host '10.213.0.1:2,10.213.0.2:2' --mca plm_rsh_agent "$work/enter" --mca btl 'self,tcp'
    --mca btl_tcp_if_include cable --mca oob_tcp_if_include cable)
  "${on_both[@]}" -n 3 "$host" windows 2 >out 2>errors || fail "windows span hosts"
  "$rondo" run "$main_job" --json --set epochs=1 >alone 2>errors
  "${on_both[@]}" -n 2 \
    "$rondo" run "$main_job" --json --set epochs=1 --threads 1 >out 2>errors || fail "it failed"
  [[ $(accuracy_in out) == "$(accuracy_in alone)" ]] || fail "the accuracy is not $(accuracy_in alone)"
  local bytes
  bytes=$(ip netns exec "$name-1" cat /sys/class/net/cable/statistics/tx_bytes)
  ((bytes > 400000000)) || fail "only $bytes bytes crossed the cable"
}

touch out errors
"check_$check"
