// The one search for deadlocks. A vertex of a wait-for graph ends when all of those that it waits
// for have ended, or when any has. What never ends is stuck.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace rondo {

class WaitForGraph {
 public:
  /// `add_all_of` and `add_any_of` add a vertex, and give its number, which counts from 0. If it
  /// waits for nothing, the first kind ends at once and the second never.
  std::size_t add_all_of() { return add({.needs_all = true}); }
  std::size_t add_any_of() { return add({.needed = 1}); }

  void add_wait(std::size_t waiter, std::size_t awaited) {
    waits_.push_back({waiter, std::exchange(vertices_[awaited].last_wait, waits_.size())});
    if (vertices_[waiter].needs_all) ++vertices_[waiter].needed;
  }

  /// Call it once, when the graph is complete. It takes time in proportion to the graph's size.
  void solve() {
    std::vector<std::size_t> ended;
    for (std::size_t vertex = 0; vertex < vertices_.size(); ++vertex) {
      if (ends(vertex)) ended.push_back(vertex);
    }
    for (std::size_t next = 0; next < ended.size(); ++next) {
      for (auto wait = vertices_[ended[next]].last_wait; wait != 0; wait = waits_[wait].previous) {
        const std::size_t waiter = waits_[wait].waiter;
        if (!ends(waiter) && --vertices_[waiter].needed == 0) ended.push_back(waiter);
      }
    }
  }
  [[nodiscard]] bool ends(std::size_t vertex) const { return vertices_[vertex].needed == 0; }

 private:
  struct Vertex {
    bool needs_all = false;
    /// How many more of those that it waits for must end.
    std::size_t needed = 0;
    /// The latest wait for it.
    std::size_t last_wait = 0;
  };
  struct Wait {
    std::size_t waiter = 0;
    /// The wait before it for the same vertex.
    std::size_t previous = 0;
  };

  std::size_t add(const Vertex& vertex) {
    vertices_.push_back(vertex);
    return vertices_.size() - 1;
  }

  std::vector<Vertex> vertices_;
  /// The first entry is no wait, and ends each list.
  std::vector<Wait> waits_{Wait{0, 0}};
};

}  // namespace rondo
