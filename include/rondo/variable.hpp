// The declaration of state that outlives a run.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rondo/capture.hpp"
#include "rondo/device.hpp"
#include "rondo/export.h"
#include "rondo/shape.hpp"
#include "rondo/tensor.hpp"

namespace rondo {

/// What the copies of a group's variable have in common.
enum class VariableCopies : std::uint8_t {
  /// The copies count as replicated while they start equal, or are assigned so, and each update is
  /// provably equal on all ranks.
  undeclared,
  /// The copies are always equal. An update that may differ by rank is refused.
  replicated,
  /// Each copy is its rank's own, even while they happen to be equal.
  per_rank,
};

/// Where the copies of a split variable lie in the one tensor that they are parts of.
struct VariableShares {
  Shape whole{};
  /// For each member, the index of its copy's first element. Two copies have the same elements, or
  /// none in common.
  std::vector<std::vector<std::int64_t>> starts{};

  bool operator==(const VariableShares&) const = default;
};

struct VariableOptions {
  std::string name{};
  /// On a group, each member has a copy of its own.
  Placement placement{};
  DType dtype = DType::f32;
  /// One for all the copies, or one a member.
  std::vector<Shape> shapes{};
  /// None, one for all the copies, or one a member. A scalar fills its copy's shape. With none,
  /// the variable starts uninitialised.
  std::vector<Tensor> values{};
  /// Whether `Assign` may give the variable another shape. What reads it is then checked as it
  /// runs.
  bool is_reshapable = false;
  VariableCopies copies = VariableCopies::undeclared;
  /// A checkpoint of a variable that has this loads under any other split. A `Partitioner` sets it.
  std::optional<VariableShares> shares{};
};

/// Copies name the same variable. A runtime makes the storage when it first meets a graph that
/// uses it, and frees that when the last copy, and the last graph that uses it, are gone.
/// Immutable, and safe to share among threads.
class RONDO_API Variable {
 public:
  /// Throws `invalid_argument` if the shapes, values and placement do not fit together. Later
  /// writes to the tensors of `values` do not change it.
  explicit Variable(VariableOptions options);
  Variable(const Variable&) = default;
  Variable(Variable&&) noexcept = default;
  Variable& operator=(Variable other) noexcept {
    if (options_ != other.options_) watch_.reset();
    options_.swap(other.options_);
    return *this;
  }
  ~Variable() = default;

  [[nodiscard]] const VariableOptions& options() const noexcept { return *options_; }
  /// The shape with which the copy of that rank starts.
  [[nodiscard]] const Shape& shape(std::size_t rank) const noexcept;

  bool operator==(const Variable&) const = default;

 private:
  friend class VariableLifetime;

  std::shared_ptr<const VariableOptions> options_;
  detail::CaptureWatch watch_;
};

}  // namespace rondo
