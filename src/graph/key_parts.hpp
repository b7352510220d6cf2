// The bytes that stand for a placement, a type or attributes in a key; see keys.hpp. They go to a
// *sink*, which has `append(const char*, std::size_t)`: a string that keeps them, or something that
// only hashes or compares them.
#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>
#include <variant>

#include "graph/graph_data.hpp"

namespace rondo::keys {

inline constexpr std::size_t most_tensor_bytes = 256;

template <class Sink, class T>
  requires std::is_scalar_v<T>
void put(Sink& key, T plain) {
  key.append(reinterpret_cast<const char*>(&plain), sizeof(plain));
}

template <class Sink>
void put(Sink& key, std::string_view bytes) {
  put(key, bytes.size());
  key.append(bytes.data(), bytes.size());
}

template <class Sink>
void put(Sink& key, Device device) {
  put(key, device.kind);
  put(key, device.index);
}

template <class Sink>
void put(Sink& key, const Placement& placement) {
  const Group* const group = placement.group();
  put(key, group != nullptr ? group->size() : 0);
  if (group != nullptr) put(key, std::string_view(group->name()));
  for (const Device device : placement.devices()) put(key, device);
}

template <class Sink>
void put(Sink& key, const TensorType& type) {
  put(key, type.dtype);
  put(key, type.shape.has_rank() ? type.shape.rank() : Shape::max_rank + 1);
  for (const std::int64_t extent : type.shape) put(key, extent);
}

/// False if the attribute is too large to be worth it.
template <class Sink, class T>
[[nodiscard]] bool put_attribute(Sink& key, const T& value) {
  if constexpr (std::is_same_v<T, Integers> || std::is_same_v<T, Tensors>) {
    put(key, value.size());
    for (const auto& each : value) {
      if (!put_attribute(key, each)) return false;
    }
  } else if constexpr (std::is_same_v<T, Tensor>) {
    if (!value || value.card() || value.bytes() > most_tensor_bytes) return false;
    put(key, value.type());
    key.append(reinterpret_cast<const char*>(value.data()), value.bytes());
  } else if constexpr (std::is_same_v<T, Variable>) {
    // The cached graph keeps the variable, and so its address.
    put(key, reinterpret_cast<std::uintptr_t>(&value.options()));
  } else if constexpr (std::is_same_v<T, Graph>) {
    // The cached graph keeps the body, and so its address.
    put(key, reinterpret_cast<std::uintptr_t>(GraphData::of(value).get()));
  } else if constexpr (std::is_same_v<T, Group>) {
    put(key, Placement(value));
  } else if constexpr (std::is_same_v<T, std::string>) {
    put(key, std::string_view(value));
  } else {
    put(key, value);
  }
  return true;
}

/// False if an attribute is too large to be worth it.
template <class Sink>
[[nodiscard]] bool put_attributes(Sink& key, const Attributes& attributes) {
  put(key, attributes.end() - attributes.begin());
  for (const auto& [name, attribute] : attributes) {
    put(key, std::string_view(name));
    put(key, attribute.index());
    if (!std::visit([&](const auto& value) { return put_attribute(key, value); }, attribute))
      return false;
  }
  return true;
}

}  // namespace rondo::keys
