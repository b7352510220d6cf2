// A card, by CUDA's calls.
#pragma once

#include <memory>

#include "gpu/card.hpp"

namespace rondo::cuda {

/// The card's object shares the card's primary context with the host.
std::shared_ptr<Card> open_card(int index);

}  // namespace rondo::cuda
