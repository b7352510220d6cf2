#include "program/yaml/spelling.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/text.hpp"
#include "program/yaml/document.hpp"

namespace rondo {
namespace {

// Past this nobody reads the numbers, and bits are both smaller and quicker.
constexpr std::int64_t most_in_decimal = 1024;

bool is_plain_word(std::string_view text) {
  // Rondo reads most of these as text, but other readers of YAML do not.
  constexpr std::array special{"null", "true", "false", "yes", "no", "on", "off"};
  const auto starts = [](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || letter == '_';
  };
  const auto goes_on = [&](char letter) {
    return starts(letter) || (letter >= '0' && letter <= '9') || letter == '.' || letter == '/';
  };
  return !text.empty() && starts(text[0]) && std::ranges::all_of(text, goes_on) &&
         std::ranges::none_of(special, [&](auto word) { return equal_in_any_case(word, text); });
}

std::uint64_t bits_at(const Tensor& tensor, std::int64_t index) {
  static_assert(std::endian::native == std::endian::little);
  const std::size_t width = size_of(tensor.dtype());
  std::uint64_t bits = 0;
  std::memcpy(&bits, tensor.data() + static_cast<std::size_t>(index) * width, width);
  return bits;
}

// Decimal text loses the payload of a NaN, and a subnormal number on a thread that flushes them.
bool has_nan_or_subnormal(const Tensor& tensor) {
  if (!is_float(tensor.dtype())) return false;
  constexpr std::array fraction_widths{10, 7, 23, 52};
  const int fraction_width = fraction_widths[static_cast<std::size_t>(tensor.dtype())];
  const std::uint64_t fraction = (std::uint64_t{1} << fraction_width) - 1;
  const std::uint64_t sign = std::uint64_t{1} << (8 * size_of(tensor.dtype()) - 1);
  const std::uint64_t exponent = (sign - 1) & ~fraction;
  for (std::int64_t index = 0; index < tensor.count(); ++index) {
    const std::uint64_t bits = bits_at(tensor, index);
    const bool is_extreme = (bits & exponent) == 0 || (bits & exponent) == exponent;
    if (is_extreme && (bits & fraction) != 0) return true;
  }
  return false;
}

bool fits_in_decimal(const Tensor& tensor) {
  // An empty list cannot say which extents follow its own, and a list of them may be long.
  if (tensor.count() == 0) return tensor.shape().rank() == 1;
  return tensor.count() <= most_in_decimal && !has_nan_or_subnormal(tensor);
}

std::string spell_element(const Tensor& scalar) {
  return visit_dtype(scalar.dtype(), [&]<class T>(std::type_identity<T>) {
    using Plain = std::conditional_t<std::is_class_v<T>, float, T>;
    const auto element = static_cast<Plain>(scalar.elements<T>()[0]);
    if constexpr (std::is_floating_point_v<Plain>) {
      if (std::isinf(element)) return std::string(element > 0 ? ".inf" : "-.inf");
    }
    return fmt::format("{}", element);
  });
}

std::string spell_decimal(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  if (shape.rank() == 0) return spell_element(tensor);
  const Shape row(std::span(shape.begin() + 1, shape.end()));
  std::string list;
  for (std::int64_t index = 0; index < shape[0]; ++index) {
    list += (index == 0 ? "" : ", ") + spell_decimal(tensor.view(index * row.count(), row));
  }
  return '[' + list + ']';
}

std::string spell_bits(const Tensor& tensor) {
  check_file_size(2 * tensor.bytes());
  std::string digits;
  digits.reserve(2 * tensor.bytes());
  for (std::int64_t index = 0; index < tensor.count(); ++index) {
    const std::uint64_t bits = bits_at(tensor, index);
    for (std::size_t digit = 2 * size_of(tensor.dtype()); digit-- > 0;) {
      digits += "0123456789abcdef"[bits >> (4 * digit) & 15];
    }
  }
  return fmt::format("{{dtype: {}, shape: {}, bits: \"{}\"}}", name_of(tensor.dtype()),
                     spell_integers(tensor.shape()), digits);
}

}  // namespace

std::string spell_text(std::string_view text) {
  if (is_plain_word(text)) return std::string(text);
  // The reader's first look at nesting counts brackets within quotes too.
  const auto opens = [](char letter) { return letter == '[' || letter == '{'; };
  const auto closes = [](char letter) { return letter == ']' || letter == '}'; };
  const bool hides_brackets = text.size() > 1024 || std::ranges::count_if(text, opens) >
                                                        std::ranges::count_if(text, closes);

  // The YAML reader also takes a quoted # for a comment, which may not hold U+2028 and its like.
  const bool hides_hashes = text.find("\xc2\x85") != std::string_view::npos ||
                            text.find("\xe2\x80") != std::string_view::npos;

  std::string quoted = text.starts_with('$') ? "\"$" : "\"";
  for (const char letter : text) {
    // Bytes past ASCII stay as they are: an escape would stand for a character, and not a byte.
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < 0x20 || byte == 0x7f || (hides_brackets && opens(letter)) ||
        (hides_hashes && letter == '#')) {
      quoted += letter == '\n' ? "\\n" : fmt::format("\\x{:02x}", byte);
      continue;
    }
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + '"';
}

std::string spell_integers(std::span<const std::int64_t> integers) {
  return spell_list(integers, [](std::int64_t integer) { return std::to_string(integer); });
}

std::string spell_number(double number) { return spell_tensor(Tensor::scalar(number), DType::f64); }

std::string spell_tensor(const Tensor& tensor, std::optional<DType> implied) {
  if (!fits_in_decimal(tensor)) return spell_bits(tensor);
  if (tensor.dtype() == implied) return spell_decimal(tensor);
  return fmt::format("{{dtype: {}, value: {}}}", name_of(tensor.dtype()), spell_decimal(tensor));
}

void check_file_size(std::size_t bytes) {
  if (bytes <= max_program_bytes) return;
  fail(Code::resource_exhausted,
       "its file would be past the limit of {} MiB; feed large tensors through Input nodes",
       max_program_bytes >> 20);
}

}  // namespace rondo
