// The memory that a fiber or a thread runs on.
#pragma once

#include <cstddef>
#include <span>

namespace rondo {

/// Large, since users' code expects a thread's stack, and committed only as it is touched. An
/// overflow faults in a guard below it, and does not run into a neighbour.
class Stack {
 public:
  /// Throws `resource_exhausted`, with a message that names `user` and gives `remedy`.
  Stack(std::size_t bytes, const char* user, const char* remedy);
  Stack(const Stack&) = delete;
  Stack& operator=(const Stack&) = delete;
  ~Stack();

  [[nodiscard]] std::span<std::byte> usable() const noexcept;

 private:
  std::span<std::byte> mapping_;
};

}  // namespace rondo
