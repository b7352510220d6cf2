// Which rows of a data set are held out for validation, and how rows are shuffled. Checkpoints rely
// on both, so they must be the same in every release.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "program/definition.hpp"

namespace rondo {

void shuffle_rows(std::span<std::int64_t> rows, std::uint64_t stream) noexcept;

/// The rows that are held out, or else the others, in ascending order. They depend on the split and
/// the number of rows alone. Throws if either part would be empty.
std::vector<std::int64_t> split_rows(const ValidationSplit& split, std::int64_t rows,
                                     bool held_out);

}  // namespace rondo
