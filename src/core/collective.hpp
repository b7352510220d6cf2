// What a member asks of a collective, and the rules by which members must agree. The checks made
// before a run and those made at the rendezvous both come from here, and so say the same.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/time.hpp"
#include "rondo/collective.hpp"
#include "rondo/device.hpp"
#include "rondo/shape.hpp"

namespace rondo {

enum class CollectiveKind : std::uint8_t {
  all_reduce,
  broadcast,
  all_gather,
  reduce_scatter,
  all_to_all,
  shift,
  barrier,
  send,
  receive
};
std::string_view name_of(CollectiveKind kind) noexcept;

inline constexpr std::array<std::string_view, 8> reduce_names{
    "sum", "prod", "min", "max", "mean", "bit_and", "bit_or", "bit_xor"};
inline constexpr std::array<std::string_view, 3> algorithm_names{"auto", "ring", "direct"};

/// A kind leaves the fields that it does not use as they are.
struct CollectiveCall {
  // What members must agree on.
  CollectiveKind kind = CollectiveKind::all_reduce;
  Reduce reduce = Reduce::sum;
  AlgorithmChoice algorithm = AlgorithmChoice::automatic;
  bool wrap = true;
  std::int64_t root = 0;
  std::int64_t offset = 0;

  // Whom it meets. Without a key, the members of its own node, in its own run.
  std::optional<std::string> key;
  std::optional<Group> group;
  /// The other end of a send or a receive.
  Device peer;

  // What is each member's own.
  /// How many values a sender may be ahead.
  std::int64_t capacity = 0;
  /// How long it waits for the others.
  std::optional<Duration> timeout;

  [[nodiscard]] bool is_point_to_point() const noexcept {
    return kind == CollectiveKind::send || kind == CollectiveKind::receive;
  }
};

/// One member's side of an instance. A receiver's type is the one that it expects.
struct Signature {
  Device device;
  const CollectiveCall& call;
  const TensorType& type;
  /// As in `CallOptions`.
  std::string_view site{};
  std::string_view description{};
};

/// Throws `invalid_argument`, showing both sides, unless the two may share an instance. An extent
/// that is not known agrees with any.
void check_agreement(const Signature& one, const Signature& other);

[[nodiscard]] constexpr bool is_bitwise(Reduce reduce) noexcept {
  return reduce >= Reduce::bit_and;
}
/// The reduction that is carried out. Bools are bytes of 0 or 1, which a sum would not keep them.
[[nodiscard]] constexpr Reduce reduce_for(Reduce asked, DType dtype) noexcept {
  return dtype == DType::boolean && asked == Reduce::sum    ? Reduce::max
         : dtype == DType::boolean && asked == Reduce::prod ? Reduce::min
                                                            : asked;
}

/// `check_reduce` and `check_root` throw `invalid_argument` for what no instance can do.
void check_reduce(Reduce reduce, DType dtype);
void check_root(std::int64_t root, std::size_t ranks);

/// Throws unless a member may bring that input, and for an all-to-all those lengths, to a group of
/// `ranks`. Their ranks must be known.
void check_inputs(CollectiveKind kind, const TensorType& input, const TensorType* lengths,
                  std::size_t ranks);

}  // namespace rondo
