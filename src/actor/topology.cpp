#include "actor/topology.hpp"

#include <algorithm>
#include <fstream>
#include <span>
#include <tuple>

#include "core/split.hpp"

namespace rondo {
namespace {

using ProcessorRun = std::span<const Processor>;

// The file holds a list such as `0-3,8`.
std::vector<std::size_t> numbers_listed_in(const std::string& path) {
  std::ifstream file(path);
  std::vector<std::size_t> numbers;
  for (std::size_t first = 0; file >> first; file.ignore()) {
    std::size_t last = first;
    if (file.peek() == '-') file.ignore() >> last;
    for (; first <= last && first < CoreSet::most; ++first) numbers.push_back(first);
  }
  return numbers;
}

// Cuts the processors wherever the field changes.
std::vector<ProcessorRun> runs_of(ProcessorRun processors, std::size_t Processor::* field) {
  std::vector<ProcessorRun> runs;
  for (std::size_t first = 0, end = 1; end <= processors.size(); ++end) {
    if (end < processors.size() && processors[end].*field == processors[first].*field) continue;
    runs.push_back(processors.subspan(first, end - first));
    first = end;
  }
  return runs;
}

// Each new share is some of the units, or one that it has with others if there are too few.
void add_shares(const std::vector<ProcessorRun>& units, std::size_t count,
                std::vector<CoreShare>& shares) {
  for (std::size_t index = 0; index < count; ++index) {
    const Part part = count <= units.size()
                          ? part_of(std::ssize(units), count, index)
                          : Part{static_cast<std::int64_t>(index * units.size() / count), 1};
    const auto own = std::span(units).subspan(static_cast<std::size_t>(part.begin),
                                              static_cast<std::size_t>(part.count));
    CoreShare& share = shares.emplace_back();
    for (const ProcessorRun unit : own) {
      for (const Processor& processor : unit) share.cores.add(processor.number);
    }
    if (own.front()[0].node == own.back()[0].node) share.node = own.front()[0].node;
  }
}

struct NodeClaim {
  ProcessorRun processors;
  std::vector<ProcessorRun> cores;
  std::size_t shares = 1;

  // The node with the highest takes the next share.
  [[nodiscard]] std::tuple<bool, bool, double> room() const {
    return {shares < cores.size(), shares < processors.size(),
            static_cast<double>(processors.size()) / static_cast<double>(shares + 1)};
  }
};

}  // namespace

Topology read_topology(const CoreSet& allowed, const std::string& root) {
  const std::string system = root + "/sys/devices/system";
  Topology topology;
  for (std::size_t number = 0, left = allowed.size(); left > 0; ++number) {
    if (!allowed.has(number)) continue;
    const std::vector<std::size_t> siblings = numbers_listed_in(
        system + "/cpu/cpu" + std::to_string(number) + "/topology/thread_siblings_list");
    topology.push_back({.number = number, .core = siblings.empty() ? number : siblings[0]});
    --left;
  }
  for (const std::size_t node : numbers_listed_in(system + "/node/online")) {
    const std::vector<std::size_t> numbers =
        numbers_listed_in(system + "/node/node" + std::to_string(node) + "/cpulist");
    for (Processor& processor : topology) {
      if (std::ranges::count(numbers, processor.number) > 0) processor.node = node;
    }
  }
  return topology;
}

std::vector<CoreShare> share_out(Topology topology, std::size_t count) {
  std::ranges::sort(topology, {}, [](const Processor& processor) {
    return std::tuple(processor.node, processor.core, processor.number);
  });
  const std::vector<ProcessorRun> nodes = runs_of(topology, &Processor::node);
  std::vector<CoreShare> shares;
  if (nodes.empty()) return shares;
  if (count <= nodes.size()) {
    add_shares(nodes, count, shares);
    return shares;
  }
  std::vector<NodeClaim> claims;
  claims.reserve(nodes.size());
  for (const ProcessorRun node : nodes) claims.push_back({node, runs_of(node, &Processor::core)});
  for (std::size_t given = nodes.size(); given < count; ++given)
    ++std::ranges::max_element(claims, {}, &NodeClaim::room)->shares;
  for (const auto& [processors, cores, taken] : claims)
    add_shares(taken <= cores.size() ? cores : runs_of(processors, &Processor::number), taken,
               shares);
  return shares;
}

CoreSet bounds_for(const CoreShare& share, const Topology& topology, std::size_t threads) {
  CoreSet node;
  CoreSet all;
  for (const Processor& processor : topology) {
    if (processor.node == share.node) node.add(processor.number);
    all.add(processor.number);
  }
  const std::size_t least = std::max<std::size_t>(threads, 2);
  if (share.cores.size() >= least) return share.cores;
  return node.size() >= least ? node : all;
}

}  // namespace rondo
