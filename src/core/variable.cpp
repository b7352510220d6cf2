#include "rondo/variable.hpp"

#include <algorithm>

#include "core/box.hpp"
#include "core/fail.hpp"
#include "core/holder.hpp"
#include "core/same_bits.hpp"
#include "core/text.hpp"
#include "core/variable_lifetime.hpp"

namespace rondo {
namespace {

struct Declaration : VariableOptions, std::enable_shared_from_this<Declaration> {
  explicit Declaration(VariableOptions options) : VariableOptions(std::move(options)) {}

  static const Declaration& of(const Variable& variable) noexcept {
    return static_cast<const Declaration&>(variable.options());
  }

  std::weak_ptr<const DropNotice> on_last_held;
  DropNotice on_last;
};

// What the held copies of a variable share.
struct Holding {
  std::shared_ptr<Declaration> declaration;
  DropNotice on_last_held;
};

std::shared_ptr<const VariableOptions> declare(VariableOptions options) {
  for (Tensor& value : options.values) {
    // Members that were given one tensor go on sharing it.
    const Tensor* const first = options.values.data();
    if (&value != first && value && !value.card() && !first->card() && same_bits(value, *first)) {
      value = *first;
    } else {
      value = for_state(std::move(value));
    }
  }
  const auto holding = std::make_shared<Holding>();
  holding->declaration = std::make_shared<Declaration>(std::move(options));
  holding->declaration->on_last_held =
      std::shared_ptr<const DropNotice>(holding, &holding->on_last_held);
  return {holding, holding->declaration.get()};
}

void check_replicas(const VariableOptions& options) {
  const bool has_one_shape =
      std::ranges::count(options.shapes, options.shapes[0]) == std::ssize(options.shapes);
  if (options.copies == VariableCopies::replicated &&
      (!has_one_shape || !all_same_bits(options.values))) {
    refuse(
        "it is declared replicated, but its members' {} differ; give it one, or declare it "
        "per_rank",
        has_one_shape ? "values" : "shapes");
  }
}

void check_shares(const Variable& variable) {
  const VariableOptions& options = variable.options();
  const auto& [whole, starts] = *options.shares;
  check_size({options.dtype, whole});
  if (starts.size() != options.placement.size() || options.is_reshapable ||
      options.copies == VariableCopies::replicated) {
    refuse(
        "to have shares it needs a start for each member, and cannot be reshapable or replicated");
  }
  for (std::size_t rank = 0; rank < starts.size(); ++rank) {
    if (lies_within(starts[rank], variable.shape(rank), whole)) continue;
    refuse("the share of rank {} does not lie within {}", rank, to_string(whole));
  }
}

void check(const Variable& variable) {
  const VariableOptions& options = variable.options();
  const std::size_t members = options.placement.size();
  check_enum(options.copies, 3, "VariableCopies");
  if (options.shapes.size() != 1 && options.shapes.size() != members) {
    refuse("it has {} for {}", counted(options.shapes.size(), "shape"), counted(members, "member"));
  }
  if (options.values.size() > 1 && options.values.size() != members) {
    refuse("it has {} for {}", counted(options.values.size(), "value"), counted(members, "member"));
  }
  for (std::size_t rank = 0; rank < members; ++rank) {
    const TensorType type{options.dtype, variable.shape(rank)};
    checked_bytes(type);
    if (options.values.empty()) continue;
    const Tensor& value = options.values[rank % options.values.size()];
    if (!value) refuse("a value holds no tensor");
    if (value.card()) refuse("its value is on a card; call to_host on it, or use Assign");
    if (value.dtype() != type.dtype || (value.shape().rank() > 0 && value.shape() != type.shape)) {
      refuse("it is {}, but its value is {}", to_string(type), to_string(value.type()));
    }
  }
  check_replicas(options);
  if (options.shares) check_shares(variable);
}

}  // namespace

Variable::Variable(VariableOptions options) : options_(declare(std::move(options))) {
  try {
    check(*this);
  } catch (const Error& error) {
    throw Error(with_context(fmt::format("variable \"{}\"", options_->name), error.status()));
  }
}

const Shape& Variable::shape(std::size_t rank) const noexcept {
  return options_->shapes[rank % options_->shapes.size()];
}

Variable VariableLifetime::unheld(const Variable& variable) {
  Variable copy = variable;
  copy.options_ = Declaration::of(variable).shared_from_this();
  return copy;
}

std::shared_ptr<const DropNotice> VariableLifetime::on_last_held(const Variable& variable) {
  return Declaration::of(variable).on_last_held.lock();
}

const DropNotice& VariableLifetime::on_last(const Variable& variable) noexcept {
  return Declaration::of(variable).on_last;
}

}  // namespace rondo
