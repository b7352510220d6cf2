// A value of the graph that is being built, and the vocabulary in which translators are written.
// Each function adds nodes to its operands' Draft, or computes the result if they are constants.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rondo/attributes.hpp"
#include "rondo/graph.hpp"

namespace rondo::importing {

class Draft;
class Term;
using Terms = std::vector<Term>;

/// Valid while its Draft is.
class Term {
 public:
  /// No value, as for an input that is left out.
  Term() = default;
  Term(Draft& draft, std::size_t node, std::size_t result) noexcept
      : draft_(&draft), node_(node), result_(result) {}

  explicit operator bool() const noexcept { return draft_ != nullptr; }
  bool operator==(const Term&) const = default;

  [[nodiscard]] Draft& draft() const;
  [[nodiscard]] ValueRef ref() const noexcept { return {node_, result_}; }

  [[nodiscard]] const TensorType& type() const;
  [[nodiscard]] DType dtype() const { return type().dtype; }
  /// `rank`, `axis` and `extent` throw `unimplemented` if the rank is unknown. A negative axis
  /// counts from the end.
  [[nodiscard]] std::int64_t rank() const;
  [[nodiscard]] std::int64_t axis(std::int64_t given) const;
  [[nodiscard]] std::int64_t extent(std::int64_t given_axis) const;
  /// Throws `unimplemented` if the extent is dynamic.
  [[nodiscard]] std::int64_t fixed_extent(std::int64_t given_axis) const;

  /// The elements of a constant, or else no tensor.
  [[nodiscard]] const Tensor& known() const;
  /// The element of a constant that has just one.
  [[nodiscard]] std::optional<double> scalar() const;

  /// `is`, `inputs`, `input` and `attributes` describe the node that gives the value. No value is
  /// the result of no op.
  [[nodiscard]] bool is(std::string_view op) const;
  [[nodiscard]] Terms inputs() const;
  [[nodiscard]] Term input(std::size_t index) const { return inputs().at(index); }
  [[nodiscard]] const Attributes& attributes() const;

 private:
  Draft* draft_ = nullptr;
  std::size_t node_ = 0;
  std::size_t result_ = 0;
};

/// The first result of one of Rondo's ops. There must be at least one input.
Term apply_op(std::string op, const Terms& inputs, Attributes attributes = {});

/// A scalar with the dtype of `like`.
Term number(const Term& like, double value);
/// A constant of i64 with one axis, and one with none, in the Draft of `beside`.
Term list(const Term& beside, const Integers& values);
Term index(const Term& beside, std::int64_t value);

Term operator+(const Term& left, const Term& right);
Term operator-(const Term& left, const Term& right);
Term operator*(const Term& left, const Term& right);
Term operator/(const Term& left, const Term& right);
Term operator+(const Term& left, double right);
Term operator-(const Term& left, double right);
Term operator*(const Term& left, double right);
Term operator/(const Term& left, double right);
Term operator-(const Term& x);

Term less(const Term& left, const Term& right);
Term equal(const Term& left, const Term& right);
Term negation(const Term& condition);
Term where(const Term& condition, const Term& if_true, const Term& if_false);
Term at_least(const Term& x, const Term& low);
Term at_most(const Term& x, const Term& high);
Term clamp(const Term& x, double low, double high);
Term cast(const Term& x, DType to);
/// As f32 if `x` is a float of 16 bits, in which a formula of several steps would lose too much.
Term widened(const Term& x);

/// `op` is such as ReduceSum. With no axes, the result is `x`.
Term reduce(std::string op, const Term& x, const Integers& axes, bool keeps_axes = true);

/// The extents from axis `first` up to `end`, as a list of i64.
Term extents(const Term& x, std::int64_t first, std::int64_t end);
Term extents(const Term& x);
/// The product of those extents, as a list of one.
Term count_of(const Term& x, std::int64_t first, std::int64_t end);
/// A list of one.
Term extent_of(const Term& x, std::int64_t axis);
/// The i64 from 0 up to `count`, which has one element.
Term iota(const Term& count);
/// Each place's index along an axis of `x`, in a shape that broadcasts with `x`.
Term positions(const Term& x, std::int64_t axis);

/// As in ONNX: 0 copies an extent, and -1 is inferred.
Term reshape(const Term& x, const Integers& shape);
/// To the lists joined. Here 0 is an empty axis.
Term reshape_to(const Term& x, const Terms& lists);
/// Makes a matrix, whose rows are the axes before `axis`.
Term flatten(const Term& x, std::int64_t axis);
/// A list as a tensor of `rank` axes, all of extent 1 but `axis`.
Term along_axis(const Term& values, std::int64_t axis, std::int64_t rank);
Term unsqueeze(const Term& x, const Integers& axes);
Term squeeze(const Term& x, const Integers& axes);
Term transpose(const Term& x, const Integers& order);
Term move_axis(const Term& x, std::int64_t from, std::int64_t to);
Term expand(const Term& x, const Term& shape);
Term concat(const Terms& parts, std::int64_t axis);
Term slice(const Term& x, std::int64_t axis, std::int64_t begin, std::int64_t end);
Term gather(const Term& x, const Term& indices, std::int64_t axis);
/// Entry `place` of an axis, without that axis.
Term pick(const Term& x, std::int64_t axis, std::int64_t place);

/// The integers from `first` up to `end`.
Integers axis_range(std::int64_t first, std::int64_t end);
/// Throws unless the tensor has an integer dtype or bool.
Integers integers_in(const Tensor& tensor);
std::vector<double> numbers_in(const Tensor& tensor);

}  // namespace rondo::importing
