// The arithmetic of a reduction in the host's memory. f16 and bf16 are combined in f32, and rounded
// once.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>

#include "collective/algorithm.hpp"
#include "core/buffer.hpp"
#include "op/vector/loops.hpp"
#include "rondo/collective.hpp"

namespace rondo {

class Combiner {
 public:
  struct Term {
    const std::byte* data = nullptr;
    /// Whether the term is an unfinished reduction, and so in the dtype of partials.
    bool is_partial = false;
    /// For the pairwise order: the ranks that it has combined, which are a whole subtree.
    std::size_t ranks = 1;
  };

  Combiner() = default;
  Combiner(DType dtype, Reduce reduce, std::size_t ranks, Order order);

  [[nodiscard]] bool widens() const noexcept { return widen_ != nullptr; }
  [[nodiscard]] std::size_t bytes_of(std::int64_t count, bool is_partial) const noexcept {
    return static_cast<std::size_t>(count) * (is_partial ? partial_bytes_ : element_bytes_);
  }
  /// The most elements for `combine_block`, whose running totals then stay in the core's caches.
  [[nodiscard]] std::int64_t block() const noexcept { return block_; }

  /// Combines the terms, which are in rank order, into a partial or else a finished result. `out`
  /// may be exactly a term of its own dtype.
  void combine(std::span<const Term> terms, std::byte* out, bool finishes,
               std::int64_t count) const;
  /// `combine` for at most a block, of the terms `term(0)` and on.
  template <class TermOf>
  void combine_block(std::size_t terms, const TermOf& term, std::byte* out, bool finishes,
                     std::int64_t count) const {
    // A stack of totals that wait for their right operands. Each has its own block of `room`.
    const std::size_t stride = (bytes_of(count, true) + sizeof(Line) - 1) / sizeof(Line);
    std::array<Line, stack_bytes / sizeof(Line)> on_stack;
    std::unique_ptr<Line[]> on_heap;
    if (stride * depth_ > on_stack.size())
      on_heap = std::make_unique_for_overwrite<Line[]>(stride * depth_);
    Line* const room = on_heap ? on_heap.get() : on_stack.data();
    std::array<const std::byte*, most_depth> totals;
    std::array<std::size_t, most_depth> ranks_in;
    std::size_t depth = 0;
    const auto spare = [&] { return reinterpret_cast<std::byte*>(room + depth * stride); };
    std::byte* const whole = finishes && widens() ? spare() : out;
    for (std::size_t index = 0; index < terms; ++index) {
      const Term next = term(index);
      const bool is_last = index + 1 == terms;
      const std::byte* total = widens() && !next.is_partial ? spare() : next.data;
      if (total != next.data) widen_(next.data, spare(), count);
      std::size_t ranks = next.ranks;
      while (depth > 0 && (is_last || order_ == Order::serial || ranks_in[depth - 1] == ranks)) {
        ranks += ranks_in[--depth];
        std::byte* const combined = is_last && depth == 0 ? whole : spare();
        combine_(totals[depth], total, combined, count);
        total = combined;
      }
      if (is_last && total != whole) std::memcpy(whole, total, bytes_of(count, true));
      totals[depth] = total;
      ranks_in[depth++] = ranks;
    }
    if (finishes) finish(whole, out, count);
  }

 private:
  static constexpr std::size_t most_depth = 32;
  /// A replica's stack may be small.
  static constexpr std::size_t stack_bytes = 16384;
  struct alignas(Buffer::alignment) Line : std::array<std::byte, Buffer::alignment> {};

  void finish(std::byte* total, std::byte* out, std::int64_t count) const;

  DType partial_ = DType::f32;
  Order order_ = Order::serial;
  std::size_t ranks_ = 1;
  std::size_t element_bytes_ = 1;
  std::size_t partial_bytes_ = 1;
  /// The most totals that wait at once.
  std::size_t depth_ = 2;
  std::int64_t block_ = 1;
  BinaryLoop combine_ = nullptr;
  /// For a mean only.
  BinaryLoop divide_ = nullptr;
  /// For f16 and bf16 only.
  UnaryLoop widen_ = nullptr;
  UnaryLoop narrow_ = nullptr;
};

}  // namespace rondo
