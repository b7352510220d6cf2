#include "collective/standing/fingerprint.hpp"

#include <array>
#include <bit>
#include <functional>

#include "core/collective.hpp"
#include "core/hash.hpp"

namespace rondo {

std::uint64_t fingerprint_of(const Signature& signature) noexcept {
  const CollectiveCall& call = signature.call;
  const auto byte = [](auto value) { return static_cast<std::uint8_t>(value); };
  // Most calls leave the rest at its default, and a byte says which of that is mixed in.
  const bool has_more = call.root != 0 || call.offset != 0 || !signature.description.empty();
  const std::array<std::uint8_t, 8> small{
      byte(call.kind), byte(call.reduce),          byte(call.algorithm),
      byte(call.wrap), byte(signature.type.dtype), byte(signature.type.shape.rank()),
      byte(has_more)};
  auto hash = std::bit_cast<std::uint64_t>(small);
  if (signature.type.shape.rank() == 0) hash = mix(hash, 0);
  for (const std::int64_t extent : signature.type.shape)
    hash = mix(hash, static_cast<std::uint64_t>(extent));
  if (!has_more) return hash;
  hash = mix(mix(hash, static_cast<std::uint64_t>(call.root)),
             static_cast<std::uint64_t>(call.offset));
  return mix(hash, std::hash<std::string_view>()(signature.description));
}

}  // namespace rondo
