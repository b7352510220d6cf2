// Each device's last few collectives. When ranks have gone different ways, these show where.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include "collective/member.hpp"

namespace rondo {

/// One thread at a time may use it.
class History {
 public:
  explicit History(Group devices) : devices_(std::move(devices)), rings_(devices_.size()) {}

  /// When the member has met the others, or failed.
  void record(const Member& member, Code outcome);

  /// A line for each device that has had any.
  [[nodiscard]] std::string describe() const;

 private:
  struct Entry {
    std::string key;
    CollectiveKind kind = CollectiveKind::all_reduce;
    /// From 1, and 0 for a private instance.
    std::uint64_t use = 0;
    Code outcome = Code::ok;
    TensorType type;
  };
  struct Ring {
    std::array<Entry, 4> entries;
    std::size_t count = 0;
  };

  Group devices_;
  std::vector<Ring> rings_;
};

}  // namespace rondo
