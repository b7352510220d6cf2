// What the eager functions of ops are made of, both the built-in ones and those of a plug-in.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "rondo/export.h"
#include "rondo/value.hpp"

namespace rondo {

/// A value, or a plain number that takes the dtype of the value beside it. For an integer dtype
/// the number must be whole and in range.
struct Operand {
  Operand(const Value& given, Site::Here here = Site::Here::current()) noexcept
      : value(given), site(here) {}
  Operand(Value&& given, Site::Here here = Site::Here::current()) noexcept
      : value(std::move(given)), site(here) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Operand(Number given, Site::Here here = Site::Here::current()) noexcept
      : number(given), site(here) {}

  Value value;
  std::optional<long double> number;
  /// For an operator, which has no last argument to spare.
  Site::Here site;
};

namespace detail {

/// The operand's number, with the dtype and placement of `other`.
RONDO_API Value number_of(const Operand& operand, const Operand& other, const char* op,
                          const Site& site);

/// The operand's value, or else `number_of` it. Valid until the end of the full expression.
inline const Value& value_of(const Operand& operand, const Operand& other, const char* op,
                             const Site& site, Value&& number = {}) {
  if (!operand.number) return operand.value;
  return number = number_of(operand, other, op, site);
}

/// An input that stays the caller's, so that passing it counts no reference.
struct InputRef {
  InputRef(const Value& given) noexcept : value(&given) {}
  const Value* value;
};

/// The first result of `call_op`.
RONDO_API Value first_result(std::string_view op, std::initializer_list<InputRef> inputs,
                             Attributes attributes, const Site& site);
RONDO_API Value first_result(std::string_view op, Values inputs, Attributes attributes,
                             const Site& site);
RONDO_API Value first_result(Runtime& runtime, std::string_view op, Values inputs,
                             Attributes attributes, const Site& site);

}  // namespace detail
}  // namespace rondo
