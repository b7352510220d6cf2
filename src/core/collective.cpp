#include "core/collective.hpp"

#include "core/fail.hpp"

namespace rondo {
namespace {

bool joins_rows(CollectiveKind kind) {
  return kind == CollectiveKind::all_gather || kind == CollectiveKind::all_to_all;
}

bool types_agree(CollectiveKind kind, const TensorType& one, const TensorType& other) {
  if (one.dtype != other.dtype) return false;
  if (kind == CollectiveKind::barrier) return true;
  Shape shape = one.shape;
  if (joins_rows(kind) && shape.rank() > 0) shape[0] = unknown_extent;
  return compatible(shape, other.shape);
}

std::string who(const Signature& side) {
  return side.site.empty() ? to_string(side.device)
                           : fmt::format("{} ({})", to_string(side.device), side.site);
}

}  // namespace

std::string_view name_of(CollectiveKind kind) noexcept {
  constexpr std::array names{"AllReduce", "Broadcast", "AllGather", "ReduceScatter", "AllToAll",
                             "Shift",     "Barrier",   "Send",      "Recv"};
  return names[static_cast<std::size_t>(kind)];
}

void check_agreement(const Signature& one, const Signature& other) {
  const auto require = [&](bool same, const auto& say) {
    if (!same) refuse("{} {}, {} {}", who(one), say(one), who(other), say(other));
  };
  const auto require_equal = [&](std::string_view name, const auto& value_of) {
    require(value_of(one.call) == value_of(other.call), [&](const Signature& side) {
      return fmt::format("has {} {}", name, value_of(side.call));
    });
  };
  // The host's own words come first, since its call may be made of another kind or type.
  require(one.description == other.description, [](const Signature& side) {
    return side.description.empty() ? std::string("gives no description")
                                    : fmt::format("calls \"{}\"", side.description);
  });
  require(one.call.kind == other.call.kind || one.call.is_point_to_point(),
          [](const Signature& side) { return fmt::format("calls {}", name_of(side.call.kind)); });
  require(types_agree(one.call.kind, one.type, other.type), [](const Signature& side) {
    return (side.call.kind == CollectiveKind::receive ? "expects " : "gives ") +
           to_string(side.type);
  });
  using Call = const CollectiveCall&;
  require_equal("reduce",
                [](Call call) { return reduce_names[static_cast<std::size_t>(call.reduce)]; });
  require_equal("algorithm", [](Call call) {
    return algorithm_names[static_cast<std::size_t>(call.algorithm)];
  });
  require_equal("root", [](Call call) { return call.root; });
  require_equal("offset", [](Call call) { return call.offset; });
  require_equal("wrap", [](Call call) { return call.wrap; });
}

void check_reduce(Reduce reduce, DType dtype) {
  if (reduce == Reduce::mean && !is_float(dtype)) {
    refuse("the mean of {} would have to be rounded; use Cast to get a float dtype",
           name_of(dtype));
  }
  if (is_bitwise(reduce) && is_float(dtype)) {
    refuse("there is no {} of {}; it is for integers and bools",
           reduce_names[static_cast<std::size_t>(reduce)], name_of(dtype));
  }
}

void check_root(std::int64_t root, std::size_t ranks) {
  if (root < 0 || std::cmp_greater_equal(root, ranks))
    refuse("root is {}, but the group's ranks go from 0 to {}", root, ranks - 1);
}

void check_inputs(CollectiveKind kind, const TensorType& input, const TensorType* lengths,
                  std::size_t ranks) {
  if ((joins_rows(kind) || kind == CollectiveKind::reduce_scatter) && input.shape.rank() == 0) {
    refuse("it works along axis 0, which {} lacks; use Reshape to give it one", to_string(input));
  }
  if (lengths != nullptr && !compatible(lengths->shape, {static_cast<std::int64_t>(ranks)})) {
    refuse("its lengths must be i64[{}], one a rank, not {}", ranks, to_string(*lengths));
  }
}

}  // namespace rondo
