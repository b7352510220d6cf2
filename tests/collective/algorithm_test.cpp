// The algorithms are pure functions, so their claims are checked on the steps themselves.

#include "collective/algorithm.hpp"

#include <algorithm>
#include <bit>
#include <random>
#include <set>
#include <vector>

#include "support/catch.hpp"

namespace rondo {
namespace {

std::vector<Step> steps_of(const Algorithm& algorithm, const Layout& layout, std::size_t rank) {
  std::vector<Step> steps;
  steps.reserve(static_cast<std::size_t>(algorithm.step_count(layout, rank)));
  for (std::int64_t index = 0; index < algorithm.step_count(layout, rank); ++index) {
    steps.push_back(algorithm.step(layout, rank, index));
  }
  return steps;
}

TEST_CASE("in the ring a rank hears only from its neighbour, in 2(N-1) steps of one chunk each") {
  const std::size_t ranks = GENERATE(1, 2, 3, 7, 64, 1024);
  const Layout layout{.ranks = ranks, .count = static_cast<std::int64_t>(10 * ranks + ranks / 2)};
  std::size_t faults = 0;
  std::int64_t moved = 0;
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    const std::vector<Step> steps = steps_of(ring_all_reduce, layout, rank);
    if (steps.size() != 2 * (ranks - 1)) ++faults;
    for (const Step& step : steps) {
      const bool from_neighbour =
          step.action != Step::Action::fold_all && (step.peer + 1) % ranks == rank;
      if (!from_neighbour || step.count < 10 || step.count > 11) ++faults;
      moved += step.count;
    }
  }
  CHECK(faults == 0);
  CHECK(moved == 2 * static_cast<std::int64_t>(ranks - 1) * layout.count);
}

TEST_CASE(
    "the tree reaches every rank from any root, at a depth of log N, with two children each") {
  const std::size_t ranks = GENERATE(1, 2, 3, 8, 100, 1023, 1024);
  for (const std::size_t root : {std::size_t{0}, ranks / 2, ranks - 1}) {
    const Layout layout{.ranks = ranks, .count = 10, .root = root, .segment = 4};
    std::vector<std::size_t> parents(ranks, root);
    std::vector<int> children(ranks);
    std::size_t faults = 0;
    for (std::size_t rank = 0; rank < ranks; ++rank) {
      std::set<std::size_t> peers;
      for (const Step& step : steps_of(tree_broadcast, layout, rank)) {
        if (step.count > 0) peers.insert(step.peer);
      }
      if (peers.size() != (rank == root ? 0 : 1)) ++faults;
      for (const std::size_t parent : peers) ++children[parents[rank] = parent];
    }
    std::size_t deepest = 0;
    for (std::size_t rank = 0; rank < ranks; ++rank) {
      std::size_t depth = 0;
      for (std::size_t at = rank; at != root && depth <= ranks; at = parents[at]) ++depth;
      deepest = std::max(deepest, depth);
    }
    CHECK(faults == 0);
    CHECK(deepest + 1 == static_cast<std::size_t>(std::bit_width(ranks)));
    CHECK(std::ranges::max(children) <= 2);
  }
}

TEST_CASE("the tree is a pipeline: a child needs only the segment that it copies") {
  const std::vector<Step> steps =
      steps_of(tree_broadcast, {.ranks = 4, .count = 10, .segment = 4}, 3);
  REQUIRE(steps.size() == 4);
  CHECK(steps[0].count == 0);
  CHECK(steps[1].after == 1);
  CHECK(steps[3].after == 3);
  CHECK(steps[3].count == 2);
}

TEST_CASE("across processes only leaders read from another process, and the root leads its own") {
  const std::vector<std::size_t> leaders{0, 2, 5, 6};
  const std::vector<std::size_t> processes{0, 0, 1, 1, 1, 2, 3, 3};
  const Layout layout{
      .ranks = 8, .count = 4, .root = 3, .segment = 4, .leaders = leaders, .processes = processes};
  std::vector<std::size_t> parents;
  for (const std::size_t rank : {0, 1, 2, 4, 5, 6, 7})
    parents.push_back(steps_of(tree_broadcast, layout, rank).back().peer);
  CHECK(parents == std::vector<std::size_t>{5, 0, 3, 3, 3, 3, 6});
}

// Ranks in up to four processes, which need not be consecutive, or else all in one.
struct RandomLayout {
  explicit RandomLayout(std::uint64_t seed) {
    std::mt19937_64 random(seed);
    const auto below = [&](std::uint64_t end) { return static_cast<std::int64_t>(random() % end); };
    const std::size_t ranks = 2 + random() % 12;
    const std::size_t leader_count = std::min<std::size_t>(random() % 5, ranks);
    followers.resize(leader_count);
    leaders.resize(leader_count);
    for (std::size_t rank = 0; rank < ranks; ++rank) {
      places.push_back(places.back() + below(3));
      parts.push_back({.rows = below(30)});
      if (leader_count == 0) continue;
      processes.push_back(rank < leader_count ? rank : random() % leader_count);
      followers[processes.back()].push_back(rank);
      leaders[processes.back()] = rank;
    }
    layout = {.ranks = ranks,
              .count = below(200),
              .root = random() % ranks,
              .offset = below(41) - 20,
              .wrap = below(2) == 0,
              .segment = 1 + below(9),
              .places = places,
              .parts = parts,
              .leaders = leaders,
              .processes = processes,
              .followers = followers};
  }

  std::vector<std::int64_t> places{0};
  std::vector<Layout::Parts> parts;
  std::vector<std::size_t> leaders;
  std::vector<std::size_t> processes;
  std::vector<std::vector<std::size_t>> followers;
  Layout layout;
};

TEST_CASE("an algorithm names each rank that reads from another once, and no other rank") {
  const Algorithm& algorithm = *GENERATE(&ring_all_reduce, &tree_broadcast, &direct_all_gather,
                                         &direct_all_to_all, &direct_shift);
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const RandomLayout random(seed);
    const Layout& layout = random.layout;
    std::size_t faults = 0;
    for (std::size_t reader = 0; reader < layout.ranks; ++reader) {
      std::int64_t round = 0;
      for (const Step& step : steps_of(algorithm, layout, reader)) {
        std::vector<std::size_t> peers;
        for (std::size_t rank = 0; rank < layout.ranks; ++rank) {
          algorithm.readers(layout, rank, round, [&](std::size_t named) {
            if (named == reader) peers.push_back(rank);
          });
        }
        const std::vector expected(step.action == Step::Action::zero ? 0 : 1, step.peer);
        if (step.count > 0 && peers != expected) ++faults;
        ++round;
      }
    }
    CAPTURE(seed);
    REQUIRE(faults == 0);
  }
}

TEST_CASE("between processes the ring goes in laps, which move each element as one lap would") {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    const RandomLayout random(seed);
    const Layout& layout = random.layout;
    if (layout.leaders.empty()) continue;
    CAPTURE(seed);
    for (std::size_t rank = 0; rank < layout.ranks; ++rank) {
      std::vector<Step> left =
          steps_of(ring_all_reduce, {.ranks = layout.ranks, .count = layout.count}, rank);
      std::size_t index = 0;
      std::size_t faults = 0;
      for (const Step& step : steps_of(ring_all_reduce, layout, rank)) {
        Step& whole = left[index++ % left.size()];
        if (step.count > 4 * layout.segment || step.action != whole.action ||
            step.source != whole.source || step.target != whole.target ||
            (step.count > 0 && step.from != whole.from))
          ++faults;
        whole.from += step.count;
        whole.count -= step.count;
      }
      REQUIRE(faults == 0);
      REQUIRE(std::ranges::count(left, 0, &Step::count) == std::ssize(left));
    }
  }
}

TEST_CASE("a step waits only for an earlier round") {
  const Layout layout{.ranks = GENERATE(as<std::size_t>{}, 2, 5, 33), .count = 99, .segment = 4};
  for (const Algorithm* algorithm : {&ring_all_reduce, &direct_all_reduce, &tree_broadcast}) {
    for (std::size_t rank = 0; rank < layout.ranks; ++rank) {
      std::int64_t round = 0;
      for (const Step& step : steps_of(*algorithm, layout, rank)) REQUIRE(step.after <= round++);
    }
  }
}

TEST_CASE("in the direct all-reduce each element has one owner, who waits for nobody") {
  const std::int64_t count = GENERATE(0, 1, 7, 8, 17, 1000);
  const Layout layout{.ranks = 5, .count = count, .least_slice = 4};
  std::int64_t covered = 0;
  for (std::size_t rank = 0; rank < layout.ranks; ++rank) {
    for (const Step& step : steps_of(direct_all_reduce, layout, rank)) {
      CHECK(step.from == covered);
      CHECK(step.to == covered);
      CHECK(step.after == 0);
      covered += step.count;
    }
  }
  CHECK(covered == count);
}

}  // namespace
}  // namespace rondo
