// Choices that follow from a seed, and are the same with every compiler and standard library.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

#include "core/hash.hpp"

namespace rondo::stress {

class Random {
 public:
  explicit Random(std::uint64_t seed) noexcept : seed_(seed) {}

  std::uint64_t bits() noexcept { return mix(seed_, drawn_++); }
  std::size_t below(std::size_t bound) noexcept { return bits() % bound; }
  /// Both ends are included.
  std::int64_t between(std::int64_t least, std::int64_t most) noexcept {
    return least + static_cast<std::int64_t>(below(static_cast<std::size_t>(most - least) + 1));
  }
  bool one_in(std::size_t times) noexcept { return below(times) == 0; }

  template <class T>
  T pick(std::initializer_list<T> choices) noexcept {
    return choices.begin()[below(choices.size())];
  }
  template <class Choices>
  auto& pick(Choices& choices) noexcept {
    return choices[below(choices.size())];
  }

  template <class T>
  void shuffle(std::vector<T>& items) noexcept {
    for (std::size_t left = items.size(); left > 1; --left)
      std::swap(items[left - 1], items[below(left)]);
  }

 private:
  std::uint64_t seed_;
  std::uint64_t drawn_ = 0;
};

}  // namespace rondo::stress
