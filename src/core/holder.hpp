// Keeping the host's memory and a runtime's state apart. A buffer that the host can write to is
// never that of a variable or a constant: whichever side asks for it second gets a copy.
#pragma once

#include <tuple>

#include "core/buffer.hpp"

namespace rondo {

/// A copy in the host's memory, of a tensor that may be on a card.
[[nodiscard]] Tensor copy_of(const Tensor& tensor);

/// For a tensor that the host feeds, and so may write to later.
inline void note_fed(const Tensor& tensor) noexcept {
  std::ignore = Buffer::claim(tensor, Holder::host);
}

/// The tensor, or a copy in the host's memory if a variable or a constant shares it.
[[nodiscard]] Tensor for_host(Tensor tensor);

/// As a first value or a constant: the tensor if nobody can write to it, or else a copy.
[[nodiscard]] Tensor for_state(Tensor tensor);

}  // namespace rondo
