#include "actor/topology.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "machine.hpp"
#include "support/catch.hpp"

namespace rondo {
namespace {

// Numbered as Linux does on x86: every core's first hyperthread, and then every core's second.
Topology sockets(std::size_t nodes, std::size_t cores_each, std::size_t hyperthreads) {
  Topology topology;
  const std::size_t cores = nodes * cores_each;
  for (std::size_t number = 0; number < cores * hyperthreads; ++number)
    topology.push_back({number, number % cores, number % cores / cores_each});
  return topology;
}

std::string listed(const CoreSet& cores) {
  std::vector<std::size_t> numbers;
  for (std::size_t number = 0; numbers.size() < cores.size(); ++number) {
    if (cores.has(number)) numbers.push_back(number);
  }
  return fmt::format("{}", fmt::join(numbers, ","));
}

// Each share as its cores, and then `@` and its node if it has one.
std::string shared_out(const Topology& topology, std::size_t count) {
  std::vector<std::string> words;
  for (const CoreShare& share : share_out(topology, count))
    words.push_back(listed(share.cores) + (share.node ? fmt::format("@{}", *share.node) : ""));
  return fmt::format("{}", fmt::join(words, " "));
}

TEST_CASE("shares are whole nodes, then whole cores, then hyperthreads") {
  const Topology two = sockets(2, 2, 2);
  CHECK(shared_out(two, 1) == "0,1,2,3,4,5,6,7");
  CHECK(shared_out(two, 2) == "0,1,4,5@0 2,3,6,7@1");
  CHECK(shared_out(two, 3) == "0,4@0 1,5@0 2,3,6,7@1");
  CHECK(shared_out(two, 4) == "0,4@0 1,5@0 2,6@1 3,7@1");
  CHECK(shared_out(two, 5) == "0,4@0 1@0 5@0 2,6@1 3,7@1");
  CHECK(shared_out(two, 8) == "0@0 4@0 1@0 5@0 2@1 6@1 3@1 7@1");
  CHECK(shared_out(sockets(3, 1, 1), 2) == "0,1 2@2");
  CHECK(shared_out(sockets(2, 1, 1), 4) == "0@0 0@0 1@1 1@1");
  CHECK(shared_out({}, 4).empty());
}

TEST_CASE("a process is bound to its share, but never to one core or to too few") {
  const auto bounds = [](const Topology& topology, std::size_t processes, std::size_t threads) {
    return listed(bounds_for(share_out(topology, processes).back(), topology, threads));
  };
  CHECK(bounds(sockets(2, 4, 1), 4, 2) == "6,7");
  CHECK(bounds(sockets(2, 4, 1), 4, 3) == "4,5,6,7");
  CHECK(bounds(sockets(2, 4, 1), 8, 1) == "4,5,6,7");
  CHECK(bounds(sockets(2, 2, 1), 2, 3) == "0,1,2,3");
  CHECK(bounds(sockets(2, 1, 1), 2, 1) == "0,1");
  CHECK(bounds(sockets(1, 2, 1), 2, 1) == "0,1");
}

TEST_CASE("the shares of any machine under any mask use all of it, and overlap only if they must") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 400; ++trial) {
    const std::size_t nodes = 1 + random() % 4;
    const std::size_t cores_each = 1 + random() % 6;
    Topology topology = sockets(nodes, cores_each, 1 + random() % 4);
    std::ranges::shuffle(topology, random);
    if (trial % 2 == 0) topology.resize(1 + random() % topology.size());
    const std::size_t count = 1 + random() % (trial % 3 == 0 ? 2 * topology.size() : 8);
    INFO("trial " << trial << ": " << shared_out(topology, count));
    const std::vector<CoreShare> shares = share_out(topology, count);
    REQUIRE(shares.size() == count);

    // The shares that have each processor, core and node.
    std::map<std::size_t, std::set<std::size_t>> of_processor;
    std::map<std::size_t, std::set<std::size_t>> of_core;
    std::map<std::size_t, std::set<std::size_t>> of_node;
    std::size_t latest_node = 0;
    for (std::size_t index = 0; index < count; ++index) {
      std::multiset<std::size_t> own_nodes;
      for (const auto& [number, core, node] : topology) {
        if (!shares[index].cores.has(number)) continue;
        of_processor[number].insert(index);
        of_core[core].insert(index);
        of_node[node].insert(index);
        own_nodes.insert(node);
      }
      REQUIRE(!own_nodes.empty());
      REQUIRE(own_nodes.size() == shares[index].cores.size());
      REQUIRE(*own_nodes.begin() >= latest_node);
      latest_node = *own_nodes.rbegin();
      const bool has_one_node = *own_nodes.begin() == latest_node;
      REQUIRE((shares[index].node == (has_one_node ? std::optional(latest_node) : std::nullopt)));
    }
    REQUIRE(of_processor.size() == topology.size());
    for (const auto* owners : {&of_processor, &of_core, &of_node}) {
      const auto has_one = [](const auto& entry) { return entry.second.size() == 1; };
      REQUIRE(std::ranges::all_of(*owners, has_one) == (count <= owners->size()));
    }
    if (count >= of_node.size())
      REQUIRE(
          std::ranges::all_of(shares, [](const CoreShare& each) { return each.node.has_value(); }));
  }
}

TEST_CASE("the topology is what sysfs says of the processors in the mask") {
  const test::MachineFiles machine;
  CoreSet mask;
  for (const std::size_t number : {1U, 2U, 3U, 5U, 6U}) mask.add(number);
  CHECK(shared_out(read_topology(mask, machine.root()), 3) == "1,2@0 3,5@0 6@0");

  // Node 1 is absent, and node 3 has only memory.
  machine.write("sys/devices/system/node/online", "0,2-3\n");
  machine.write("sys/devices/system/node/node0/cpulist", "0-1,4-5\n");
  machine.write("sys/devices/system/node/node2/cpulist", "2-3,6-7\n");
  machine.write("sys/devices/system/node/node3/cpulist", "\n");
  for (int number = 0; number < 8; ++number) {
    machine.write(fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", number),
                  fmt::format("{},{}\n", number % 4, number % 4 + 4));
  }
  CHECK(shared_out(read_topology(mask, machine.root()), 3) == "1,5@0 2,6@2 3@2");

  machine.write("sys/devices/system/node/node2/cpulist",
                GENERATE("x", "-", "7-2", "7-99999999999"));
  CHECK(shared_out(read_topology(mask, machine.root()), 1) == "1,2,3,5,6@0");
}

TEST_CASE("this machine's topology has the cores of the mask, and the node that the kernel tells") {
  const Topology topology = read_topology(CoreSet::of_thread());
  CHECK(share_out(topology, 1)[0].cores == CoreSet::of_thread());
  unsigned number = 0;
  unsigned node = 0;
  REQUIRE(getcpu(&number, &node) == 0);
  const auto here = std::ranges::find(topology, number, &Processor::number);
  REQUIRE(here != topology.end());
  CHECK(here->node == node);
}

}  // namespace
}  // namespace rondo
