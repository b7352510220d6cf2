// Drawing what nobody can guess, and proving knowledge of a secret without showing it.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace rondo {

/// The length of a token and of a proof, which are hexadecimal digits.
inline constexpr std::size_t token_length = 32;

std::string draw_token();

/// A keyed hash of `text`, which only those who know `secret` can compute.
std::string proof_of(std::string_view secret, std::string_view text);

}  // namespace rondo
