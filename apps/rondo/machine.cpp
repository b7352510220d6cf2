#include "machine.hpp"

#include <fmt/core.h>

#include <string>

#include "output.hpp"
#include "rondo/runtime.hpp"

namespace rondo::command {

std::size_t count_cores() { return Runtime({.is_alone = true}).devices().size(); }

void print_machine(bool as_json) {
  std::vector<CardInfo> cards;
  std::string missing;
  try {
    cards = list_cards();
  } catch (const Error& error) {
    missing = error.what();
  }
  const std::size_t cores = count_cores();
  std::string text = as_json ? fmt::format(R"({{"cores": {}, "cards": [)", cores)
                             : fmt::format("cpu: {} core{}\n", cores, cores == 1 ? "" : "s");
  for (std::size_t index = 0; index < cards.size(); ++index) {
    const CardInfo& card = cards[index];
    text += as_json ? fmt::format(R"({}{{"name": {}, "memory_bytes": {}, "sm": {}}})",
                                  index > 0 ? ", " : "", json_string(card.name), card.memory_bytes,
                                  card.compute_capability)
                    : fmt::format("gpu:{}: {}, sm_{}, {:.1f} GiB\n", index, card.name,
                                  card.compute_capability,
                                  static_cast<double>(card.memory_bytes) / 0x1p30);
  }
  if (as_json) {
    text += cards.empty() ? "], \"missing\": " + json_string(missing) + "}\n" : "]}\n";
  } else if (cards.empty()) {
    text += "gpu: none; " + missing + '\n';
  }
  print_text(text);
}

std::vector<std::pair<Device, int>> spread_over_cards(const Group& devices) try {
  const std::size_t count = list_cards().size();
  std::vector<std::pair<Device, int>> cards;
  for (const Device device : devices.devices()) cards.emplace_back(device, cards.size() % count);
  return cards;
} catch (const Error& error) {
  throw Error(error.code(), std::string("--place-on gpu needs a card: ") + error.what());
}

}  // namespace rondo::command
