// The constants that configure a node, and the schema that they are checked against.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "rondo/device.hpp"
#include "rondo/export.h"
#include "rondo/graph_core.hpp"
#include "rondo/tensor.hpp"
#include "rondo/variable.hpp"

namespace rondo {

using Integers = std::vector<std::int64_t>;
using Tensors = std::vector<Tensor>;

/// In the order of Attribute's alternatives.
enum class AttributeKind {
  flag,
  integer,
  number,
  text,
  dtype,
  integers,
  /// In a program file, a literal of the dtype that the node's `dtype` attribute names.
  tensor,
  /// In a program file, one literal a member, of the dtype that the node's `dtype` attribute names.
  tensors,
  device,
  group,
  variable,
  /// A body, such as a branch of `If`. It is written for one device, and runs on each member's.
  graph,
};

using Attribute = std::variant<bool, std::int64_t, double, std::string, DType, Integers, Tensor,
                               Tensors, Device, Group, Variable, Graph>;

/// What an attribute means to Rondo itself, beyond its op.
enum class AttributeRole {
  none,
  /// The op draws random numbers. Eager calls count such ops apart from all others.
  seed,
  /// Processes may differ in the attribute.
  local,
  /// A list of integers that a node may take from a tensor instead. Inputs past the op's own stand,
  /// in the schema's order, for such attributes that the node leaves out.
  operand,
};

struct AttributeSchema {
  std::string name{};
  AttributeKind kind = AttributeKind::integer;
  /// What a node gets that leaves the attribute out.
  std::optional<Attribute> fallback{};
  /// Whether a node may leave out an attribute that has no fallback.
  bool is_optional = false;
  /// If there are any, the only texts allowed. They match in any letter case.
  std::vector<std::string> choices{};
  AttributeRole role = AttributeRole::none;
};

/// Values by name. An op sees them after they are checked against its schema: each has its kind,
/// fallbacks are filled in, and a choice is spelt as in the schema.
class RONDO_API Attributes {
 public:
  using Entry = std::pair<std::string, Attribute>;

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries) : entries_(entries) {}

  void set(std::string_view name, Attribute value);

  /// Null if there is no attribute of that name and type.
  template <class T>
  [[nodiscard]] const T* find(std::string_view name) const noexcept {
    return std::get_if<T>(find(name));
  }
  [[nodiscard]] const Attribute* find(std::string_view name) const noexcept;

  /// Throws `not_found` if there is no attribute of that name and type.
  template <class T>
  [[nodiscard]] const T& get(std::string_view name) const {
    const T* value = find<T>(name);
    if (value == nullptr) refuse_name(name);
    return *value;
  }

  [[nodiscard]] auto begin() const noexcept { return entries_.begin(); }
  [[nodiscard]] auto end() const noexcept { return entries_.end(); }

 private:
  [[noreturn]] static void refuse_name(std::string_view name);

  std::vector<Entry> entries_;
};

}  // namespace rondo
