// The definition of an op, and the registry in which graphs find ops by name.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "rondo/attributes.hpp"
#include "rondo/export.h"
#include "rondo/kernel.hpp"

namespace rondo {

struct CollectiveCall;
class Decomposition;
class GradientContext;
struct OpHooks;
class ShardingContext;
struct ValueRef;

/// One member of a node, as an op's rules see it.
struct Inference {
  const Attributes& attributes;
  std::span<const TensorType> inputs;
  /// As in KernelContext.
  std::size_t rank = 0;
  std::size_t ranks = 1;
  /// For a state op, the type of this member's copy of the variable.
  const TensorType* variable = nullptr;
  /// Before a run, the inputs that stand for attributes; see AttributeRole::operand. As the node
  /// runs there are none, and `attributes` has their values.
  std::span<const TensorType> operands{};
};

/// A unary, binary or ternary loop computes `count` elements, which lie side by side in each array.
/// `out` may be exactly an input of the same element size.
using UnaryLoop = void (*)(const std::byte* in, std::byte* out, std::int64_t count);
using BinaryLoop = void (*)(const std::byte* left, const std::byte* right, std::byte* out,
                            std::int64_t count);
using TernaryLoop = void (*)(const std::byte* first, const std::byte* second,
                             const std::byte* third, std::byte* out, std::int64_t count);
using ElementLoop = std::variant<UnaryLoop, BinaryLoop, TernaryLoop>;

enum class VariableAccess { none, reads, updates, replaces };

/// Whether an op's results depend on the member that runs it, beyond its inputs and attributes.
enum class RankUse { unknown, unused, used };

struct KernelEntry {
  DeviceKind device = DeviceKind::cpu;
  /// The dtypes of the first result that the kernel serves, or of the input that the op names.
  std::vector<DType> dtypes{};
  KernelFactory make{};
};

/// All that there is to know about an op. A rule throws an Error that says what is wrong with the
/// node; Rondo adds which node, and where.
struct OpDefinition {
  static constexpr std::size_t any_number = std::numeric_limits<std::size_t>::max();

  std::string name{};
  /// One sentence, for the reference.
  std::string summary{};
  /// The op's version, from 1. A saved program records it, and is refused by an op of another
  /// version.
  int version = 1;
  std::size_t min_inputs = 0;
  std::size_t max_inputs = 0;
  std::vector<AttributeSchema> attributes{};

  /// Gives the dtype of each result, and so their number. It must not look at the inputs' shapes.
  /// Without one, the inputs must share a dtype, which the one result has too.
  std::function<std::vector<DType>(const Inference&)> dtype_rule{};
  /// Sets the shape of each result, whose dtype is set. It is called only when every input's rank
  /// is known, but extents may be unknown: it refuses what is wrong for certain, and is called
  /// again as the node runs. Without one, each result has the first input's shape.
  std::function<void(const Inference&, std::span<TensorType> results)> shape_rule{};
  /// Nanoseconds on one core, roughly, for known shapes. It decides whether a node is worth handing
  /// to another thread. Without one, the cost follows the number of bytes.
  std::function<double(const Inference&, std::span<const TensorType> results)> cost{};
  /// Adds the nodes that give the gradients of the inputs; see gradient.hpp. Without one, asking
  /// for a gradient through the op is `unimplemented`, unless it has a decomposition.
  std::function<void(GradientContext&)> gradient{};
  /// Gives the results in terms of other ops; see decomposition.hpp. A node is replaced by those
  /// where it has no kernel.
  std::function<std::vector<ValueRef>(Decomposition&)> decomposition{};
  /// Says along which axes a node may be split over devices; see sharding_rule.hpp. Without one, an
  /// op that `is_elementwise` may be split along any, and another is given whole inputs.
  std::function<void(ShardingContext&)> sharding{};

  std::vector<KernelEntry> kernels{};
  /// The input whose dtype picks the kernel, where the first result's does not.
  std::optional<std::size_t> kernel_dtype_input{};

  /// Whether each element of the result depends only on the inputs' elements at the same place.
  bool is_elementwise = false;
  /// Whether the op's CPU kernels never finish later, and take about what `cost` says. Its short
  /// nodes are then run in batches, and perhaps inside `Runtime::run`.
  bool is_prompt = false;
  /// With `unused`, members that give the op equal inputs are known to get equal results, which may
  /// then update a replicated variable. That is assumed of an op that `is_elementwise`.
  RankUse rank_use = RankUse::unknown;
  /// The inputs from this place on give only their shapes.
  std::size_t value_inputs = any_number;
  /// Whether the op makes sense only on a group.
  bool needs_group = false;
  /// A state op has an attribute `variable`, and runs where that is.
  VariableAccess variable_access = VariableAccess::none;
  /// Whether no gradient passes back through the op.
  bool stops_gradient = false;

  // The compiler leaves an op alone unless the members below allow more.

  /// Whether the op has no effect, and gives the same results for the same inputs, attributes and
  /// rank. Its nodes may then be computed ahead of a run, merged with their equals, or dropped if
  /// unread.
  bool is_pure = false;
  /// For a pure op that refuses some data: whether this node could. Such a node is never dropped.
  std::function<bool(const Inference&)> may_fail{};
  /// Whether the op's results are always memory from `allocate_result`, or its form in place, and
  /// its kernels keep no input. Short-lived values then share one planned block.
  bool never_aliases = false;
  /// For a pure op that broadcasts its inputs: the loop that its CPU kernel runs for these dtypes.
  /// Its nodes are then fused with their neighbours.
  std::function<ElementLoop(const Inference&)> element_loop{};

  // The members below are for Rondo's own ops, and may change with any release.

  /// Whether a node has one input a member, of which each member is given only its own.
  bool has_input_a_member = false;
  /// Whether the op's one result is a tensor that the run is given. It then has no kernel.
  bool is_feed = false;
  /// Whether the op's first result is its variable's value, as the op leaves that.
  bool gives_variable = false;
  /// What Rondo's own passes can do with the op, beyond what its public members allow.
  std::shared_ptr<const OpHooks> hooks{};
  /// Set for an op that the rendezvous carries out, in place of kernels.
  std::function<void(const Attributes&, CollectiveCall&)> collective{};

  [[nodiscard]] bool is_stateful() const noexcept {
    return variable_access != VariableAccess::none;
  }
  [[nodiscard]] bool is_collective() const noexcept { return static_cast<bool>(collective); }
};

/// Ops by name, in any letter case. Copies are independent. Many threads may read one at once.
class RONDO_API OpRegistry {
 public:
  /// A registry that holds the built-in ops.
  static OpRegistry builtin();

  /// Throws `invalid_argument` if the name is taken, or the definition is not sound.
  void add(OpDefinition op);

  /// Throws `not_found`, with the nearest name.
  [[nodiscard]] const std::shared_ptr<const OpDefinition>& find(std::string_view name) const;

  /// In alphabetical order.
  [[nodiscard]] std::span<const std::shared_ptr<const OpDefinition>> ops() const noexcept {
    return ops_;
  }

 private:
  std::vector<std::shared_ptr<const OpDefinition>> ops_;
};

}  // namespace rondo
