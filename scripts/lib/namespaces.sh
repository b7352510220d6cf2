# shellcheck shell=bash
# Two hosts on one machine: network namespaces, joined by a cable and to nothing else.

namespaces=()

# Host 0 is 10.213.0.1 and host 1 is 10.213.0.2, on the interface `cable`. It fails without the
# right to make namespaces. The caller runs `remove_hosts` as it exits.
make_hosts() {
  local host
  for host in 0 1; do
    ip netns add "rondo-$$-$host" 2>/dev/null || return 1
    namespaces+=("rondo-$$-$host")
  done
  ip link add cable netns "${namespaces[0]}" type veth peer cable netns "${namespaces[1]}" || return 1
  for host in 0 1; do
    on_host "$host" ip address add "10.213.0.$((host + 1))/24" dev cable
    on_host "$host" ip link set cable up
    on_host "$host" ip link set lo up
  done
  # UCX passes over an interface that is not yet running.
  for host in 0 1; do
    until on_host "$host" grep -qx up /sys/class/net/cable/operstate; do sleep 0.01; done
  done
}

# on_host HOST COMMAND...
on_host() { ip netns exec "${namespaces[$1]}" "${@:2}"; }

remove_hosts() {
  local name
  for name in "${namespaces[@]}"; do ip netns delete "$name"; done
}
