#include "graph/gradient_sums.hpp"

#include <utility>

#include "core/fail.hpp"
#include "graph/placement.hpp"

namespace rondo {
namespace {

Tensor float_scalar(DType dtype, double number) {
  if (dtype == DType::f16) return Tensor::scalar(F16(number));
  if (dtype == DType::bf16) return Tensor::scalar(BF16(number));
  if (dtype == DType::f32) return Tensor::scalar(static_cast<float>(number));
  if (dtype == DType::f64) return Tensor::scalar(number);
  refuse("a constant in a gradient must be a float, not {}", name_of(dtype));
}

}  // namespace

ValueRef GradientSums::add(const Placement& placement, std::string op, std::vector<ValueRef> inputs,
                           Attributes attributes) {
  const ValueRef added =
      builder_.add({.name = fmt::format("{}/{}/{}", options_.name, subject_, added_++),
                    .op = std::move(op),
                    .inputs = std::move(inputs),
                    .attributes = std::move(attributes),
                    .placement = placement,
                    .origin = options_.origin});
  if (graph_.nodes.back().op->is_feed) refuse("a backward pass cannot add to what a run is fed");
  return added;
}

DType GradientSums::dtype_of(const ValueRef& value) const {
  check_reference(graph_, value);
  return graph_.types[value.node].of(0)[value.result].dtype;
}

ValueRef GradientSums::constant(const Placement& placement, double number, DType dtype) {
  return add(placement, "Constant", {}, {{"dtype", dtype}, {"value", float_scalar(dtype, number)}});
}

ValueRef GradientSums::converted(const Placement& placement, const ValueRef& value, DType dtype) {
  return dtype_of(value) == dtype ? value : add(placement, "Cast", {value}, {{"to", dtype}});
}

ValueRef GradientSums::zeros(const ValueRef& like) {
  const Placement placement = placement_of(graph_, like);
  const ValueRef zero = constant(placement, 0, gradient_dtype(dtype_of(like)));
  return add(placement, "ExpandLike", {zero, like});
}

void GradientSums::give(const ValueRef& input, const ValueRef& term) {
  const Placement& home = graph_.nodes[input.node].placement;
  const Placement readers = placement_of(graph_, term);
  const bool is_mirrored = home.group() == nullptr || input.component;
  if (!is_mirrored && readers.size() == home.size()) {
    terms_[{input.node, input.result}].push_back(term);
    return;
  }
  for (const Device reader : readers.devices()) {
    ValueRef read{input.node, input.result};
    if (home.group() != nullptr) read.component = input.component.value_or(reader);
    terms_[read].push_back(readers.group() != nullptr ? ValueRef{term.node, term.result, reader}
                                                      : term);
  }
}

bool GradientSums::has_terms(const ValueRef& value) const {
  const auto first = terms_.lower_bound({value.node, value.result});
  return first != terms_.end() && first->first.node == value.node &&
         first->first.result == value.result;
}

ValueRef GradientSums::total(const ValueRef& value) {
  const ValueRef whole{value.node, value.result};
  if (!has_terms(whole)) return zeros(whole);
  const Placement home = graph_.nodes[whole.node].placement;
  std::vector<ValueRef> terms = std::move(terms_[whole]);
  terms_.erase(whole);
  if (has_terms(whole)) {
    std::vector<ValueRef> parts;
    for (const Device device : home.devices()) {
      const ValueRef component{whole.node, whole.result, device};
      const auto own = terms_.extract(component);
      parts.push_back(own ? sum(device, own.mapped()) : zeros(component));
    }
    terms.push_back(add(home, "Pack", std::move(parts)));
  }
  const ValueRef result = sum(home, terms);
  terms_[whole] = {result};
  return result;
}

ValueRef GradientSums::total(const ValueRef& value, std::span<const ValueRef> aliases) {
  const Placement home = graph_.nodes[value.node].placement;
  std::vector<ValueRef> terms;
  for (const ValueRef& alias : aliases) {
    if (!has_terms(alias)) continue;
    const ValueRef term = total(alias);
    const Placement own = graph_.nodes[alias.node].placement;
    if (own == home) {
      terms.push_back(term);
      continue;
    }
    std::vector<ValueRef> parts;
    for (const Device device : home.devices()) {
      if (!own.rank_of(device)) {
        parts.push_back(zeros({value.node, value.result, device}));
      } else {
        parts.push_back(own.group() != nullptr ? ValueRef{term.node, term.result, device} : term);
      }
    }
    terms.push_back(home.group() != nullptr ? add(home, "Pack", std::move(parts)) : parts[0]);
  }
  return sum(home, terms);
}

ValueRef GradientSums::sum(const Placement& placement, const std::vector<ValueRef>& terms) {
  ValueRef result = terms[0];
  for (const ValueRef& term : std::span(terms).subspan(1)) {
    result = add(placement, "Add", {result, term});
  }
  return placement_of(graph_, result) == placement ? result : add(placement, "Identity", {result});
}

}  // namespace rondo
