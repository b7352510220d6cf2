#include "ucx/interfaces.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <memory>
#include <set>
#include <span>
#include <sstream>
#include <tuple>
#include <vector>

#include "ucx/worker.hpp"

namespace rondo::ucx {
namespace {

// Addresses are in hexadecimal, so an IPv4 one is shorter than an IPv6 one.
struct Interface {
  std::string name;
  std::string address;
  std::string subnet;
};
using Interfaces = std::vector<Interface>;

std::span<const std::uint8_t> bytes_in(const sockaddr* address, int family) {
  const auto bytes_of = [](const auto& field) {
    return std::span(reinterpret_cast<const std::uint8_t*>(&field), sizeof field);
  };
  return family == AF_INET ? bytes_of(reinterpret_cast<const sockaddr_in*>(address)->sin_addr)
                           : bytes_of(reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
}

bool may_reach_other_hosts(const ifaddrs& entry) {
  if (entry.ifa_addr == nullptr || entry.ifa_netmask == nullptr) return false;
  if ((entry.ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP) return false;
  if (entry.ifa_addr->sa_family != AF_INET6) return entry.ifa_addr->sa_family == AF_INET;
  return !IN6_IS_ADDR_LINKLOCAL(&reinterpret_cast<const sockaddr_in6*>(entry.ifa_addr)->sin6_addr);
}

// Each has the one address that UCX would take: its first of IPv4, or else of IPv6.
Interfaces own_interfaces() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) fail(Code::unavailable, "the network interfaces cannot be listed");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(list, freeifaddrs);
  const auto append = [](std::string& text, int byte) {
    for (const int digit : {byte / 16, byte % 16}) text += "0123456789abcdef"[digit];
  };
  Interfaces found;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
      if (!may_reach_other_hosts(*entry) || entry->ifa_addr->sa_family != family) continue;
      // An alias is named as `eth0:1`.
      const std::string label = entry->ifa_name;
      const std::string name = label.substr(0, label.find(':'));
      if (std::ranges::count(found, name, &Interface::name) > 0) continue;
      Interface& interface = found.emplace_back(Interface{name});
      const auto address = bytes_in(entry->ifa_addr, family);
      const auto mask = bytes_in(entry->ifa_netmask, family);
      for (std::size_t index = 0; index < address.size(); ++index) {
        append(interface.address, address[index]);
        append(interface.subnet, address[index] & mask[index]);
      }
    }
  }
  return found;
}

std::string write_interfaces(const Interfaces& interfaces) {
  std::string text;
  for (const Interface& each : interfaces)
    text += each.name + ' ' + each.address + ' ' + each.subnet + '\n';
  return text;
}

Interfaces read_interfaces(const std::string& text) {
  Interfaces found;
  std::istringstream words(text);
  for (Interface each; words >> each.name >> each.address >> each.subnet;) found.push_back(each);
  return found;
}

bool has_default_route(const Interface& interface) {
  std::ifstream routes("/proc/thread-self/net/route");
  for (std::string line; std::getline(routes, line);) {
    if (line.starts_with(interface.name + "\t00000000\t")) return true;
  }
  return false;
}

int megabits_of(const Interface& interface) {
  int speed = 0;
  std::ifstream("/sys/class/net/" + interface.name + "/speed") >> speed;
  return std::max(speed, 0);
}

// `others` are the peers' interfaces. Hosts that have the very same address, as on the bridges of
// their containers, are not on one subnet.
std::string best_of(Interfaces own, const Interfaces& others) {
  const auto merit = [&](const Interface& interface) {
    const auto neighbours = std::ranges::count_if(others, [&](const Interface& other) {
      return other.subnet == interface.subnet && other.address != interface.address;
    });
    return std::tuple(neighbours, neighbours > 0 ? megabits_of(interface) : 0,
                      has_default_route(interface));
  };
  // Among equals, all hosts then take the same subnet.
  std::ranges::sort(own, {}, &Interface::subnet);
  return std::ranges::max_element(own, {}, merit)->name;
}

std::string rdma_ports() {
  using Folder = std::filesystem::directory_iterator;
  std::string ports;
  std::error_code ignored;
  for (const auto& device : Folder("/sys/class/infiniband", ignored)) {
    for (const auto& port : Folder(device.path() / "ports", ignored))
      ports += ',' + device.path().filename().string() + ':' + port.path().filename().string();
  }
  return ports;
}

}  // namespace

std::string choose_devices(const Peers& peers) {
  const Interfaces own = own_interfaces();
  peers.tell("interfaces", write_interfaces(own));
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the environment is only read
  if (const char* const chosen = std::getenv("UCX_NET_DEVICES")) return chosen;
  std::set<std::string> hosts;
  for (const std::size_t peer : peers.reached) hosts.insert(peers.ask(peer, "interfaces"));
  // Containers that share their host's network have all the same addresses.
  hosts.erase(write_interfaces(own));
  if (hosts.empty() || own.empty()) return "lo" + rdma_ports();
  Interfaces others;
  for (const std::string& host : hosts)
    std::ranges::copy(read_interfaces(host), std::back_inserter(others));
  return best_of(own, others) + rdma_ports();
}

}  // namespace rondo::ucx
