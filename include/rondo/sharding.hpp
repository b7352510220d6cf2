// Running a graph that was written for one device on a mesh of many. The user marks which axes of
// the weights and inputs are split, and a Partitioner works out the rest, with its collectives.
//
//   Partitioner partitioner(Mesh(runtime.devices()));
//   partitioner.mark(up, {{.axis = 0}});    // Variables that `graph` reads.
//   partitioner.mark(down, {{.axis = 1}});
//   const Graph sharded = partitioner.shard(graph);
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "rondo/device.hpp"
#include "rondo/export.h"
#include "rondo/graph.hpp"
#include "rondo/tensor.hpp"
#include "rondo/variable.hpp"

namespace rondo {

class Runtime;

struct MeshAxis {
  std::string name{};
  std::size_t size = 1;
};

/// A group's devices as a grid, in row-major order: neighbours in rank differ along the last axis.
/// Immutable, and safe to share among threads.
class RONDO_API Mesh {
 public:
  /// A mesh of one axis, which has the group's name.
  explicit Mesh(const Group& devices);
  /// Throws `invalid_argument` unless the names differ and the sizes multiply to the group's.
  Mesh(Group devices, std::vector<MeshAxis> axes);

  [[nodiscard]] const Group& devices() const noexcept { return devices_; }
  [[nodiscard]] std::span<const MeshAxis> axes() const noexcept { return axes_; }
  /// Where the member of that rank lies along an axis. Throws `out_of_range` past either's end.
  [[nodiscard]] std::size_t coordinate(std::size_t rank, std::size_t axis) const;

 private:
  Group devices_;
  std::vector<MeshAxis> axes_;
};

/// One axis of a tensor, cut into blocks that are dealt out along one axis of a mesh. Each rank
/// gets a run of blocks. The first ranks get one more if some are left over, so the last may get
/// none.
struct Split {
  /// A negative one counts from the end.
  std::int64_t axis = 0;
  /// The indices that stay together, such as those of one attention head. It must divide the
  /// extent, and be 1 if that is unknown before the run. Axes that meet in an op need no exchange
  /// if they have the same number of blocks.
  std::int64_t block = 1;
  /// The name of the mesh's axis. It may be left out if there is only one.
  std::string over{};
};

/// At most one split for each axis of the tensor, and for each of the mesh. Along the mesh's other
/// axes the tensor is replicated, so `{}` means whole on every rank.
using Sharding = std::vector<Split>;

/// The part of a tensor that one rank holds: along each axis, `shape[axis]` indices from
/// `starts[axis]` on.
struct Share {
  Integers starts{};
  Shape shape{};

  bool operator==(const Share&) const = default;
};

/// What the member of that rank holds of a tensor of the shape `whole`. Throws `invalid_argument`
/// if the shape is not known, or the sharding does not fit the shape and the mesh.
[[nodiscard]] RONDO_API Share share_of(const Mesh& mesh, const Shape& whole,
                                       const Sharding& sharding, std::size_t rank);

/// The part `share` of a tensor in the host's memory. A contiguous part shares the tensor's
/// elements, and another is a copy, for which no other element is read. Throws `out_of_range` if it
/// does not fit.
[[nodiscard]] RONDO_API Tensor take_share(const Tensor& whole, const Share& share);

/// Gives a share of a variable's first value, in the host's memory and with the share's shape.
using ShareLoader = std::function<Tensor(const Share&)>;

/// How one value of a graph is to lie on the mesh. It may be an Input, a Constant or any result.
struct ShardingMark {
  ValueRef value{};
  Sharding sharding{};
};

/// Turns graphs for one device into graphs for a mesh. Those of one Partitioner share their
/// variables, which live at least as long as it does. One thread at a time may use it. Under
/// several processes, each makes the same calls.
class RONDO_API Partitioner {
 public:
  /// `registry` must have the ops of the graphs to come.
  explicit Partitioner(Mesh mesh, OpRegistry registry = OpRegistry::builtin());
  /// Loads only the shares of those devices that this process has in `runtime`, which is not kept.
  Partitioner(Mesh mesh, const Runtime& runtime, OpRegistry registry = OpRegistry::builtin());
  /// A copy shares the variables so far. Those that it meets later are its own, and the original
  /// does not keep them alive.
  Partitioner(const Partitioner& other);
  Partitioner(Partitioner&&) noexcept;
  Partitioner& operator=(Partitioner&&) noexcept;
  ~Partitioner();

  [[nodiscard]] const Mesh& mesh() const noexcept;

  /// Says how a variable of one device is split, and gives the variable that stands for it on the
  /// mesh, whose copies are the shares. They start from `load`, which is called here, once for each
  /// different share of this process; so `whole` needs no value. Without `load` they start from the
  /// value of `whole`, if it has one. A variable that is never marked is replicated.
  ///
  /// Throws `failed_precondition` if the variable was marked before, or used by a sharded graph.
  Variable mark(const Variable& whole, const Sharding& sharding, const ShareLoader& load = {});

  /// A graph that computes the same on the mesh, up to the order in which sums are rounded. It is
  /// fed the same whole tensors. Each output has a component for each member, which is the whole
  /// value, or the member's share if `marks` has that value.
  ///
  /// Throws `invalid_argument` if `graph` has a node on a group, a Send or a Recv, and
  /// `unimplemented` if an op cannot work on a variable as that is split.
  [[nodiscard]] Graph shard(const Graph& graph, const std::vector<ShardingMark>& marks = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rondo
