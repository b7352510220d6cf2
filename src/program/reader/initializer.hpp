// Drawing a variable's first value.
#pragma once

#include <cstdint>
#include <string_view>

#include "program/yaml/value.hpp"
#include "rondo/tensor.hpp"

namespace rondo {

struct Initializer {
  enum class Kind : std::uint8_t { zeros, ones, glorot, he, normal };

  /// The result depends on `seed` and `name` alone. Zeros and ones are a scalar. Throws for a dtype
  /// that cannot hold random numbers.
  [[nodiscard]] Tensor draw(const TensorType& type, std::int64_t seed, std::string_view name) const;

  Kind kind = Kind::zeros;
  /// How many inputs each output of the layer has, and how many outputs each input.
  std::int64_t fan_in = 1;
  std::int64_t fan_out = 1;
};

Initializer::Kind read_initializer(const YamlValue& value);

}  // namespace rondo
