// What collectives send, counted on real runtimes over the simulated network, and held against the
// section "Cost" of docs/hosts.md. The formulas are read from there, and are nowhere else.

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <deque>
#include <functional>
#include <numeric>
#include <stdexcept>

#include "cluster/heartbeats.hpp"
#include "manual.hpp"
#include "setting.hpp"
#include "simulator.hpp"
#include "support/catch.hpp"
#include "support/graphs.hpp"
#include "worlds.hpp"

namespace rondo::test {
namespace {

using namespace std::chrono_literals;

struct Cost {
  double rounds = 0;
  /// The most of any process. A chunk of data counts as a message.
  double messages = 0;
  double bytes = 0;
};

// A job with one member in each process and one process on each host.
class CountedJob {
 public:
  using Elements = std::vector<std::int64_t>;
  /// Starts one member's call, which writes its result to `output`.
  using Call = std::function<Future<void>(Replica& self, Elements& input, Elements& output)>;
  using Expected = std::function<std::int64_t(std::int64_t rank, std::int64_t index)>;

  static constexpr Duration beat = 1s;

  CountedJob(std::size_t processes, const CollectiveTuning& tuning)
      : world_(1, stress::make_instant_simulator(1),
               std::vector(processes,
                           RuntimeOptions{.devices = Group::of_cpus(processes),
                                          .threads = 1,
                                          .peer_timeout = beat * Heartbeats::beats_a_timeout}),
               tuning) {
    for (std::size_t rank = 0; rank < processes; ++rank)
      replicas_.push_back(world_[rank].attach(world_[rank].devices(), rank));
    world_.network().go_in_rounds(5us);
    stress::pause(world_[0], 10ms);
  }

  [[nodiscard]] std::int64_t size() const { return std::ssize(replicas_); }
  static std::int64_t element(std::int64_t rank, std::int64_t index) {
    return 100'000 * rank + index;
  }
  [[nodiscard]] std::int64_t sum(std::int64_t index) const {
    return size() * (element(0, index) + element(size() - 1, index)) / 2;
  }

  Cost count_call(std::int64_t inputs, std::int64_t outputs, const Call& call,
                  const Expected& expected) {
    std::vector<Elements> input(replicas_.size(), Elements(inputs));
    std::vector<Elements> output(replicas_.size(), Elements(outputs));
    const Cost cost = count([&] {
      std::vector<Future<void>> calls;
      for (std::int64_t rank = 0; rank < size(); ++rank) {
        std::iota(input[rank].begin(), input[rank].end(), element(rank, 0));
        calls.push_back(call(replicas_[rank], input[rank], output[rank]));
      }
      when_all(calls).get();
    });
    std::size_t wrong = 0;
    for (std::int64_t rank = 0; rank < size(); ++rank) {
      for (std::int64_t index = 0; index < outputs; ++index)
        wrong += output[rank][index] != expected(rank, index) ? 1 : 0;
    }
    CHECK(wrong == 0);
    return cost;
  }

  Cost count_all_reduce(std::int64_t elements,
                        AlgorithmChoice algorithm = AlgorithmChoice::automatic) {
    return count_call(
        elements, elements,
        [&](Replica& self, Elements& input, Elements& output) {
          return self.all_reduce("sum", input, output, Reduce::sum, {.algorithm = algorithm});
        },
        [&](std::int64_t, std::int64_t index) { return sum(index); });
  }

  Cost count_broadcast(std::int64_t elements) {
    return count_call(
        elements, elements,
        [](Replica& self, Elements& input, Elements& output) {
          return self.broadcast("copy", output = input, 0);
        },
        [](std::int64_t, std::int64_t index) { return element(0, index); });
  }

  Cost count_run() {
    Sketch sketch(world_[0].devices());
    const Graph graph = sketch.finish({sketch.constant(world_[0].devices(), integer(1))});
    return count([&] {
      for (const auto& run :
           everywhere(world_, [&](Runtime& runtime) { return runtime.run(graph); }))
        std::ignore = run.get();
    });
  }

  /// The most that a process sends in the time of one beat, once the job has been idle for another.
  double count_heartbeats() {
    stress::pause(world_[0], beat);
    std::ignore = world_.network().take_traffic();
    stress::pause(world_[0], beat);
    const stress::Traffic traffic = world_.network().take_traffic();
    return static_cast<double>(
        std::ranges::max(traffic.sent, {}, &stress::Traffic::Sent::heartbeats).heartbeats);
  }

 private:
  // What is sent after the work has ended counts too.
  Cost count(FunctionRef<void()> work) {
    std::ignore = world_.network().take_traffic();
    work();
    stress::pause(world_[0], 1ms);
    const stress::Traffic traffic = world_.network().take_traffic();
    Cost most{.rounds = static_cast<double>(traffic.rounds)};
    for (const stress::Traffic::Sent& sent : traffic.sent) {
      most.messages = std::max(most.messages, static_cast<double>(sent.messages + sent.chunks));
      most.bytes = std::max(most.bytes, static_cast<double>(sent.message_bytes + sent.chunk_bytes));
    }
    return most;
  }

  World world_;
  std::deque<Replica> replicas_;
};

// The manual's symbols, with these in place of its own.
Symbols symbols_with(Symbols symbols) {
  for (const ManualRow& row : manual_table("hosts.md", "| Symbol | Is | Value |")) {
    const char name = row.at("Symbol")[0];
    const std::string& value = row.at("Value");
    const bool has_unit = value.ends_with("iB") || value.ends_with('s');
    if (!symbols.contains(name))
      symbols[name] = has_unit ? read_quantity(value) : evaluate_formula(value, symbols);
  }
  return symbols;
}

std::vector<ManualRow> stated_counts() { return manual_table("hosts.md", "| Call | Rounds |"); }

Cost stated_cost(const std::string& call, const Symbols& given) {
  const Symbols symbols = symbols_with(given);
  for (const ManualRow& row : stated_counts()) {
    if (row.at("Call") != call) continue;
    return {evaluate_formula(row.at("Rounds"), symbols),
            evaluate_formula(row.at("Messages"), symbols),
            evaluate_formula(row.at("Bytes"), symbols)};
  }
  throw std::runtime_error("the manual gives no counts for " + call);
}

double microseconds_of(const Cost& cost, const Symbols& given) {
  const Symbols symbols = symbols_with(given);
  return cost.rounds * symbols.at('A') + cost.messages * symbols.at('O') +
         cost.bytes / symbols.at('W');
}

void check_small_all_reduce(std::size_t processes) {
  CAPTURE(processes);
  const double bound = 2 * std::log2(processes);
  CountedJob job(processes, {});
  for (const std::int64_t elements : {1, 1, 128}) {
    const Cost cost = job.count_all_reduce(elements);
    CAPTURE(elements);
    CHECK(cost.rounds <= bound);
    CHECK(cost.messages <= bound);
  }
  CHECK(job.count_heartbeats() <= bound);
  const Cost stated = stated_cost("small all-reduce", {{'P', processes}, {'B', 8}});
  const Cost counted = job.count_all_reduce(1);
  CHECK(counted.rounds == stated.rounds);
  CHECK(counted.messages == stated.messages);
}

TEST_CASE("a small all-reduce takes at most 2 log2 P rounds, and as many messages a process") {
  check_small_all_reduce(GENERATE(2, 3, 6, 7, 16, 24, 25, 96, 97));
}

TEST_CASE("a small all-reduce among 1,024 processes keeps to those bounds", "[long]") {
  check_small_all_reduce(1024);
}

// Segments are this much shorter than the manual's, and so are large tensors.
constexpr std::size_t shrinking = 256;

CollectiveTuning shrunk_tuning(std::optional<bool> halves) {
  CollectiveTuning tuning;
  tuning.least_slice_bytes /= shrinking;
  tuning.offered_bytes /= shrinking;
  tuning.network_segment_bytes /= shrinking;
  tuning.halving.is_chosen = halves;
  return tuning;
}

// Counts the call that the manual names so, on tensors of `count` elements.
Cost count_named(CountedJob& job, const std::string& call, std::int64_t count) {
  using Elements = CountedJob::Elements;
  const std::int64_t part = count / job.size();
  if (call == "a run's vote") return job.count_run();
  if (call == "small all-reduce" || call == "all-reduce by halving")
    return job.count_all_reduce(count);
  if (call == "all-reduce, `direct`") return job.count_all_reduce(count, AlgorithmChoice::direct);
  if (call == "all-reduce, `ring`") return job.count_all_reduce(count, AlgorithmChoice::ring);
  if (call == "small broadcast" || call == "broadcast") return job.count_broadcast(count);
  if (call == "reduce-scatter") {
    return job.count_call(
        count, part,
        [](Replica& self, Elements& in, Elements& out) {
          return self.reduce_scatter("k", in, out);
        },
        [&](std::int64_t rank, std::int64_t index) { return job.sum(rank * part + index); });
  }
  if (call == "all-gather to B" || call == "small all-gather to B") {
    return job.count_call(
        part, count,
        [](Replica& self, Elements& in, Elements& out) { return self.all_gather("k", in, out); },
        [&](std::int64_t, std::int64_t index) {
          return CountedJob::element(index / part, index % part);
        });
  }
  if (call == "all-to-all") {
    return job.count_call(
        count, count,
        [](Replica& self, Elements& in, Elements& out) { return self.all_to_all("k", in, out); },
        [&](std::int64_t rank, std::int64_t index) {
          return CountedJob::element(index / part, rank * part + index % part);
        });
  }
  REQUIRE(call == "shift");
  return job.count_call(
      count, count,
      [](Replica& self, Elements& in, Elements& out) { return self.shift("k", in, out); },
      [&](std::int64_t rank, std::int64_t index) {
        return CountedJob::element((rank + job.size() - 1) % job.size(), index);
      });
}

// The manual's counts are upper bounds, which the columns of its table of times come up to.
void check_counts(CountedJob& job, const std::string& call, std::int64_t count,
                  const CollectiveTuning& tuning) {
  const auto processes = static_cast<std::size_t>(job.size());
  CAPTURE(processes, call, count);
  const Symbols given{{'P', processes}, {'B', 8 * count}, {'S', tuning.network_segment_bytes}};
  const Cost stated = stated_cost(call, given);
  const Cost counted = count_named(job, call, count);

  const bool is_uneven = !std::has_single_bit(processes);
  const double more_messages = is_uneven && call == "all-reduce by halving" ? 2 : 1;
  const double more_bytes = is_uneven && call == "small all-reduce" ? 2 : more_messages;
  const bool lists_members = call == "all-to-all" || call == "small all-gather to B";
  const double signature_bytes = 300 + (lists_members ? 150 * given.at('P') : 0);
  CHECK(counted.rounds <= stated.rounds + (more_messages > 1 ? stated.rounds : 0));
  CHECK(counted.messages <= more_messages * stated.messages);
  CHECK(counted.bytes <= more_bytes * stated.bytes + symbols_with(given).at('M') * signature_bytes);

  if (processes != 8 && processes != 64) return;
  // The laps of a ring may overlap.
  CHECK(counted.rounds >= (call == "all-reduce, `ring`" ? stated.rounds / 2 : stated.rounds - 2));
  CHECK(counted.messages == stated.messages);
  // On the way up the tree, a message has only some of the parts.
  CHECK(counted.bytes >= (call == "small all-gather to B" ? stated.bytes / 2 : stated.bytes));
}

TEST_CASE("the manual's rounds, messages and bytes are those that the simulator counts", "[long]") {
  const std::size_t processes = GENERATE(2, 3, 6, 7, 8, 16, 25, 32, 64);
  const CollectiveTuning shrunk = shrunk_tuning(true);
  CountedJob small(processes, {});
  CountedJob large(processes, shrunk);
  const auto segment = static_cast<std::int64_t>(shrunk.network_segment_bytes) / 8;
  REQUIRE(symbols_with({{'P', 2}, {'B', 8}}).at('S') ==
          static_cast<double>(CollectiveTuning().network_segment_bytes));
  for (const ManualRow& row : stated_counts()) {
    const std::string& call = row.at("Call");
    if (call == "a run's vote") {
      check_counts(small, call, 1, {});
    } else if (call.starts_with("small")) {
      for (const std::int64_t count : {1, 128})
        check_counts(small, call, call.ends_with("to B") ? count * small.size() : count, {});
    } else {
      for (const std::int64_t segments : {2, 64})
        check_counts(large, call, segments * segment / large.size() * large.size(), shrunk);
    }
  }
}

TEST_CASE("a large auto all-reduce goes the way that the manual's model says is faster") {
  const std::size_t processes = GENERATE(16, 64);
  const CollectiveTuning tuning = shrunk_tuning(std::nullopt);
  CountedJob job(processes, tuning);
  for (const std::size_t segments : {2, 128}) {
    CAPTURE(processes, segments);
    const std::size_t bytes = segments * tuning.network_segment_bytes;
    const Symbols given{{'P', processes}, {'B', bytes}, {'S', tuning.network_segment_bytes}};
    const Cost faster = std::ranges::min(
        stated_cost("all-reduce by halving", given), stated_cost("all-reduce, `direct`", given), {},
        [&](const Cost& cost) { return microseconds_of(cost, given); });
    CHECK(job.count_all_reduce(static_cast<std::int64_t>(bytes / 8)).messages == faster.messages);
  }
}

TEST_CASE("the manual's times follow from its counts") {
  const std::vector<ManualRow> rows = manual_table("hosts.md", "| Call | B |");
  REQUIRE(rows.size() > 1);
  for (const ManualRow& row : rows) {
    for (const int hosts : {8, 64, 512}) {
      CAPTURE(row.at("Call"), row.at("B"), hosts);
      const Symbols given{{'P', hosts}, {'B', read_quantity(row.at("B"))}};
      const double time = microseconds_of(stated_cost(row.at("Call"), given), given) +
                          evaluate_formula(row.at("Further time"), symbols_with(given));
      CHECK(row.at(fmt::format("{} hosts", hosts)) ==
            (time < 1000 ? fmt::format("{:.0f} µs", time)
                         : fmt::format("{:.{}f} ms", time / 1000, time < 10'000 ? 1 : 0)));
    }
  }
}

TEST_CASE("formulas are read as the manual writes them") {
  const Symbols symbols{{'P', 24}, {'B', 96}};
  CHECK(evaluate_formula("2(P − 1)B/4P + 1", symbols) == 47);
  CHECK(evaluate_formula("max(0, ⌈log₂(P/6)/2⌉) − min(P, 2^⌊log₂P⌋)", symbols) == -15);
  CHECK_THROWS(evaluate_formula("2X", symbols));
  CHECK_THROWS(evaluate_formula("(P", symbols));
}

}  // namespace
}  // namespace rondo::test
