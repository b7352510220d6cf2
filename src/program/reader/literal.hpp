// Reading numbers, flags, dtypes and tensors from a program file's text, exactly and in any locale.
// Each function throws `invalid_argument` with the place and the text of a bad literal.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "program/yaml/value.hpp"
#include "rondo/attributes.hpp"

namespace rondo {

/// `true` or `false` in any letter case, `1` or `0`.
std::optional<bool> parse_flag(std::string_view text);

bool read_flag(const YamlValue& value);
/// Any spelling of a whole number will do: `010`, `+2.`, `1e3`.
std::int64_t read_integer(const YamlValue& value);
std::int64_t read_at_least(const YamlValue& value, std::int64_t least);
/// Also takes an f64 scalar in a tensor's long form.
double read_number(const YamlValue& value);
/// Gives its place among `choices`, which it matches in any letter case.
std::size_t read_choice(const YamlValue& value, std::initializer_list<std::string_view> choices);
DType read_dtype(const YamlValue& value);
Integers read_integers(const YamlValue& value);
/// No extent may be negative.
Shape read_shape(const YamlValue& value);

/// A scalar, or lists within lists. Each float is rounded once, from its decimal text.
Tensor read_tensor(const YamlValue& value, DType dtype);

/// Reads a scalar, or lists within lists, in the `dtype` of the node or variable `owner`, or else a
/// long form that has its own: `{dtype, value}`, or `{dtype, shape, bits}` with each element's bits
/// in hexadecimal. Or one that is in another file, `{file, tensor}`.
Tensor read_tensor(const YamlValue& value, const YamlValue& owner);
Tensors read_tensors(const YamlValue& value, const YamlValue& owner);

}  // namespace rondo
