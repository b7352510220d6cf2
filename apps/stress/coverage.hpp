// Counts of what the trials have met, so that a harness that has gone blind is noticed.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "ledger.hpp"

namespace rondo::stress {

enum class Section : std::uint8_t {
  faults,
  outcomes,
  operations,
  circumstances,
  programs,
  replica_faults,
  replica_outcomes,
  replica_calls,
  hosts,
  passes,
  warm_channels,
  membership_faults,
  membership_restarts,
  membership_endings,
  healing_faults,
  healing_restarts,
  healing_endings,
};

class Coverage {
 public:
  /// `name` must be a literal.
  void count(Section section, std::string_view name) { ++counts_[{section, name}]; }
  /// Counts the operations of the runs that succeeded.
  void count_operations(const Ledger& ledger);

  [[nodiscard]] std::uint64_t times(Section section, std::string_view name) const;
  [[nodiscard]] std::string table() const;

  bool operator==(const Coverage&) const = default;

 private:
  void count_meeting(const Scenario& scenario, const Operation& node);

  std::map<std::pair<Section, std::string_view>, std::uint64_t> counts_;
};

}  // namespace rondo::stress
