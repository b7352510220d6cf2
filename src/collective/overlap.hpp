// Memory that the host lends may overlap in ways that Rondo's own never does.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "collective/member.hpp"

namespace rondo {

class OverlapCheck {
 public:
  /// The members have their outputs. Throws if one would write where another part of the instance
  /// reads or writes. `places` are an all-gather's, in elements over `row`.
  void check(std::span<Member* const> members, std::span<const std::int64_t> places,
             std::int64_t row);

 private:
  struct Range {
    std::uintptr_t begin = 0;
    std::uintptr_t end = 0;
    const Member* member = nullptr;
    bool is_written = false;
  };

  void add(const Member& member, const std::byte* data, std::size_t bytes, bool is_written);

  std::vector<Range> ranges_;
};

}  // namespace rondo
