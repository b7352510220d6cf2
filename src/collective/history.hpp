// Each device's last few collectives. When ranks have gone different ways, these show where.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include "collective/member.hpp"
#include "core/spin_lock.hpp"

namespace rondo {

/// Safe from any thread.
class History {
 public:
  explicit History(Group devices) : devices_(std::move(devices)), rings_(devices_.size()) {}

  /// When the member has met the others, or failed.
  void record(const Member& member, Code outcome);
  /// `use` counts from 1, and is 0 for a private instance.
  void record(std::string_view key, std::uint64_t use, const Signature& signature, Code outcome);

  /// A line for each device that has had any.
  [[nodiscard]] std::string describe() const;

 private:
  struct Entry {
    std::string key;
    CollectiveKind kind = CollectiveKind::all_reduce;
    std::uint64_t use = 0;
    Code outcome = Code::ok;
    TensorType type;
  };
  struct alignas(128) Ring {
    /// Guards the rest.
    mutable SpinLock lock{};
    std::array<Entry, 4> entries;
    std::size_t count = 0;
  };

  Group devices_;
  std::vector<Ring> rings_;
};

}  // namespace rondo
