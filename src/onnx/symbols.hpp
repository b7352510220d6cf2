// Arithmetic on shapes with dynamic axes. A *symbol* is a number far below any that a model uses,
// and stands for an extent that only a run knows: equal symbols are equal extents. A *sketch* is a
// short tensor of i64 in which some elements are symbols. An op that only moves elements is run on
// sketches as on constants.
#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "onnx/term.hpp"

namespace rondo::importing {

/// An element of which nothing is known: not even that it equals another, or is an extent.
inline constexpr std::int64_t opaque = -(std::int64_t{1} << 61);

/// `opaque` counts as one.
constexpr bool is_symbol(std::int64_t element) noexcept {
  return element <= opaque && element > opaque - (std::int64_t{1} << 40);
}

class Symbols {
 public:
  std::int64_t make() noexcept { return --last_; }
  /// The extent to which two broadcast, each a number or a symbol.
  std::int64_t broadcast(std::int64_t left, std::int64_t right);

 private:
  std::int64_t last_ = opaque;
  std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> broadcasts_;
};

/// `symbolic_extents` and `sketch_of_result` work out the Facts of a new term from those of its
/// node's inputs.
Integers symbolic_extents(const Term& term);
Tensor sketch_of_result(const Term& term);

/// The sketch of any term, or no tensor if it is not a short tensor of i64 with a known shape.
Tensor sketch_of(const Term& term);
/// Whether a term has one element, which is known to be a dynamic extent.
bool is_extent(const Term& term);
/// The extents of a term, each a number or a symbol.
const Integers& symbols_of(const Term& term);

}  // namespace rondo::importing
