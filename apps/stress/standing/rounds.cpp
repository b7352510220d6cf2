#include "standing/rounds.hpp"

#include <array>

#include "random.hpp"

namespace rondo::stress {
namespace {

WarmCall random_warm_call(Random& random, std::size_t ranks) {
  using enum CollectiveKind;
  WarmCall call{.kind = random.pick({all_reduce, all_reduce, all_reduce, broadcast, all_gather,
                                     reduce_scatter, barrier}),
                .type = {DType::f32, {0}}};
  if (call.kind == barrier) return call;
  call.type = {random.pick({DType::f32, DType::i32, DType::f64, DType::i64}),
               {random.pick<std::int64_t>({1, 1, 2, 5, 70}), random.pick<std::int64_t>({1, 2, 9})}};
  if (call.kind == broadcast) call.root = random.below(ranks);
  if (call.kind == all_reduce || call.kind == reduce_scatter)
    call.reduce = random.pick({Reduce::sum, Reduce::max});
  if (call.kind == all_reduce) {
    call.algorithm =
        random.pick({AlgorithmChoice::automatic, AlgorithmChoice::ring, AlgorithmChoice::direct});
  }
  if (random.one_in(4)) call.description = "step";
  return call;
}

// The new call differs in one thing, and is valid by itself.
WarmCall odd_one_beside(WarmCall call, Random& random, std::size_t ranks) {
  using enum CollectiveKind;
  const std::size_t way = call.kind == barrier ? 0 : random.below(7);
  if (way == 1) {
    const bool is_wide = size_of(call.type.dtype) == 8;
    call.type.dtype = is_float(call.type.dtype) ? (is_wide ? DType::i64 : DType::i32)
                                                : (is_wide ? DType::f64 : DType::f32);
  } else if (way == 2) {
    ++call.type.shape[1];
  } else if (way == 3) {
    call.type.shape = {call.type.shape.count()};
  } else if (way == 4) {
    call = {.kind = call.kind == all_gather ? all_reduce : all_gather,
            .type = call.type,
            .description = call.description};
  } else if (way == 5 && call.kind == all_reduce) {
    const bool is_ring = call.algorithm == AlgorithmChoice::ring;
    call.algorithm = is_ring ? AlgorithmChoice::direct : AlgorithmChoice::ring;
  } else if (way >= 5 && call.kind == broadcast) {
    call.root = (call.root + 1) % ranks;
  } else if (way >= 5 && call.kind != all_gather) {
    call.reduce = call.reduce == Reduce::sum ? Reduce::max : Reduce::sum;
  } else {
    call.description += " again";
  }
  return call;
}

WarmFault last_fault(const WarmScenario& scenario, Random& random) {
  if (scenario.processes > 1 && random.one_in(2)) return WarmFault::killed;
  return scenario.is_on_fibers && random.one_in(2) ? WarmFault::early_return : WarmFault::abort;
}

}  // namespace

WarmScenario generate_warm_scenario(std::uint64_t seed) {
  Random random(mix(seed, 9));
  WarmScenario scenario{.ranks = random.pick<std::size_t>({2, 2, 3, 5})};
  scenario.processes = random.one_in(2) ? 1 : 2 + random.below(scenario.ranks - 1);
  scenario.is_on_fibers = random.one_in(2);
  // Members that give up at once race those that come, and patient ones nearly always meet.
  scenario.polls = random.pick<std::size_t>({8, 128, 20'000, 20'000});
  const auto add = [&](const WarmRound& round, WarmFault fault) {
    WarmRound& added = scenario.rounds.emplace_back(round);
    added.fault = fault;
    added.culprit = random.below(scenario.ranks);
    added.odd_call = odd_one_beside(round.call, random, scenario.ranks);
  };
  for (std::int64_t left = random.between(3, 8); left >= 0; --left) {
    const WarmRound round{.key = random.pick({"a", "b"}),
                          .call = random_warm_call(random, scenario.ranks),
                          .is_in_place = random.one_in(2)};
    using enum WarmFault;
    WarmFault fault = left == 0 ? last_fault(scenario, random)
                                : random.pick({late, reordered, mismatch, mismatch, mismatch,
                                               shared_memory, cancel, racing_cancel});
    if (fault == shared_memory &&
        (scenario.processes > 1 || round.call.kind != CollectiveKind::all_reduce)) {
      fault = mismatch;
    }
    // Only the key then tells the two calls apart.
    WarmRound twin = round;
    twin.key = "twin";
    for (std::int64_t times = random.between(3, 5); times > 0; --times) {
      if (fault == reordered) add(twin, none);
      add(round, none);
    }
    add(round, fault);
    if (fault == reordered) add(twin, none);
  }
  return scenario;
}

std::string_view name_of(WarmFault fault) noexcept {
  constexpr std::array names{"no fault",      "a late member", "another order", "mismatch",
                             "shared memory", "cancel",        "racing cancel", "abort",
                             "early return",  "killed process"};
  return names[static_cast<std::size_t>(fault)];
}

}  // namespace rondo::stress
