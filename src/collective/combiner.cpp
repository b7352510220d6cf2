#include "collective/combiner.hpp"

#include <algorithm>
#include <bit>

#include "core/collective.hpp"
#include "op/vector/bitwise.hpp"

namespace rondo {
namespace {

// A processor fetches ahead in only so many streams. With more inputs, each visit to one starts
// with misses in the cache and the TLB, and must read a long run to be worth those.
constexpr std::size_t most_streams = 32;
constexpr std::size_t long_run_bytes = 16384;

}  // namespace

Combiner::Combiner(DType dtype, Reduce reduce, std::size_t ranks, Order order)
    : partial_(dtype == DType::f16 || dtype == DType::bf16 ? DType::f32 : dtype),
      order_(order),
      ranks_(ranks),
      element_bytes_(size_of(dtype)),
      partial_bytes_(size_of(partial_)) {
  if (order == Order::pairwise && ranks >= 4) depth_ = std::bit_width(ranks);
  const bool has_long_runs = order == Order::pairwise && ranks > most_streams;
  const std::size_t bytes = has_long_runs ? long_run_bytes : std::bit_floor(stack_bytes / depth_);
  block_ = static_cast<std::int64_t>(bytes / partial_bytes_);
  constexpr std::array by_reduce{Arithmetic::add, Arithmetic::multiply, Arithmetic::min,
                                 Arithmetic::max, Arithmetic::add};
  reduce = reduce_for(reduce, dtype);
  combine_ = is_bitwise(reduce)
                 ? bitwise_loop(reduce, dtype)
                 : arithmetic_loop(by_reduce[static_cast<std::size_t>(reduce)], partial_);
  if (reduce == Reduce::mean)
    divide_ = arithmetic_loop(Arithmetic::divide, partial_, Repeated::right);
  if (partial_ == dtype) return;
  widen_ = cast_loop(dtype, partial_);
  narrow_ = cast_loop(partial_, dtype);
}

void Combiner::combine(std::span<const Term> terms, std::byte* out, bool finishes,
                       std::int64_t count) const {
  for (std::int64_t done = 0; done < count; done += block_) {
    const auto term = [&](std::size_t index) {
      const auto [data, is_partial, ranks] = terms[index];
      return Term{data + bytes_of(done, is_partial), is_partial, ranks};
    };
    combine_block(terms.size(), term, out + bytes_of(done, !finishes), finishes,
                  std::min(block_, count - done));
  }
}

void Combiner::finish(std::byte* total, std::byte* out, std::int64_t count) const {
  if (divide_ != nullptr) {
    const auto wide = static_cast<double>(ranks_);
    const auto single = static_cast<float>(wide);
    divide_(total,
            partial_ == DType::f64 ? reinterpret_cast<const std::byte*>(&wide)
                                   : reinterpret_cast<const std::byte*>(&single),
            total, count);
  }
  if (narrow_ != nullptr) narrow_(total, out, count);
}

}  // namespace rondo
