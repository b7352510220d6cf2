// Which of some graphs that run side by side supplies each participant of each key.
#pragma once

#include <cstddef>
#include <optional>
#include <unordered_map>
#include <vector>

#include "graph/graph_data.hpp"

namespace rondo {

/// A participant has one owner at most: two would race for it, which `check_schedule` refuses.
class ParticipantOwners {
 public:
  void add(std::size_t owner, const GraphData& graph);
  [[nodiscard]] std::optional<std::size_t> find(const Meeting& meeting,
                                                std::size_t participant) const;

 private:
  std::unordered_map<Meeting, std::vector<std::optional<std::size_t>>, Meeting::Hash> owners_;
};

}  // namespace rondo
