#include "core/digest.hpp"

#include <zlib.h>

#include "core/hash.hpp"

namespace rondo {

std::uint64_t digest_of(const TensorType& type) noexcept {
  std::uint64_t hash = mix(hash_text(name_of(type.dtype)), type.shape.has_rank());
  for (const std::int64_t extent : type.shape) hash = mix(hash, static_cast<std::uint64_t>(extent));
  return hash;
}

std::uint64_t digest_of(const Tensor& tensor) {
  const Tensor on_host = tensor.to_host();
  return mix(hash_text(to_string(tensor.type())),
             crc32_z(0, reinterpret_cast<const Bytef*>(on_host.data()), on_host.bytes()));
}

}  // namespace rondo
