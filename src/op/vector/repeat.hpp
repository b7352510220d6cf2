// Running a contiguous loop on operands of which some are one element that stands for all. Such an
// element is copied out to a block that stays in the nearest cache, so that each loop is compiled
// once, and not once for each choice of repeated operands.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>

namespace rondo {

struct LoopOperand {
  const std::byte* data = nullptr;
  /// Bytes an element.
  std::int64_t size = 0;
  bool repeated = false;
};

/// Writes `count` copies of the operand's first element.
void repeat(const LoopOperand& operand, std::byte* out, std::int64_t count) noexcept;

/// Has the effect of `loop(operands..., out, count)`.
template <class Loop, std::size_t Arity>
void run_repeating(Loop loop, const std::array<LoopOperand, Arity>& operands, std::byte* out,
                   std::int64_t out_size, std::int64_t count) {
  constexpr std::int64_t block = 512;
  alignas(64) std::array<std::array<std::byte, block * sizeof(double)>, Arity> copies;
  for (std::size_t index = 0; index < Arity; ++index) {
    if (!operands[index].repeated) continue;
    repeat(operands[index], copies[index].data(), std::min(count, block));
  }
  for (std::int64_t done = 0; done < count; done += block) {
    std::array<const std::byte*, Arity> inputs;
    for (std::size_t index = 0; index < Arity; ++index) {
      const LoopOperand& operand = operands[index];
      inputs[index] = operand.repeated ? copies[index].data() : operand.data + done * operand.size;
    }
    std::apply(
        [&](auto... in) { loop(in..., out + done * out_size, std::min(count - done, block)); },
        inputs);
  }
}

}  // namespace rondo
