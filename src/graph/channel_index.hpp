// The keys of a schedule's graphs under one numbering, for the checks behind schedule.hpp.
#pragma once

#include <cstddef>
#include <span>
#include <unordered_map>
#include <vector>

#include "graph/schedule.hpp"

namespace rondo {

class ChannelIndex {
 public:
  struct GraphUses {
    /// For each of the graph's uses: its channel, and how many of the same participant come before
    /// it.
    std::vector<std::size_t> channels;
    std::vector<std::size_t> earlier;
    /// The channels whose participants it does not all use equally often. Only for these does it
    /// matter to other graphs how often it runs.
    std::vector<std::size_t> unbalanced;
  };

  explicit ChannelIndex(std::span<const Stage> stages);

  /// By channel.
  [[nodiscard]] const std::vector<const Meeting*>& meetings() const noexcept { return meetings_; }
  [[nodiscard]] const GraphUses& of(const GraphData& graph) const { return graphs_.at(&graph); }

 private:
  void add(const GraphData& graph);

  std::vector<const Meeting*> meetings_;
  std::unordered_map<Meeting, std::size_t, Meeting::Hash> channels_;
  std::unordered_map<const GraphData*, GraphUses> graphs_;
};

void check_agreements(std::span<const Stage> stages, const ChannelIndex& index);
void check_deadlocks(std::span<const Stage> stages, const ChannelIndex& index);

}  // namespace rondo
