// What the machine has, and how a program's devices are spread over its cards.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "rondo/device.hpp"

namespace rondo::command {

/// The cores that this process may use.
std::size_t count_cores();

/// Lacking a GPU is no failure here: it prints what is missing.
void print_machine(bool as_json);

/// For `RuntimeOptions::cards`: the devices take the cards in turn.
std::vector<std::pair<Device, int>> spread_over_cards(const Group& devices);

}  // namespace rondo::command
