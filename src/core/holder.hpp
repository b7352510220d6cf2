// Keeping the host's memory and a runtime's state apart. A buffer that the host can write to is
// never that of a variable, a constant or an eager value: whichever side asks second gets a copy.
#pragma once

#include <tuple>

#include "core/buffer.hpp"

namespace rondo {

/// A copy in the host's memory, of a tensor that may be on a card.
[[nodiscard]] Tensor copy_of(const Tensor& tensor);

/// For a tensor that the host feeds, and so may write to later if it has kept a copy.
inline void note_fed(const Tensor& tensor) noexcept {
  if (!tensor.is_unique()) std::ignore = Buffer::claim(tensor, Holder::host);
}

/// The tensor, or a copy in the host's memory if the runtime's state shares it.
[[nodiscard]] inline Tensor for_host(Tensor tensor) {
  return Buffer::claim(tensor, Holder::host) ? std::move(tensor) : copy_of(tensor);
}

/// As a first value or a constant: the tensor if nobody can write to it, or else a copy.
[[nodiscard]] Tensor for_state(Tensor tensor);

}  // namespace rondo
