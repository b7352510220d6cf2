#include "optimizers/emitter.hpp"

#include <algorithm>
#include <utility>

namespace rondo::optimizers {

Term Emitter::number(double value, DType dtype, const Placement& placement) {
  for (const auto& [known, term] : numbers_) {
    if (known == value && term.dtype == dtype && term.placement == placement) return term;
  }
  const Tensor scalar =
      dtype == DType::f64 ? Tensor::scalar(value) : Tensor::scalar(static_cast<float>(value));
  numbers_.push_back(
      {value, add("Constant", {}, {{"dtype", dtype}, {"value", scalar}}, placement)});
  return numbers_.back().term;
}

Term Emitter::state_op(std::string_view op, const Variable& variable,
                       const std::vector<Term>& inputs) {
  return add(op, inputs, {{"variable", variable}}, variable.options().placement);
}

Term emit(std::string_view op, const Term& x, Attributes attributes) {
  return x.emitter->add(op, {x}, std::move(attributes), x.placement);
}

Term emit(std::string_view op, const Term& x, const Term& y) {
  return x.emitter->add(op, {x, y}, {}, x.placement);
}

Term emit(std::string_view op, const Term& x, double y) {
  return emit(op, x, x.emitter->number(y, x.dtype, x.placement));
}

Term emit(std::string_view op, double y, const Term& x) {
  return emit(op, x.emitter->number(y, x.dtype, x.placement), x);
}

Term converted(const Term& x, DType dtype) {
  return x.dtype == dtype ? x : emit("Cast", x, Attributes{{"to", dtype}});
}

Term moved(const Term& x, const Placement& placement) {
  if (x.placement == placement) return x;
  const auto has_a_component = [&](Device device) {
    return x.placement.rank_of(device).has_value();
  };
  // A device outside a group can read only a value that is on one device.
  const bool is_readable =
      x.placement.group() == nullptr || std::ranges::all_of(placement.devices(), has_a_component);
  const Term source =
      is_readable ? x : x.emitter->add("Identity", {x}, {}, x.placement.devices()[0]);
  return x.emitter->add("Identity", {source}, {}, placement);
}

}  // namespace rondo::optimizers
