#include "program/reader/literal.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <string>

#include "core/buffer.hpp"
#include "core/text.hpp"
#include "program/reader/attachments.hpp"

namespace rondo {
namespace {

using Kind = YamlValue::Kind;

// An exact magnitude, 0.digits times ten to the power `point`. The digits neither start nor end
// with 0, so magnitudes other than zero order as their members do.
struct Decimal {
  std::int64_t point = 0;
  std::string digits;

  auto operator<=>(const Decimal&) const = default;
};

// Takes the sign off `text`, and says whether it was a minus.
bool take_sign(std::string_view& text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  return negative;
}

std::string_view take_digits(std::string_view& text) {
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  const std::string_view digits(text.begin(), std::ranges::find_if_not(text, is_digit));
  text.remove_prefix(digits.size());
  return digits;
}

std::optional<Decimal> parse_decimal(std::string_view text) {
  Decimal decimal{.digits = std::string(take_digits(text))};
  decimal.point = std::ssize(decimal.digits);
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    decimal.digits += take_digits(text);
  }
  if (decimal.digits.empty()) return std::nullopt;
  if (text.starts_with('e') || text.starts_with('E')) {
    text.remove_prefix(1);
    const bool negative = take_sign(text);
    const std::string_view digits = take_digits(text);
    if (digits.empty()) return std::nullopt;
    // One too large to read leaves this in place, which is as far out of every range.
    std::int32_t exponent = std::numeric_limits<std::int32_t>::max();
    std::from_chars(digits.data(), digits.data() + digits.size(), exponent);
    decimal.point += negative ? -exponent : exponent;
  }
  if (!text.empty()) return std::nullopt;
  const std::size_t zeros = decimal.digits.find_first_not_of('0');
  if (zeros == std::string::npos) return Decimal{};
  decimal.digits.erase(decimal.digits.find_last_not_of('0') + 1).erase(0, zeros);
  decimal.point -= static_cast<std::int64_t>(zeros);
  return decimal;
}

[[noreturn]] void refuse_range(const YamlValue& value, DType dtype) {
  value.refuse("{} is outside the range of {}", value.describe(), name_of(dtype));
}

template <class T>
T read_whole(const YamlValue& value) {
  std::string_view text = value.text();
  const bool negative = take_sign(text);
  const std::optional<Decimal> decimal = parse_decimal(text);
  if (!decimal || decimal->point < std::ssize(decimal->digits)) {
    value.refuse("{} is not a whole number, which {} needs", value.describe(),
                 name_of(dtype_of<T>));
  }
  std::uint64_t magnitude = 0;
  for (std::size_t place = 0; std::cmp_less(place, decimal->point); ++place) {
    const int digit = place < decimal->digits.size() ? decimal->digits[place] - '0' : 0;
    if (__builtin_mul_overflow(magnitude, 10, &magnitude) ||
        __builtin_add_overflow(magnitude, digit, &magnitude)) {
      refuse_range(value, dtype_of<T>);
    }
  }
  T result = 0;
  if (__builtin_mul_overflow(magnitude, negative ? -1 : 1, &result)) {
    refuse_range(value, dtype_of<T>);
  }
  return result;
}

// YAML's spellings, and those of Python's JSON and of Rondo's own output.
std::optional<double> parse_non_finite(std::string_view text) {
  if (text.starts_with('.')) text.remove_prefix(1);
  if (equal_in_any_case(text, "nan")) return std::numeric_limits<double>::quiet_NaN();
  if (equal_in_any_case(text, "inf") || equal_in_any_case(text, "infinity")) return HUGE_VAL;
  return std::nullopt;
}

// `nearest` is the double nearest to `exact`. If it lies just between two Halves while `exact` does
// not, rounding it again could go the wrong way, so it is first moved a step toward `exact`.
template <class Half>
double off_the_tie(double nearest, const Decimal& exact) {
  const double below = std::nextafter(nearest, 0.0);
  const double above = std::nextafter(nearest, HUGE_VAL);
  const bool is_even = std::bit_cast<std::uint64_t>(nearest) % 2 == 0;
  if (!is_even || Half(below).bits == Half(above).bits) return nearest;
  // No tie of either dtype has as many as 120 digits.
  std::array<char, 128> text{};
  const auto written = std::to_chars(text.data(), text.data() + text.size(), nearest,
                                     std::chars_format::scientific, 120);
  const Decimal tie = *parse_decimal({text.data(), written.ptr});
  return exact == tie ? nearest : exact < tie ? below : above;
}

template <class T>
T read_float(const YamlValue& value) {
  using Wide = std::conditional_t<std::is_same_v<T, float>, float, double>;
  std::string_view text = value.text();
  const Wide sign = take_sign(text) ? -1 : 1;
  const std::optional<Decimal> decimal = parse_decimal(text);
  if (!decimal) {
    const std::optional<double> non_finite = parse_non_finite(text);
    if (!non_finite) value.refuse("{} is not a number", value.describe());
    return T(std::copysign(static_cast<Wide>(*non_finite), sign));
  }
  // A number too small for Wide is reported as out of range too, and leaves this zero.
  Wide magnitude = 0;
  const auto problem = std::from_chars(text.data(), text.data() + text.size(), magnitude).ec;
  if (problem != std::errc{} && decimal->point > 0) refuse_range(value, dtype_of<T>);
  if constexpr (!std::is_floating_point_v<T>) {
    magnitude = off_the_tie<T>(magnitude, *decimal);
    if (std::isinf(static_cast<float>(T(magnitude)))) refuse_range(value, dtype_of<T>);
  }
  return T(std::copysign(magnitude, sign));
}

template <class T>
T read_element(const YamlValue& value) {
  if constexpr (std::is_same_v<T, bool>) {
    return read_flag(value);
  } else if constexpr (std::is_integral_v<T>) {
    return read_whole<T>(value);
  } else {
    return read_float<T>(value);
  }
}

void check_even(const YamlValue& value, const Shape& shape, std::size_t axis) {
  const bool is_list = value.is(Kind::list);
  if (axis == shape.rank()) {
    if (is_list) value.refuse("the list is ragged: this is a list, where the first is a number");
    return;
  }
  if (!is_list || value.size != shape[axis]) {
    value.refuse("the list is ragged: this is {}, where the first is a list of {}",
                 is_list ? fmt::format("a list of {}", value.size) : value.describe(), shape[axis]);
  }
  for (const YamlValue& item : value.list()) check_even(item, shape, axis + 1);
}

template <class T>
T* read_elements(const YamlValue& value, T* out) {
  if (!value.is(Kind::list)) {
    *out = read_element<T>(value);
    return out + 1;
  }
  for (const YamlValue& item : value.list()) out = read_elements(item, out);
  return out;
}

// A null must not pass for an empty list here: `axes:` would then reduce every axis.
std::span<const YamlValue> written_list(const YamlValue& value) {
  if (value.is(Kind::null)) value.refuse("expected a list, [...], but the value is missing");
  return value.list();
}

Tensor read_bits(const YamlValue& value, const TensorType& type) {
  static_assert(std::endian::native == std::endian::little);
  const std::string_view digits = value.text();
  const std::size_t bytes = value.here([&] { return checked_bytes(type); });
  if (digits.size() != 2 * bytes) {
    value.refuse("{} needs {} hexadecimal digits, not {}", to_string(type), 2 * bytes,
                 digits.size());
  }
  Tensor tensor(type.dtype, type.shape);
  const std::size_t width = size_of(type.dtype);
  for (std::size_t offset = 0; offset < bytes; offset += width) {
    const std::string_view element = digits.substr(2 * offset, 2 * width);
    const char* const end = element.data() + element.size();
    std::uint64_t bits = 0;
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): `end` bounds it
    if (std::from_chars(element.data(), end, bits, 16).ptr != end ||
        (type.dtype == DType::boolean && bits > 1)) {
      value.refuse("\"{}\" is not the bits of one {}", element, name_of(type.dtype));
    }
    std::memcpy(tensor.mutable_data() + offset, &bits, width);
  }
  return tensor;
}

Tensor read_long_form(const YamlValue& value) {
  if (value.find("bits") == nullptr) {
    value.allow_keys({"dtype", "value"});
    return read_tensor(value.at("value"), read_dtype(value.at("dtype")));
  }
  value.allow_keys({"dtype", "shape", "bits"});
  return read_bits(value.at("bits"),
                   {read_dtype(value.at("dtype")), read_shape(value.at("shape"))});
}

Tensor read_attached(const YamlValue& value, const YamlValue& owner) {
  value.allow_keys({"file", "tensor"});
  const std::optional<DType> dtype =
      owner.find("dtype") != nullptr ? std::optional(read_dtype(owner.at("dtype"))) : std::nullopt;
  Tensor tensor = value.source->attachments->read(value, owner, dtype);
  if (!dtype || tensor.dtype() == *dtype) return tensor;
  value.refuse("{} holds {}, but \"dtype\" is {}; nothing is converted, so make them agree",
               value.at("file").describe(), to_string(tensor.type()), name_of(*dtype));
}

}  // namespace

std::optional<bool> parse_flag(std::string_view text) {
  if (text == "1" || equal_in_any_case(text, "true")) return true;
  if (text == "0" || equal_in_any_case(text, "false")) return false;
  return std::nullopt;
}

bool read_flag(const YamlValue& value) {
  const std::optional<bool> flag = parse_flag(value.text());
  if (!flag) value.refuse("{} is not a bool; write true, false, 1 or 0", value.describe());
  return *flag;
}

std::int64_t read_integer(const YamlValue& value) { return read_whole<std::int64_t>(value); }

std::int64_t read_at_least(const YamlValue& value, std::int64_t least) {
  const std::int64_t integer = read_integer(value);
  if (integer < least) value.refuse("it must be at least {}, not {}", least, value.describe());
  return integer;
}

double read_number(const YamlValue& value) {
  if (!value.is(Kind::mapping) || value.find("dtype") == nullptr) return read_float<double>(value);
  const Tensor number = read_long_form(value);
  if (number.type() != TensorType{DType::f64, {}}) {
    value.refuse("expected one number, an f64[], not {}", to_string(number.type()));
  }
  return number.elements<double>()[0];
}

std::size_t read_choice(const YamlValue& value, std::initializer_list<std::string_view> choices) {
  std::string listed;
  for (const std::string_view& choice : choices) {
    if (equal_in_any_case(choice, value.text()))
      return static_cast<std::size_t>(&choice - choices.begin());
    (listed += listed.empty() ? "" : ", ") += choice;
  }
  value.refuse("{} is not one of {}", value.describe(), listed);
}

DType read_dtype(const YamlValue& value) {
  if (const std::optional<DType> dtype = parse_dtype(value.text())) return *dtype;
  std::string known;
  for (const DType dtype : all_dtypes) (known += ' ') += name_of(dtype);
  value.refuse("{} is not a dtype; they are{}", value.describe(), known);
}

Integers read_integers(const YamlValue& value) {
  Integers integers;
  for (const YamlValue& item : written_list(value)) integers.push_back(read_integer(item));
  return integers;
}

Shape read_shape(const YamlValue& value) {
  Shape shape;
  for (const YamlValue& item : written_list(value)) shape.push_back(read_at_least(item, 0));
  return shape;
}

Tensor read_tensor(const YamlValue& value, DType dtype) {
  Shape shape;
  for (const YamlValue* first = &value; first->is(Kind::list); first = first->list().data()) {
    shape.push_back(first->size);
    if (first->size == 0) break;
  }
  check_even(value, shape, 0);
  Tensor tensor(dtype, shape);
  visit_dtype(dtype, [&]<class T>(std::type_identity<T>) {
    read_elements(value, tensor.mutable_elements<T>().data());
  });
  return tensor;
}

Tensor read_tensor(const YamlValue& value, const YamlValue& owner) {
  if (value.is(Kind::mapping) && value.find("file") != nullptr) return read_attached(value, owner);
  if (value.is(Kind::mapping) && value.find("dtype") != nullptr) return read_long_form(value);
  return read_tensor(value, read_dtype(owner.at("dtype")));
}

Tensors read_tensors(const YamlValue& value, const YamlValue& owner) {
  Tensors tensors;
  for (const YamlValue& item : written_list(value)) tensors.push_back(read_tensor(item, owner));
  return tensors;
}

}  // namespace rondo
