#include "program/healing/device_shares.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "rondo/device.hpp"

namespace rondo {

std::vector<std::size_t> device_shares(const JobView& view, const std::vector<std::size_t>& given) {
  // The runtime refuses counts that are wrong.
  if (given.size() != view.founders || std::ranges::max(given) > max_devices) return given;
  const std::size_t devices = std::accumulate(given.begin(), given.end(), std::size_t{0});
  std::vector<std::size_t> weights;
  ProcessId vacant = 0;
  for (const ProcessId id : view.members) {
    while (vacant < given.size() && view.place_of(vacant)) ++vacant;
    const std::size_t place = id < given.size() ? id : vacant++;
    weights.push_back(place < given.size() ? given[place] : (devices - 1) / given.size() + 1);
  }
  const std::size_t total = std::accumulate(weights.begin(), weights.end(), std::size_t{0});
  if (total == 0) return {};
  std::vector<std::size_t> shares;
  std::size_t weight = 0;
  std::size_t taken = 0;
  for (const std::size_t each : weights) {
    weight += each;
    const std::size_t end = (devices * weight + total - 1) / total;
    shares.push_back(end - std::exchange(taken, end));
  }
  return shares;
}

}  // namespace rondo
