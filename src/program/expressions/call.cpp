#include "program/expressions/call.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "program/reader/literal.hpp"

namespace rondo {

void FunctionCall::expect(std::initializer_list<std::string_view> names, std::size_t needed) {
  const std::string usage = fmt::format("{}({})", place().text(), fmt::join(names, ", "));
  for (const Expression& argument : call_.arguments) {
    const bool has_keyword = !argument.keyword.is(YamlValue::Kind::null);
    if (!has_keyword && arguments_.size() >= names.size())
      argument.token.refuse("this is one argument too many for {}", usage);
    const std::string_view name =
        has_keyword ? argument.keyword.text() : names.begin()[arguments_.size()];
    if (std::ranges::count(names, name) == 0)
      argument.keyword.refuse("{} has no argument \"{}\"", usage, name);
    if (find(name) != nullptr) argument.token.refuse("{} is given \"{}\" twice", usage, name);
    arguments_.emplace_back(name, &argument);
  }
  for (const std::string_view name : std::span(names).first(needed)) {
    if (find(name) == nullptr) place().refuse("{} needs its argument \"{}\"", usage, name);
  }
}

const Expression* FunctionCall::find(std::string_view name) const {
  for (const auto& [own_name, argument] : arguments_) {
    if (own_name == name) return argument;
  }
  return nullptr;
}

ValueRef FunctionCall::floats(std::string_view name) const {
  const ValueRef given = value(name);
  return is_float(type(given).dtype) ? given : reader_.cast(place(), given, DType::f32);
}

YamlValue FunctionCall::setting(std::string_view name) const {
  return find(name)->as_yaml(reader_.document());
}

std::int64_t FunctionCall::count(std::string_view name, std::int64_t fallback) const {
  if (find(name) == nullptr) return fallback;
  return place().about("argument", name, [&] { return read_at_least(setting(name), 1); });
}

Integers FunctionCall::counts(std::string_view name, std::size_t axes, Integers fallback) const {
  if (find(name) == nullptr) return fallback;
  if (!find(name)->is(Expression::Kind::list)) return Integers(axes, count(name));
  Integers numbers;
  for (const YamlValue& item : setting(name).list()) numbers.push_back(read_at_least(item, 1));
  if (numbers.size() == axes) return numbers;
  find(name)->token.refuse("\"{}\" needs one number, or one for each of {} axes", name, axes);
}

std::int64_t FunctionCall::extent(const ValueRef& value, std::int64_t axis) const {
  const TensorType own = type(value);
  const auto index = static_cast<std::size_t>(
      axis < 0 ? axis + static_cast<std::int64_t>(own.shape.rank()) : axis);
  if (index < own.shape.rank() && own.shape[index] != unknown_extent) return own.shape[index];
  place().refuse("{} needs to know axis {} of its input before the run, but that input is {}",
                 place().text(), axis, to_string(own));
}

ValueRef FunctionCall::number(double value, const ValueRef& like) const {
  const YamlValue digits = reader_.document().scalar_at(place(), fmt::format("{}", value));
  return reader_.constant({Expression::Kind::number, digits}, like, type(like).dtype);
}

}  // namespace rondo
