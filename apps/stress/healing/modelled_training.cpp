#include "healing/modelled_training.hpp"

#include <bit>

#include "program/healing/restart_plan.hpp"

namespace rondo::stress {
namespace {

constexpr std::size_t first_rank_slot = 2;

template <class Visit>
void for_each_in(Mask mask, const Visit& visit) {
  for (; mask != 0; mask &= mask - 1) visit(static_cast<std::size_t>(std::countr_zero(mask)));
}

std::string tensor_name(std::int64_t step, std::size_t slot) {
  return {static_cast<char>('a' + step), static_cast<char>('a' + slot)};
}

StateOffer offer_of(const ModelledMemory& memory, const Group& devices) {
  StateOffer offer;
  for_each_in(memory.devices,
              [&](std::size_t rank) { offer.devices.push_back(devices.devices()[rank]); });
  for (const ModelledPart& part : memory.parts) {
    if (part.is_state) offer.states.push_back({part.step, ""});
    for_each_in(part.slots, [&](std::size_t slot) {
      offer.tensors.try_emplace(tensor_name(part.step, slot), TensorType{DType::u64, {}});
    });
  }
  return offer;
}

ModelledPart held_part(const ModelledMemory& memory, std::int64_t step) {
  ModelledPart held{.step = step, .is_state = false};
  for (const ModelledPart& part : memory.parts) {
    if (part.step != step) continue;
    for_each_in(part.slots & ~held.slots,
                [&](std::size_t slot) { held.values[slot] = part.values[slot]; });
    held.slots |= part.slots;
  }
  return held;
}

}  // namespace

ModelledTraining::ModelledTraining(std::size_t devices, Random& random)
    : devices_(Group::of_cpus(devices)),
      second_(random.pick({Second::none, Second::replicated, Second::per_rank})) {
  ModelledPart whole{.slots = slots_of(all_devices())};
  for_each_in(whole.slots, [&](std::size_t slot) { whole.values[slot] = random.bits(); });
  undisturbed_.resize(static_cast<std::size_t>(random.between(3, 7)));
  for (ModelledPart& part : undisturbed_) {
    part = whole;
    end_step(whole, begin_step(whole, all_devices()));
  }
}

Mask ModelledTraining::slots_of(Mask devices) const noexcept {
  if (devices == 0) return 0;
  if (second_ == Second::per_rank) return mask_of(0) | devices << first_rank_slot;
  return second_ == Second::replicated ? mask_of(0) | mask_of(1) : mask_of(0);
}

ModelledPart ModelledTraining::undisturbed(std::int64_t step, Mask devices) const {
  ModelledPart part = undisturbed_.at(static_cast<std::size_t>(step));
  part.slots = slots_of(devices);
  return part;
}

bool ModelledTraining::is_right(const ModelledPart& part, Mask devices) const {
  const ModelledPart& right = undisturbed_.at(static_cast<std::size_t>(part.step));
  bool is_same = (slots_of(devices) & ~part.slots) == 0;
  for_each_in(slots_of(devices), [&](std::size_t slot) {
    is_same = is_same && part.values[slot] == right.values[slot];
  });
  return is_same;
}

std::uint64_t ModelledTraining::begin_step(ModelledPart& part, Mask devices) const {
  auto& values = part.values;
  for_each_in(slots_of(devices) & ~mask_of(0),
              [&](std::size_t slot) { values[slot] = mix(values[slot], values[0]); });
  std::uint64_t share = 0;
  for_each_in(devices, [&](std::size_t rank) {
    share += (2 * rank + 1) * values[second_ == Second::per_rank     ? first_rank_slot + rank
                                     : second_ == Second::replicated ? 1
                                                                     : 0];
  });
  return share;
}

void ModelledTraining::end_step(ModelledPart& part, std::uint64_t sum) {
  part.values[0] = mix(part.values[0], sum);
  ++part.step;
}

ModelledRestart ModelledTraining::hand_over(std::span<const ModelledMemory> memories,
                                            const Spread& spread) const {
  static const std::string variable = "x";
  std::vector<StateOffer> offers;
  offers.reserve(memories.size());
  for (const ModelledMemory& memory : memories) offers.push_back(offer_of(memory, devices_));
  const Mask slots = slots_of(all_devices());
  const RestartPlan plan = plan_restart(offers, spread, [&](const HeldState& state) {
    std::vector<NeededTensor> needs;
    const std::span<const Device> all = devices_.devices();
    for_each_in(slots, [&](std::size_t slot) {
      needs.push_back({tensor_name(state.runs, slot),
                       slot < first_rank_slot ? all : all.subspan(slot - first_rank_slot, 1),
                       &variable});
    });
    return needs;
  });
  ModelledRestart restart{std::nullopt, {}, plan.lost_variable};
  if (plan.state == nullptr) return restart;
  restart.step = plan.state->runs;
  for (const ModelledMemory& memory : memories)
    restart.parts.push_back(held_part(memory, *restart.step));
  auto supply = plan.supplies.begin();
  for_each_in(slots, [&](std::size_t slot) {
    for (const std::uint32_t process : supply->to) {
      restart.parts[process].values[slot] = restart.parts[supply->from].values[slot];
      restart.parts[process].slots |= restart.parts[supply->from].slots & mask_of(slot);
    }
    ++supply;
  });
  return restart;
}

}  // namespace rondo::stress
