#include "op/vector/repeat.hpp"

#include <cstring>

namespace rondo {
namespace {

template <std::size_t Size>
void repeat_sized(const std::byte* in, std::byte* out, std::int64_t count) noexcept {
  std::array<std::byte, Size> element;
  std::memcpy(element.data(), in, Size);
  for (std::int64_t index = 0; index < count; ++index) {
    std::memcpy(out + index * Size, element.data(), Size);
  }
}

}  // namespace

void repeat(const LoopOperand& operand, std::byte* out, std::int64_t count) noexcept {
  if (count == 0) return;
  // clang-format off
  switch (operand.size) {
    case 1: return repeat_sized<1>(operand.data, out, count);
    case 2: return repeat_sized<2>(operand.data, out, count);
    case 4: return repeat_sized<4>(operand.data, out, count);
    default: return repeat_sized<8>(operand.data, out, count);
  }
  // clang-format on
}

}  // namespace rondo
