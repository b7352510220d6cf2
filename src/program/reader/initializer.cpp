#include "program/reader/initializer.hpp"

#include <cmath>
#include <numbers>

#include "core/hash.hpp"
#include "program/reader/literal.hpp"

namespace rondo {

Tensor Initializer::draw(const TensorType& type, std::int64_t seed, std::string_view name) const {
  const bool is_random = kind != Kind::zeros && kind != Kind::ones;
  if (is_random && !is_float(type.dtype)) refuse("random first values need a float dtype");
  const std::uint64_t stream = mix(static_cast<std::uint64_t>(seed), hash_text(name));
  // Above 0, and below 1.
  const auto uniform = [&](std::uint64_t count) {
    return (static_cast<double>(mix(stream, count) >> 12) + 0.5) * 0x1p-52;
  };
  const auto fans = static_cast<double>(kind == Kind::he ? fan_in : fan_in + fan_out);
  const double bound = std::sqrt(6 / fans);
  const auto element = [&](std::uint64_t index) {
    if (!is_random) return kind == Kind::ones ? 1.0 : 0.0;
    if (kind != Kind::normal) return bound * (2 * uniform(index) - 1);
    return std::sqrt(-2 * std::log(uniform(2 * index))) *
           std::cos(2 * std::numbers::pi * uniform(2 * index + 1));
  };
  Tensor tensor(type.dtype, is_random ? type.shape : Shape());
  visit_dtype(type.dtype, [&]<class T>(std::type_identity<T>) {
    std::uint64_t index = 0;
    for (T& each : tensor.mutable_elements<T>()) each = static_cast<T>(element(index++));
  });
  return tensor;
}

Initializer::Kind read_initializer(const YamlValue& value) {
  return static_cast<Initializer::Kind>(
      read_choice(value, {"zeros", "ones", "glorot", "he", "normal"}));
}

}  // namespace rondo
