// An algorithm is only its steps, so every transport gives the bits that it gives in one process.

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "card/simulated_driver.hpp"
#include "core/split.hpp"
#include "runtime/engine.hpp"
#include "support/catch.hpp"
#include "support/graphs.hpp"
#include "support/op_harness.hpp"
#include "worlds.hpp"

namespace rondo::test {
namespace {

using Counts = std::vector<std::size_t>;

constexpr CollectiveTuning offered{.least_slice_bytes = 24};
constexpr CollectiveTuning relayed{.least_slice_bytes = 24, .vote_fanout = deep_tree};
constexpr CollectiveTuning routed{
    .least_slice_bytes = 24, .offered_bytes = 0, .network_segment_bytes = 40};

Tensor cast_to(DType dtype, const Tensor& tensor) {
  return run_op("Cast", {tensor}, {{"to", dtype}});
}

Tensor pairwise_sum(std::span<const Tensor> inputs) {
  if (inputs.size() == 1) return cast_to(DType::f32, inputs[0]);
  const std::size_t left = std::bit_floor(inputs.size() - 1);
  return run_op("Add", {pairwise_sum(inputs.first(left)), pairwise_sum(inputs.subspan(left))});
}

Tensor serial_sum(const Tensors& inputs) {
  Tensor total = cast_to(DType::f32, inputs[0]);
  for (const Tensor& input : std::span(inputs).subspan(1))
    total = run_op("Add", {total, cast_to(DType::f32, input)});
  return total;
}

// Chunk c is summed from rank c on, round the ring.
Tensor ring_sum(Tensors inputs) {
  Tensor total(DType::f32, inputs[0].shape());
  for (std::size_t chunk = 0; chunk < inputs.size(); ++chunk) {
    const Part part = part_of(total.count(), inputs.size(), chunk);
    const Tensor sum = serial_sum(inputs);
    std::copy_n(sum.elements<float>().begin() + part.begin, part.count,
                total.mutable_elements<float>().begin() + part.begin);
    std::ranges::rotate(inputs, inputs.begin() + 1);
  }
  return total;
}

// Large values cancel, so that even a sum that is rounded to bf16 shows the order of its terms.
Tensors rough_inputs(Random& random, DType dtype, std::size_t ranks, std::int64_t count) {
  Tensors inputs;
  while (inputs.size() < ranks) {
    Tensor input = random.tensor(DType::f32, {count});
    for (float& element : input.mutable_elements<float>()) {
      if (random.integer(0, 2) == 0) element = element < 0 ? -0x1p22F : 0x1p22F;
    }
    inputs.push_back(cast_to(dtype, input));
  }
  return inputs;
}

Graph collective(const Group& all, const Group& group, const std::string& op, const Tensors& inputs,
                 const Attributes& attributes = {}) {
  Sketch sketch(all);
  const ValueRef shared = sketch.constants(group, inputs);
  // The second result may be written over its input.
  return sketch.finish({sketch.op(op, {shared}, attributes),
                        sketch.op(op, {sketch.op("Max", {shared, shared})}, attributes)});
}

bool all_get(const World& world, const Graph& graph, const Tensor& expected) {
  std::size_t right = 0;
  std::size_t components = 0;
  for (const auto& run : everywhere(world, [&](Runtime& runtime) { return runtime.run(graph); })) {
    components = run.get().size() * run.get()[0].size();
    for (const auto& output : run.get()) {
      for (const Component& part : output)
        right += part.tensor && same_bits(part.tensor, expected) ? 1 : 0;
    }
  }
  return right == components;
}

// Each bit of `cuts` starts a new process after that device.
Counts layout_of(std::size_t ranks, std::uint64_t cuts) {
  Counts counts{1};
  for (std::size_t rank = 1; rank < ranks; ++rank, cuts /= 2)
    cuts % 2 == 1 ? counts.push_back(1) : void(++counts.back());
  return counts;
}

World world_with(const Counts& counts, const CollectiveTuning& tuning) {
  const std::size_t ranks = std::reduce(counts.begin(), counts.end());
  return world_of(counts.size(), {.cpus = ranks, .devices_per_process = counts}, tuning);
}

Group shuffled(const Group& all, Random& random) {
  std::vector<Device> members(all.devices().begin(), all.devices().end());
  for (std::int64_t last = std::ssize(members) - 1; last > 0; --last)
    std::swap(members[last], members[random.integer(0, last)]);
  return {"shuffled", members};
}

// It takes every `stride`-th layout.
void check_pairwise_sums(std::size_t ranks, std::uint64_t stride) {
  Random random(ranks);
  const Group all = Group::of_cpus(ranks);
  std::vector<std::pair<Graph, Tensor>> cases;
  for (const DType dtype : {DType::f32, DType::bf16}) {
    for (const Group& group : {all, shuffled(all, random)}) {
      const Tensors inputs = rough_inputs(random, dtype, ranks, random.integer(60, 90));
      const Tensor sum = cast_to(dtype, pairwise_sum(inputs));
      if (ranks >= 4) CHECK_FALSE(same_bits(sum, cast_to(dtype, serial_sum(inputs))));
      cases.emplace_back(collective(all, group, "AllReduce", inputs), sum);
    }
  }
  for (std::uint64_t cuts = 0; cuts < std::uint64_t{1} << (ranks - 1); cuts += stride) {
    for (const CollectiveTuning& tuning : {offered, relayed, routed}) {
      CAPTURE(ranks, cuts, tuning.offered_bytes, tuning.vote_fanout.top);
      const World world = world_with(layout_of(ranks, cuts), tuning);
      for (const auto& [graph, sum] : cases) REQUIRE(all_get(world, graph, sum));
    }
  }
}

TEST_CASE("auto sums in one pairwise tree, whatever the layout and the transport") {
  const std::size_t ranks = GENERATE(1, 2, 3, 4, 5, 6, 7, 8, 9);
  check_pairwise_sums(ranks, ranks <= 6 ? 1 : 23);
}

TEST_CASE("auto sums in one pairwise tree on every layout of 7 to 9 ranks", "[long]") {
  check_pairwise_sums(GENERATE(7, 8, 9), 1);
}

TEST_CASE("auto has the pairwise tree's bits on cards, and over many blocks") {
  const std::size_t ranks = GENERATE(1, 2, 3, 4, 5, 6, 7, 8, 9, 16, 17);
  const std::size_t processes = GENERATE(1, 2);
  CAPTURE(ranks, processes);
  Random random(ranks);
  RuntimeOptions options{.cpus = ranks};
  const Group all = Group::of_cpus(ranks);
  for (const Device device : all.devices()) options.cards.emplace_back(device, device.index % 2);
  const auto driver = stress::make_threaded_driver(
      1, {.cards = 2}, [](Code code, const char* message) { throw Error(code, message); });
  const World world(1, make_pool(2), std::vector(processes, options), {}, {driver});
  for (const DType dtype : {DType::f32, DType::bf16}) {
    const Tensors inputs = rough_inputs(random, dtype, ranks, 9001);
    CHECK(all_get(world, collective(all, all, "AllReduce", inputs),
                  cast_to(dtype, pairwise_sum(inputs))));
  }
}

TEST_CASE("ring, direct and a broadcast give across processes what they give in one") {
  Random random(3);
  for (int round = 0; round < 40; ++round) {
    const auto ranks = static_cast<std::size_t>(random.integer(2, 9));
    const Counts counts = layout_of(ranks, random.integer(1, (1 << (ranks - 1)) - 1));
    const DType dtype = round % 4 < 2 ? DType::f32 : DType::bf16;
    CAPTURE(round, counts);
    const World world = world_with(counts, round % 2 == 0 ? offered : routed);
    const Group all = Group::of_cpus(ranks);
    const Group group = round % 3 == 0 ? shuffled(all, random) : all;
    const Tensors inputs = rough_inputs(random, dtype, ranks, random.integer(0, 200));
    const Graph ring =
        collective(all, group, "AllReduce", inputs, {{"algorithm", "ring"}, {"reduce", "mean"}});
    CHECK(all_get(world, ring, Runtime({.cpus = ranks}).run(ring).get()[0][0].tensor));
    CHECK(all_get(world, collective(all, group, "AllReduce", inputs, {{"algorithm", "direct"}}),
                  cast_to(dtype, serial_sum(inputs))));
    const std::int64_t root = random.integer(0, std::ssize(inputs) - 1);
    CHECK(all_get(world, collective(all, group, "Broadcast", inputs, {{"root", root}}),
                  inputs[root]));
  }
}

TEST_CASE("no algorithm's bits depend on which side of a threshold a tensor is") {
  const Counts counts = GENERATE(Counts{2}, Counts{5}, Counts{1, 1}, Counts{1, 1, 1}, Counts{4, 3});
  const std::size_t ranks = std::reduce(counts.begin(), counts.end());
  // The real thresholds at a sixteenth of their size keep the test quick.
  CollectiveTuning tuning;
  for (std::size_t* bytes : {&tuning.segment_bytes, &tuning.least_slice_bytes,
                             &tuning.offered_bytes, &tuning.network_segment_bytes})
    *bytes /= 16;
  const World world = world_with(counts, tuning);
  const Group all = Group::of_cpus(ranks);
  Random random(ranks + counts.size());
  for (const std::size_t bytes :
       {tuning.least_slice_bytes / ranks, tuning.least_slice_bytes, 2 * tuning.least_slice_bytes,
        ranks * tuning.least_slice_bytes, tuning.offered_bytes / counts[0], tuning.segment_bytes,
        counts.size() * tuning.network_segment_bytes, ranks * tuning.network_segment_bytes}) {
    const DType dtype = random.integer(0, 1) == 0 ? DType::f32 : DType::bf16;
    for (const std::int64_t beyond : {-1, 0, 1}) {
      const auto count = static_cast<std::int64_t>(bytes / size_of(dtype)) + beyond;
      CAPTURE(counts, count, size_of(dtype));
      const Tensors inputs = rough_inputs(random, dtype, ranks, count);
      for (const auto& [name, sum] :
           {std::pair("auto", pairwise_sum(inputs)), std::pair("direct", serial_sum(inputs)),
            std::pair("ring", ring_sum(inputs))}) {
        CAPTURE(name);
        CHECK(all_get(world, collective(all, all, "AllReduce", inputs, {{"algorithm", name}}),
                      cast_to(dtype, sum)));
      }
      const std::int64_t root = random.integer(0, std::ssize(inputs) - 1);
      CHECK(all_get(world, collective(all, all, "Broadcast", inputs, {{"root", root}}),
                    inputs[root]));
    }
  }
}

// A chain from the last rank down to rank 0, whose result all the others then copy in two halves.
Step chain_step(const Layout& layout, std::size_t rank, std::int64_t index) {
  const auto folds = static_cast<std::int64_t>(layout.ranks) - 1;
  if (index >= folds && rank != 0) {
    const Part half = part_of(layout.count, 2, static_cast<std::size_t>(index - folds));
    return {.after = folds,
            .source = Area::output,
            .from = half.begin,
            .to = half.begin,
            .count = half.count};
  }
  if (index + static_cast<std::int64_t>(rank) + 1 != folds) return {};
  return {.action = Step::Action::fold,
          .peer = rank + 1,
          .after = index,
          .source = index == 0 ? Area::input : Area::partial,
          .target = rank == 0 ? Area::output : Area::partial,
          .count = layout.count};
}

std::int64_t chain_step_count(const Layout& layout, std::size_t /*rank*/) {
  return static_cast<std::int64_t>(layout.ranks) + 1;
}

const Algorithm chain{.step_count = chain_step_count, .step = chain_step, .uses_partials = true};

TEST_CASE("a new algorithm crosses processes as itself") {
  const std::size_t ranks = GENERATE(2, 3, 5);
  CollectiveTuning tuning = GENERATE(as<CollectiveTuning>{}, offered, routed);
  tuning.automatic = &chain;
  Random random(ranks);
  const Group all = Group::of_cpus(ranks);
  for (std::uint64_t cuts = 0; cuts < std::uint64_t{1} << (ranks - 1); ++cuts) {
    CAPTURE(ranks, cuts, tuning.offered_bytes);
    const World world = world_with(layout_of(ranks, cuts), tuning);
    for (const DType dtype : {DType::f32, DType::bf16}) {
      const Tensors inputs = rough_inputs(random, dtype, ranks, 101);
      CHECK(all_get(world, collective(all, shuffled(all, random), "AllReduce", inputs),
                    cast_to(dtype, serial_sum({inputs.rbegin(), inputs.rend()}))));
    }
  }
}

TEST_CASE("a process fetches a range once, however many of its ranks read it") {
  const std::string op = GENERATE("AllGather", "Broadcast");
  const World world = world_with({3, 3}, {});
  const Group all = Group::of_cpus(6);
  const Tensor input = Random(1).tensor(DType::f32, {50'000});
  Sketch sketch(all);
  const Graph graph = sketch.finish({sketch.op(op, {sketch.constant(all, input)})});
  for (const auto& run : everywhere(world, [&](Runtime& runtime) { return runtime.run(graph); }))
    CHECK(run.wait().ok());
  const std::size_t expected = (op == "AllGather" ? 3 : 1) * input.bytes();
  const std::uint64_t sent = Engine::of(world[0]).cluster().link()->bytes_sent();
  CHECK(sent >= expected);
  CHECK(sent < expected + 4000);
}

using Hosts = std::vector<std::uint32_t>;

World world_on(const Hosts& hosts, const Counts& counts, std::uint64_t seed,
               const CollectiveTuning& tuning = routed) {
  const RuntimeOptions options{.cpus = std::reduce(counts.begin(), counts.end()),
                               .devices_per_process = counts};
  return {seed, make_pool(2), std::vector(counts.size(), options), tuning, {}, hosts};
}

// Checks each component against one process's, and gives the bytes that crossed between hosts.
std::size_t bytes_crossing(const World& world, const Graph& graph) {
  const auto expected = Runtime({.cpus = world[0].devices().size()}).run(graph).get();
  const std::size_t before = world.network().bytes_between_hosts();
  std::size_t right = 0;
  for (const auto& run : everywhere(world, [&](Runtime& runtime) { return runtime.run(graph); })) {
    for (std::size_t output = 0; output < expected.size(); ++output) {
      for (std::size_t rank = 0; rank < expected[output].size(); ++rank) {
        const Tensor& found = run.get()[output][rank].tensor;
        right += found && same_bits(found, expected[output][rank].tensor) ? 1 : 0;
      }
    }
  }
  CHECK(right == expected.size() * expected[0].size());
  return world.network().bytes_between_hosts() - before;
}

TEST_CASE("an all-reduce between two hosts of four processes sends its tensor once each way") {
  const World world = world_on({0, 0, 0, 0, 4, 4, 4, 4}, Counts(8, 1), 1);
  const Group all = Group::of_cpus(8);
  Random random(1);
  const Tensors inputs = rough_inputs(random, DType::f32, 8, 100);
  Sketch sketch(all);
  const Graph graph = sketch.finish({sketch.op("AllReduce", {sketch.constants(all, inputs)})});
  CHECK(bytes_crossing(world, graph) == 2 * inputs[0].bytes());
}

TEST_CASE("halving and doubling has the pairwise tree's bits on any layout, with any radix") {
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    Random random(seed);
    stress::Random placing(seed);
    const auto processes = static_cast<std::size_t>(random.integer(2, seed % 2 == 0 ? 6 : 19));
    // Processes have equal numbers of ranks, or differ; the last often has fewer.
    Counts counts(processes, static_cast<std::size_t>(random.integer(1, 4)));
    for (std::size_t& count : std::span(counts).last(seed % 3 == 0 ? processes : 1))
      count = static_cast<std::size_t>(random.integer(1, 5));
    const Hosts hosts = stress::random_hosts(processes, placing);
    CollectiveTuning tuning = routed;
    tuning.halving = {.radix = std::size_t{1} << random.integer(1, 3), .is_chosen = true};
    CAPTURE(seed, counts, hosts, tuning.halving.radix);
    const World world = world_on(hosts, counts, seed, tuning);
    const Group all = world[0].devices();
    const Group group = seed % 5 == 0 ? shuffled(all, random) : all;
    for (const DType dtype : {DType::f32, DType::bf16}) {
      const std::int64_t count = random.integer(1, random.integer(0, 2) == 0 ? 9 : 90);
      const Tensors inputs = rough_inputs(random, dtype, all.size(), count);
      REQUIRE(all_get(world, collective(all, group, "AllReduce", inputs),
                      cast_to(dtype, pairwise_sum(inputs))));
      if (seed % 4 == 0)
        bytes_crossing(world, collective(all, group, "AllReduce", inputs, {{"reduce", "mean"}}));
    }
  }
}

TEST_CASE("halving and doubling reduces within a host first") {
  CollectiveTuning tuning = routed;
  tuning.halving = {.radix = GENERATE(as<std::size_t>{}, 2, 8), .is_chosen = true};
  Hosts hosts;
  for (std::uint32_t process = 0; process < 16; ++process) hosts.push_back(process / 4 * 4);
  const World world = world_on(hosts, Counts(16, 1), 1, tuning);
  const Group all = Group::of_cpus(16);
  Random random(1);
  const Tensors inputs = rough_inputs(random, DType::f32, 16, 100);
  Sketch sketch(all);
  const Graph graph = sketch.finish({sketch.op("AllReduce", {sketch.constants(all, inputs)})});
  // As among four processes: each element's three other sums go to one host, and its result back.
  CHECK(bytes_crossing(world, graph) == 6 * inputs[0].bytes());
}

TEST_CASE("hosts with several processes send each other what they would with one each") {
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    Random random(seed);
    stress::Random placing(seed);
    const auto ranks = static_cast<std::size_t>(random.integer(3, 9));
    const std::int64_t most_cuts = (1 << (ranks - 1)) - 1;
    const Counts counts =
        layout_of(ranks, random.integer(1, most_cuts) | random.integer(1, most_cuts));
    const Hosts hosts = stress::random_hosts(counts.size(), placing);
    CAPTURE(seed, counts, hosts);

    // Each rank has the same host in both worlds, but in the second a host is one process.
    const Group all = Group::of_cpus(ranks);
    const Group group = seed % 4 == 0 ? shuffled(all, random) : all;
    const World world = world_on(hosts, counts, seed);
    const auto host_of = [&](Device device) { return hosts[world[0].process_of(device)]; };
    std::vector<Device> by_host(all.devices().begin(), all.devices().end());
    std::ranges::stable_sort(by_host, {}, host_of);
    std::map<std::uint32_t, std::size_t> sizes;
    std::vector<Device> merged_members;
    for (const Device device : group.devices()) {
      ++sizes[host_of(device)];
      merged_members.push_back(all[std::ranges::find(by_host, device) - by_host.begin()]);
    }
    Counts merged_counts;
    for (const auto& [host, size] : sizes) merged_counts.push_back(size);
    const World merged = world_on({}, merged_counts, seed);

    const DType dtype = seed % 3 == 0 ? DType::bf16 : DType::f32;
    const Tensors inputs = rough_inputs(random, dtype, ranks, random.integer(30, 90));
    const std::vector<std::pair<std::string, Attributes>> calls{
        {"AllReduce", {{"reduce", "mean"}}},
        {"AllReduce", {{"algorithm", "direct"}}},
        {"Broadcast", {{"root", random.integer(0, std::ssize(inputs) - 1)}}},
        {"AllGather", {}},
        {"ReduceScatter", {}},
        {"AllToAll", {}}};
    for (const auto& call : calls) {
      CAPTURE(call.first);
      const auto graph_on = [&](const Group& members) {
        return collective(all, members, call.first, inputs, call.second);
      };
      CHECK(bytes_crossing(world, graph_on(group)) ==
            bytes_crossing(merged, graph_on({"merged", merged_members})));
    }
  }
}

}  // namespace
}  // namespace rondo::test
