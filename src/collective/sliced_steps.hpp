// The steps of the ring or the tree, where every buffer is in this process's host memory and so any
// thread can perform any rank's step. A thread takes a slice of the elements through all the ranks,
// a block at a time. So no thread waits for another, and a step reads what is still in its cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "collective/local_access.hpp"

namespace rondo {

class SlicedSteps {
 public:
  /// The algorithm `hands_on`, and `access` is open on the members.
  void open(const Algorithm& algorithm, const Layout& layout, LocalAccess& access);

  [[nodiscard]] std::size_t slices() const noexcept { return slices_; }
  /// Threads may perform different slices side by side.
  void perform(std::size_t slice) const;

 private:
  struct Start {
    std::size_t rank = 0;
    Part elements;
  };

  /// Performs that step on the block, and then every step that follows from it.
  void hand_on(std::size_t rank, std::int64_t round, Part block) const;

  const Algorithm* algorithm_ = nullptr;
  Layout layout_;
  LocalAccess* access_ = nullptr;
  std::size_t slices_ = 0;
  std::int64_t block_ = 1;
  /// The steps that wait for no other.
  std::vector<Start> starts_;
};

}  // namespace rondo
