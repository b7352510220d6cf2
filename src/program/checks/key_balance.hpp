// How often each party has used each key, and so which values are sent and not yet received. That
// follows from how often each graph has run.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "rondo/graph.hpp"
#include "runtime/job_services.hpp"

namespace rondo {

class KeyBalance {
 public:
  void add(const Graph& graph, std::int64_t runs);

  [[nodiscard]] std::uint64_t uses(const Meeting& meeting, std::size_t participant) const;
  /// Whether some party has used a key more often than runs that have all ended could.
  [[nodiscard]] bool is_overdrawn() const;
  /// For the keys that have one, in an order that is the same in every process.
  [[nodiscard]] std::vector<Backlog> backlogs() const;

 private:
  /// By participant.
  std::unordered_map<Meeting, std::vector<std::uint64_t>, Meeting::Hash> uses_;
};

}  // namespace rondo
