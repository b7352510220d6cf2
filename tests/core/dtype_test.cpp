#include "rondo/dtype.hpp"

#include <cmath>
#include <limits>

#include "support/catch.hpp"

namespace rondo {
namespace {

template <class Half>
double value_of(unsigned bits) {
  Half half{};
  half.bits = static_cast<std::uint16_t>(bits);
  return static_cast<float>(half);
}

// Each finite value, and the three numbers at and beside the midpoint to the next.
template <class Half>
unsigned wrongly_rounded(unsigned infinity) {
  unsigned wrong = 0;
  for (unsigned bits = 0; bits < infinity; ++bits) {
    const double low = value_of<Half>(bits);
    const double gap =
        bits + 1 < infinity ? value_of<Half>(bits + 1) - low : low - value_of<Half>(bits - 1);
    const double middle = low + gap / 2;
    const bool right = Half(low).bits == bits && Half(-low).bits == (bits | 0x8000) &&
                       Half(std::nextafter(middle, 0.0)).bits == bits &&
                       Half(middle).bits == bits + bits % 2 &&
                       Half(std::nextafter(middle, 1e300)).bits == bits + 1;
    if (!right) ++wrong;
  }
  return wrong;
}

TEST_CASE("a number rounds once to the nearest half, ties to even") {
  CHECK(value_of<F16>(0x3c00) == 1);
  CHECK(value_of<F16>(0x0001) == 0x1p-24);
  CHECK(value_of<F16>(0x7bff) == 65504);
  CHECK(wrongly_rounded<F16>(0x7c00) == 0);
  CHECK(wrongly_rounded<BF16>(0x7f80) == 0);
}

TEST_CASE("halves keep what is not finite") {
  CHECK(std::isnan(static_cast<float>(F16(std::nan("")))));
  CHECK(std::isnan(static_cast<float>(BF16(std::nan("")))));
  CHECK(F16(-std::numeric_limits<double>::infinity()).bits == 0xfc00);
  CHECK(BF16(1e300).bits == 0x7f80);
  CHECK(F16(1e-300).bits == 0);
}

TEST_CASE("every dtype reads back from its name and matches its C++ type") {
  for (const DType dtype : all_dtypes) {
    CHECK(parse_dtype(name_of(dtype)) == dtype);
    visit_dtype(dtype, [&]<class T>(std::type_identity<T>) {
      CHECK(dtype_of<T> == dtype);
      CHECK(size_of(dtype) == sizeof(T));
    });
  }
  CHECK(parse_dtype("UInt16") == DType::u16);
  CHECK_FALSE(parse_dtype("f33"));
}

}  // namespace
}  // namespace rondo
