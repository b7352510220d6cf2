// Building a graph on a mesh, and moving its values from one layout to another.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "rondo/graph.hpp"
#include "sharding/layout.hpp"

namespace rondo::spmd {

/// A value of the new graph, which stands for one of the old under that layout.
struct Form {
  ValueRef value{};
  Layout layout{};
};

/// What stands for one value of the old graph.
struct MeshValue {
  TensorType type{};
  /// The first form is the one that readers go by. The others are kept so that nothing moves twice.
  std::vector<Form> forms{};
  /// By axis, the whole extents that have been computed.
  std::map<std::size_t, ValueRef> extents{};

  [[nodiscard]] const Layout& layout() const noexcept { return forms[0].layout; }
};

class MeshBuilder {
 public:
  MeshBuilder(const Mesh& mesh, const std::string& name, const OpRegistry& registry);

  [[nodiscard]] const Mesh& mesh() const noexcept { return mesh_; }
  [[nodiscard]] GraphBuilder& builder() noexcept { return builder_; }
  [[nodiscard]] Layout replicated() const { return Layout(mesh_.axes().size()); }

  /// Nodes that are added from now on are named after this one.
  void work_on(const std::string& name, const std::string& origin);
  /// Adds a node on every member.
  ValueRef add(std::string op, std::vector<ValueRef> inputs, Attributes attributes = {},
               std::vector<ValueRef> after = {});

  /// The value under that layout, which may be partial only where the value is.
  ValueRef form_of(MeshValue& value, const Layout& wanted);
  /// The value under that layout, with unspecified elements, so that no sum has to be completed.
  ValueRef shape_of(MeshValue& value, const Layout& wanted);
  /// Makes that layout the one that readers go by.
  void mark(MeshValue& value, const Layout& layout);

  /// Cuts a value that is whole along that axis of the mesh. If it `broadcasts`, an extent that
  /// turns out to be 1 stays whole.
  ValueRef cut(const ValueRef& value, std::size_t over, const Distribution& split, bool broadcasts);
  /// Zeros on all but the first member along that axis of the mesh.
  ValueRef only_on_first(const ValueRef& value, std::size_t over);
  /// An i64[1].
  ValueRef extent_of(MeshValue& value, std::size_t axis);

 private:
  /// An axis of a value that is whole along it, whose extent is a number of blocks.
  struct BlockCount {
    ValueRef like;
    std::size_t axis = 0;
  };

  ValueRef add_on(const Group& group, NodeOptions node);
  ValueRef add_along(std::size_t over, const NodeOptions& node);
  ValueRef swap_with_first(const ValueRef& value, std::size_t axis, std::size_t rank);
  ValueRef gather(const ValueRef& value, const Shape& whole, std::size_t over, std::size_t axis);
  ValueRef complete(const ValueRef& value, const Shape& whole, std::size_t over,
                    const std::string& reduce, const Distribution& wanted);
  ValueRef convert(const Form& from, const Shape& whole, const Layout& wanted);

  const Mesh& mesh_;
  GraphBuilder builder_;
  /// By axis of the mesh: the groups whose members differ only along it.
  std::vector<std::vector<Group>> lines_;
  /// By axis of the mesh: what `unknown_extent` blocks stand for.
  std::vector<std::optional<BlockCount>> unknown_blocks_;
  std::string name_;
  std::string origin_;
};

}  // namespace rondo::spmd
