// What a member asks of a collective, and the rule by which members must agree. The checks made
// before a run and those made at the rendezvous both come from here, and so say the same.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "rondo/device.hpp"
#include "rondo/shape.hpp"

namespace rondo {

enum class CollectiveKind : std::uint8_t { all_reduce, broadcast };
inline constexpr std::array<std::string_view, 2> collective_names{"AllReduce", "Broadcast"};

enum class Reduce : std::uint8_t { sum, prod, min, max, mean };
inline constexpr std::array<std::string_view, 5> reduce_names{"sum", "prod", "min", "max", "mean"};

enum class AlgorithmChoice : std::uint8_t { automatic, ring, direct };
inline constexpr std::array<std::string_view, 3> algorithm_names{"auto", "ring", "direct"};

/// A kind leaves the fields that it does not use as they are.
struct CollectiveCall {
  CollectiveKind kind = CollectiveKind::all_reduce;
  Reduce reduce = Reduce::sum;
  AlgorithmChoice algorithm = AlgorithmChoice::automatic;
  std::int64_t root = 0;
};

/// One member's side of an instance.
struct Signature {
  Device device;
  const CollectiveCall& call;
  const TensorType& type;
};

/// Throws `invalid_argument`, showing both sides, unless the two may share an instance. An extent
/// that is not known agrees with any.
void check_agreement(const Signature& one, const Signature& other);

}  // namespace rondo
