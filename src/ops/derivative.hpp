// Writing the gradient rules of built-in ops as formulas.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "rondo/function_ref.hpp"
#include "rondo/gradient.hpp"

namespace rondo::ops {

/// A value in a rule, whose operators add nodes. It is valid as long as the rule's context is.
class Term {
 public:
  Term(GradientContext& node, const ValueRef& value) noexcept : node_(&node), value_(value) {}
  operator ValueRef() const noexcept { return value_; }

  /// The op, with this as its first input.
  [[nodiscard]] Term apply(std::string op, std::vector<ValueRef> others = {},
                           Attributes attributes = {}) const;
  /// A scalar of this one's dtype.
  [[nodiscard]] Term number(double value) const;
  [[nodiscard]] Term cast_like(const ValueRef& other) const;

  Term operator-() const { return apply("Neg"); }
  Term operator+(const Term& other) const { return apply("Add", {other}); }
  Term operator-(const Term& other) const { return apply("Sub", {other}); }
  /// In a product or a quotient of terms a zero wins over infinity and NaN, so an element that the
  /// loss does not depend on passes nothing back, whatever the slope there.
  Term operator*(const Term& other) const { return apply("MulGrad", {other}); }
  Term operator/(const Term& other) const { return apply("DivGrad", {other}); }

 private:
  GradientContext* node_;
  ValueRef value_;
};

using GradientRule = std::function<void(GradientContext&)>;

/// The rule of an op with one result `y`, of whose inputs only the first, `x`, has a gradient.
/// `formula` gives that from `g`, the gradient of `y`.
GradientRule unary_rule(Term (*formula)(const Term& g, const Term& x, const Term& y));

/// What the rule of y = f(a, b) works from; `g` is the gradient of y.
struct Operands {
  Term g;
  Term a;
  Term b;
  Term y;
};
/// Gives the gradient by one operand, in the result's shape.
using Partial = Term (*)(const Operands&);

/// The rule of an op whose two inputs may broadcast.
GradientRule binary_rule(Partial by_a, Partial by_b);

inline Term product_by_a(const Operands& at) { return at.g * at.b; }
inline Term product_by_b(const Operands& at) { return at.g * at.a; }
inline Term quotient_by_a(const Operands& at) { return at.g / at.b; }
inline Term quotient_by_b(const Operands& at) { return -(at.g * (at.y / at.b)); }

/// For a minimum or maximum `y` whose gradient is `g`: `share` where an element `wins`, and zero
/// elsewhere, or NaN everywhere if `y` is NaN.
Term share_among_winners(const Term& wins, const Term& share, const Term& g, const Term& y);

/// For each of `factors`, the product of the others that it is multiplied with, also where some are
/// zero. The two functions give each element the product and the sum of such a set.
Term product_of_others(const Term& factors, FunctionRef<Term(const Term&)> product,
                       FunctionRef<Term(const Term&)> sum);

/// Zeros of the dtype and the shape of `like`.
inline Term zeros_like(const Term& like) { return like.number(0).apply("ExpandLike", {like}); }

/// The rule of an op that gives its first input as it is.
void pass_gradient_on(GradientContext& node);

/// The rule whose gradient by the first input is `op` of the result's gradient and that input.
GradientRule undone_by(std::string op);

OpDefinition with_gradient(OpDefinition op, GradientRule rule);

}  // namespace rondo::ops
