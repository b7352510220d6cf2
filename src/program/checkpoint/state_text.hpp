// All of a checkpoint but its tensors, as JSON.
#pragma once

#include <string>
#include <string_view>

#include "program/checkpoint/saved_state.hpp"

namespace rondo {

std::string state_text(const Checkpoint& checkpoint);

/// The result's tensors are empty. Throws `invalid_argument` if the text is malformed, or has
/// places for more than `most_tensors`.
Checkpoint state_from(std::string_view text, std::size_t most_tensors);

}  // namespace rondo
