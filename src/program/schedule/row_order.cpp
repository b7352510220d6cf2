#include "program/schedule/row_order.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/text.hpp"

namespace rondo {

// Fisher and Yates's shuffle, spelt out because std::shuffle differs between libraries.
void shuffle_rows(std::span<std::int64_t> rows, std::uint64_t stream) noexcept {
  for (std::size_t left = rows.size(); left > 1; --left)
    std::swap(rows[left - 1], rows[mix(stream, left) % left]);
}

std::vector<std::int64_t> split_rows(const ValidationSplit& split, std::int64_t rows,
                                     bool held_out) {
  const std::int64_t count = std::llround(split.share * static_cast<double>(rows));
  if (count == 0 || count == rows) {
    refuse("a validation share of {} of {} leaves none to {}", split.share,
           counted(static_cast<std::size_t>(rows), "row"), count == 0 ? "validate on" : "train on");
  }
  std::vector<std::int64_t> all(static_cast<std::size_t>(rows));
  std::iota(all.begin(), all.end(), std::int64_t{0});
  // No epoch has this number, so equal seeds do not tie the split to an epoch's order.
  shuffle_rows(all, mix(split.seed, ~std::uint64_t{0}));
  std::vector<std::int64_t> part(all.begin() + (held_out ? 0 : count),
                                 all.begin() + (held_out ? count : rows));
  std::ranges::sort(part);
  return part;
}

}  // namespace rondo
