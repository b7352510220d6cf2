// A list in a store, as keys that are numbered from 0 with no gap.
#pragma once

#include <cstddef>
#include <string>

#include "core/time.hpp"
#include "rondo/store.hpp"

namespace rondo {

/// The end of a long list is found by doubling and halving.
inline std::size_t count_keys(Store& store, std::string (*key_of)(std::size_t number)) {
  const auto has = [&](std::size_t number) {
    return store.get(key_of(number), Duration::zero()).has_value();
  };
  std::size_t least = 0;
  std::size_t most = 0;
  for (; has(most); most = 2 * most + 1) least = most + 1;
  while (least < most) {
    const std::size_t middle = least + (most - least) / 2;
    has(middle) ? least = middle + 1 : most = middle;
  }
  return least;
}

}  // namespace rondo
