#include "gpu/gpus.hpp"

#include <algorithm>

#include "actor/own_threads.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "gpu/module.hpp"

namespace rondo {
namespace {

std::map<Device, int> cards_of(const Group& devices, const RuntimeOptions& options) {
  std::map<Device, int> cards;
  for (const auto& [device, card] : options.cards) {
    if (!devices.rank_of(device))
      refuse("cards lists {}, which is not among the runtime's devices", to_string(device));
    if (!cards.emplace(device, card).second) refuse("cards lists {} twice", to_string(device));
  }
  for (const Device device : devices.devices()) {
    if (device.kind == DeviceKind::gpu) cards.emplace(device, device.index);
  }
  return cards;
}

}  // namespace

class Gpus::Pinned final : public BlockSource {
 public:
  Pinned(std::shared_ptr<Card> card, const Completions& completions)
      : card_(std::move(card)), completions_(completions) {}

  std::byte* obtain(std::size_t bytes) override { return card_->allocate_pinned(bytes); }
  // After a fault a copy may never end, or end at any time.
  void give_back(std::byte* block) noexcept override {
    if (!completions_.has_fault()) card_->free_pinned(block);
  }
  [[nodiscard]] const Residence* residence() const noexcept override { return nullptr; }

 private:
  std::shared_ptr<Card> card_;
  const Completions& completions_;
};

void Gpus::open(const Group& devices, FunctionRef<bool(Device)> is_local,
                const RuntimeOptions& options, const GpuSetting& setting) {
  tuning_ = setting.tuning;
  allows_tf32_ = options.allows_tf32;
  allows_relu_epilogue_ = options.allows_relu_epilogue;
  std::map<Device, int> cards = cards_of(devices, options);
  // The devices of other processes count too, since they may be on this machine.
  std::map<int, std::size_t> sharers;
  for (const auto& [device, card] : cards) ++sharers[card];
  std::erase_if(cards, [&](const auto& entry) { return !is_local(entry.first); });
  if (cards.empty()) return;
  // The driver starts threads as it is loaded, and for each card.
  const StartingOwnThreads starting("rondo/gpu");
  std::shared_ptr<Driver> driver = setting.driver;
  std::vector<CardInfo> present;
  std::map<int, std::shared_ptr<Card>> opened;
  for (const auto& [device, card] : cards) {
    try {
      if (!driver) driver = load_driver();
      if (present.empty()) present = driver->cards();
      if (card < 0 || std::cmp_greater_equal(card, present.size())) {
        fail(Code::unavailable, "there is no card {}; the machine has {}", card,
             counted(present.size(), "card"));
      }
      const bool is_first = !opened.contains(card);
      if (is_first) add_card(opened, card, driver->open(card));
      const std::size_t memory = present[static_cast<std::size_t>(card)].memory_bytes;
      const std::size_t limit = options.gpu_memory_limit != 0 ? options.gpu_memory_limit : memory;
      shares_[card] = memory / sharers[card];
      Gpu& added = gpus_.try_emplace(device, *this, opened[card], card, limit).first->second;
      if (is_first) completions_.watch(added.compute(), card);
      if (!tuning_.keeps_blocks) added.memory().close();
    } catch (const Error& error) {
      throw Error(with_context(to_string(device) + " is not available", error.status()));
    }
  }
  pinned_ = std::make_shared<Memory>(
      1, 0, std::make_shared<Pinned>(opened.begin()->second, completions_));
  if (!tuning_.keeps_blocks) pinned_->close();
}

void Gpus::add_card(std::map<int, std::shared_ptr<Card>>& opened, int index,
                    std::shared_ptr<Card> card) {
  for (const auto& [other_index, other] : opened) {
    if (card->connect(*other) && other->connect(*card))
      peers_.insert(std::minmax(index, other_index));
  }
  opened.emplace(index, std::move(card));
}

Gpus::~Gpus() {
  if (pinned_) pinned_->close();
}

Gpu* Gpus::find(Device device) noexcept {
  const auto found = gpus_.find(device);
  return found != gpus_.end() ? &found->second : nullptr;
}

Gpu& Gpus::on_card(int card) {
  for (auto& [device, each] : gpus_) {
    if (each.card() == card) return each;
  }
  refuse("a tensor is on card {}, where this runtime has no device; call to_host on it", card);
}

std::size_t Gpus::memory_for(const Gpu& gpu) const {
  return std::min(gpu.memory().limit(), shares_.at(gpu.card()));
}

bool Gpus::are_peers(const Gpu& one, const Gpu& other) const noexcept {
  return one.card() == other.card() || peers_.contains(std::minmax({one.card(), other.card()}));
}

std::function<void()> Gpus::current_card_swapper(Device device) {
  if (gpus_.empty()) return nullptr;
  std::vector<Card::ContextHandle> contexts;
  if (const Gpu* const own = find(device)) contexts.push_back(own->compute().card().context());
  return [&card = gpus_.begin()->second.compute().card(), contexts]() mutable {
    card.swap_contexts(contexts);
  };
}

Gpu* Gpus::owner_of(const Tensor& tensor) noexcept {
  for (auto& [device, each] : gpus_) {
    if (&each.residence() == Buffer::residence_of(tensor)) return &each;
  }
  return nullptr;
}

Tensor Gpus::pinned(std::size_t bytes) {
  const std::byte* wish = nullptr;
  return pinned(bytes, wish);
}

Tensor Gpus::pinned(std::size_t bytes, const std::byte*& wish) {
  return pinned_->allocate({DType::u8, {static_cast<std::int64_t>(bytes)}}, wish);
}

void Gpus::trim(int card) noexcept {
  for (auto& [device, each] : gpus_) {
    if (each.card() != card) continue;
    each.memory().trim();
    // CUDA's pool gives memory to other streams, and back to the card, only after such a wait.
    completions_.try_to_synchronise(each.compute());
  }
}

void Gpus::close() noexcept {
  for (auto& [device, each] : gpus_) each.close();
  completions_.close();
}

}  // namespace rondo
