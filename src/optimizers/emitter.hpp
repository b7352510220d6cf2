// Where the ops of an optimiser's step go: into a graph, or into eager calls. The update rules are
// written once, over this.
#pragma once

#include <string_view>
#include <variant>
#include <vector>

#include "rondo/attributes.hpp"
#include "rondo/device.hpp"
#include "rondo/graph.hpp"
#include "rondo/value.hpp"
#include "rondo/variable.hpp"

namespace rondo::optimizers {

class Emitter;

/// A value that an emitter has made or been given. It is valid while that emitter lives.
struct Term {
  Emitter* emitter = nullptr;
  std::variant<ValueRef, Value> value;
  Placement placement;
  DType dtype = DType::f32;
};

class Emitter {
 public:
  Emitter() = default;
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;
  virtual ~Emitter() = default;

  /// Adds one op, and gives its first result.
  virtual Term add(std::string_view op, const std::vector<Term>& inputs, Attributes attributes,
                   const Placement& placement) = 0;
  /// Says what the next ops are for, such as a variable. A graph's nodes are named after that.
  virtual void work_on(std::string_view /*subject*/) {}

  /// A scalar of `f32` or `f64`. Equal ones are made once.
  Term number(double value, DType dtype, const Placement& placement);
  /// An op on a variable, such as `Read` or `AssignSub`.
  Term state_op(std::string_view op, const Variable& variable,
                const std::vector<Term>& inputs = {});

 private:
  struct Number {
    double value = 0;
    Term term;
  };
  std::vector<Number> numbers_;
};

/// The ops that `emit` adds run where `x` is. A plain number takes the dtype of `x`.
Term emit(std::string_view op, const Term& x, Attributes attributes = {});
Term emit(std::string_view op, const Term& x, const Term& y);
Term emit(std::string_view op, const Term& x, double y);
Term emit(std::string_view op, double y, const Term& x);

inline Term operator+(const Term& x, const auto& y) { return emit("Add", x, y); }
inline Term operator-(const Term& x, const auto& y) { return emit("Sub", x, y); }
inline Term operator-(double y, const Term& x) { return emit("Sub", y, x); }
inline Term operator*(const Term& x, const auto& y) { return emit("Mul", x, y); }
inline Term operator/(const Term& x, const auto& y) { return emit("Div", x, y); }

/// Gives `x` itself if it has that dtype.
Term converted(const Term& x, DType dtype);
/// For a value that is equal on all its members. Gives `x` itself if it has that placement.
Term moved(const Term& x, const Placement& placement);

}  // namespace rondo::optimizers
