// Calls that go past the rendezvous, on a standing channel.

#include <barrier>
#include <cfenv>
#include <cstring>
#include <random>
#include <thread>

#include "actor/pool.hpp"
#include "core/same_bits.hpp"
#include "runtime/heap.hpp"
#include "runtime/replica/replicas.hpp"

namespace rondo::test {
namespace {

// So many that members meet however their threads fall, and few enough to give up in a test.
constexpr std::size_t patient_polls = 1 << 20;

Runtime runtime_with_polls(std::size_t ranks, std::size_t polls = patient_polls) {
  return Engine::wrap(std::make_shared<Engine>(RuntimeOptions{.cpus = ranks}, nullptr,
                                               CollectiveTuning{.standing_polls = polls}));
}

std::uint64_t board_rounds(const Runtime& runtime) {
  return Engine::of(runtime).rendezvous().boards().rounds();
}

// What each rank's thread throws.
std::vector<Status> on_attached_threads(Runtime& runtime, FunctionRef<void(Replica&)> body) {
  std::vector<Status> thrown(runtime.devices().size());
  std::vector<std::jthread> threads;
  threads.reserve(thrown.size());
  for (std::size_t rank = 0; rank < thrown.size(); ++rank) {
    threads.emplace_back([&, rank] {
      thrown[rank] = status_of([&] {
        Replica self = runtime.attach(runtime.devices(), rank);
        body(self);
      });
    });
  }
  threads.clear();
  return thrown;
}

void sum_numbers(Replica& self, std::size_t times, const CallOptions& options = {}) {
  for (std::size_t time = 0; time < times; ++time) {
    Numbers data = numbers(self.rank(), 3, time);
    self.all_reduce("sum", data, Reduce::sum, options).get();
    expect(data == summed(self.ranks(), 3, time));
  }
}

std::vector<Tensor> random_small_calls(Replica& self, std::uint64_t seed) {
  std::mt19937_64 common(seed);
  std::mt19937_64 own(seed * 100 + self.rank() + 1);
  const auto between = [&](std::int64_t low, std::int64_t high) {
    return std::uniform_int_distribution(low, high)(common);
  };
  std::vector<Tensor> results;
  const auto ranks = static_cast<std::int64_t>(self.ranks());
  for (int call = 0; call < 60; ++call) {
    const DType dtype = all_dtypes[between(0, std::ssize(all_dtypes) - 1)];
    const std::int64_t rows = between(0, 1) == 0 ? between(0, 3) : between(4, 90);
    const std::int64_t row = between(1, 5);
    auto reduce = static_cast<Reduce>(between(0, 7));
    if (is_float(dtype) ? is_bitwise(reduce) : reduce == Reduce::mean) reduce = Reduce::sum;
    // Random bits have every exponent, and NaNs too.
    Tensor given(dtype, {rows, row});
    std::generate_n(given.mutable_data(), given.bytes(), [&] {
      return static_cast<std::byte>(dtype == DType::boolean ? own() % 2 : own());
    });
    const ConstView input(given.data(), dtype, given.shape());
    const auto output = [&](std::int64_t length) {
      return View(results.emplace_back(dtype, Shape{length, row}).mutable_data(), dtype,
                  {length, row});
    };
    const std::int64_t kind = between(0, 5);
    if (kind < 3) {
      const CallOptions options{.algorithm = static_cast<AlgorithmChoice>(kind)};
      self.all_reduce("any", input, output(rows), reduce, options).get();
    } else if (kind == 3) {
      self.all_gather("any", input, output(rows * ranks)).get();
    } else if (kind == 4) {
      const bool is_longer = std::cmp_less(self.rank(), rows % ranks);
      self.reduce_scatter("any", input, output(rows / ranks + (is_longer ? 1 : 0)), reduce).get();
    } else {
      const View data = output(rows);
      std::memcpy(results.back().mutable_data(), given.data(), given.bytes());
      self.broadcast("any", data, between(0, ranks - 1)).get();
    }
  }
  return results;
}

TEST_CASE("a standing channel gives the bits that the rendezvous gives") {
  const std::size_t ranks = GENERATE(2, 3, 7);
  const std::uint64_t seed = GENERATE(1, 2);
  const auto results_with = [&](std::size_t polls) {
    Runtime runtime = runtime_with_polls(ranks, polls);
    std::vector<std::vector<Tensor>> results(ranks);
    const auto body = [&](Replica& self) { results[self.rank()] = random_small_calls(self, seed); };
    check_all(on_attached_threads(runtime, body), Code::ok, {});
    CHECK((board_rounds(runtime) > 0) == (polls > 0));
    return results;
  };
  const auto expected = results_with(0);
  const auto found = results_with(patient_polls);
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    for (std::size_t call = 0; call < expected[rank].size(); ++call) {
      CAPTURE(ranks, seed, rank, call);
      CHECK(same_bits(found[rank][call], expected[rank][call]));
    }
  }
}

TEST_CASE("a call on a standing channel allocates nothing") {
  Runtime runtime = runtime_with_polls(2);
  std::barrier together(2);
  std::size_t fewest = SIZE_MAX;
  const auto body = [&](Replica& self) {
    std::array<float, 2> data{};
    // The runtime's clock may allocate, so the quietest of some batches counts.
    for (int batch = 0; batch < 20; ++batch) {
      together.arrive_and_wait();
      const std::size_t before = allocations_so_far();
      for (int call = 0; call < 10; ++call)
        self.all_reduce("a key that is too long for a short string", data).get();
      if (self.rank() == 0) fewest = std::min(fewest, allocations_so_far() - before);
    }
  };
  check_all(on_attached_threads(runtime, body), Code::ok, {});
  CHECK(fewest == 0);
}

TEST_CASE("messages count the uses on a standing channel") {
  Runtime runtime = runtime_with_polls(2);
  check_all(on_attached_threads(runtime, [](Replica& self) { sum_numbers(self, 9); }), Code::ok,
            {});
  CHECK(has(runtime.describe(), "cpu:1, 9 in all: AllReduce \"sum\" use 6 i64[3];"));
  const auto body = [](Replica& self) {
    sum_numbers(self, 9);
    if (self.rank() == 0) sum_numbers(self, 1, {.timeout = std::chrono::milliseconds(1)});
  };
  Runtime other = runtime_with_polls(2);
  check_error(on_attached_threads(other, body)[0], Code::deadline_exceeded,
              {"use 10: cpu:0 is there", "cpu:1 is missing"});
  CHECK(board_rounds(other) > 0);
}

TEST_CASE("a standing channel refuses what the rendezvous refuses") {
  Runtime runtime = runtime_with_polls(2, 1 << 14);
  Numbers common(3);
  using Mistake = std::function<Future<void>(Replica&, Numbers&)>;
  const auto [words, mistake] = GENERATE_REF(table<const char*, Mistake>(
      {{"overlaps that of",
        [&](Replica& self, Numbers&) { return self.all_reduce("sum", common); }},
       {"its output overlaps its input",
        [](Replica& self, Numbers& data) {
          return self.all_reduce("sum", std::span(data).first(2), std::span(data).last(2));
        }},
       {"its output is i64[1]",
        [](Replica& self, Numbers& data) {
          return self.all_reduce("sum", std::span(data).first(2), std::span(data).last(1));
        }},
       {"would have to be rounded",
        [](Replica& self, Numbers& data) { return self.all_reduce("sum", data, Reduce::mean); }},
       {"root is 2", [](Replica& self, Numbers& data) { return self.broadcast("sum", data, 2); }},
       {"is strided",
        [](Replica& self, Numbers& data) {
          return self.all_reduce("sum", View(data.data(), DType::i64, {2}, {2}));
        }},
       {"timeout must be",
        [](Replica& self, Numbers& data) {
          return self.all_reduce("sum", data, Reduce::sum, {.timeout = std::chrono::seconds(0)});
        }},
       {"wait for that call first", [](Replica& self, Numbers& data) {
          const Future<void> pending = self.receive("never", data, 1 - self.rank());
          Future<void> sum = self.all_reduce("sum", data);
          std::ignore = sum.wait();
          return sum;
        }}}));
  std::vector<Status> refusals(2);
  const auto body = [&, &make = mistake](Replica& self) {
    sum_numbers(self, 5);
    Numbers data = numbers(self.rank(), 3);
    refusals[self.rank()] = make(self, data).wait();
    sum_numbers(self, 5);
  };
  check_all(on_attached_threads(runtime, body), Code::ok, {});
  check_all(refusals, Code::invalid_argument, {words});
}

TEST_CASE("a member that is ahead on a key does not meet an earlier use on the board") {
  Runtime runtime = runtime_with_polls(2, 1 << 14);
  std::barrier together(2);
  const auto body = [&](Replica& self) {
    sum_numbers(self, 5);
    Numbers first = numbers(self.rank(), 3, 10);
    Numbers second = numbers(self.rank(), 3, 20);
    if (self.rank() == 1) together.arrive_and_wait();
    const Future<void> one = self.all_reduce("sum", first);
    if (self.rank() == 0) together.arrive_and_wait();
    when_all(one, self.all_reduce("sum", second)).get();
    expect(first == summed(2, 3, 10) && second == summed(2, 3, 20));
  };
  check_all(on_attached_threads(runtime, body), Code::ok, {});
}

TEST_CASE("a thread that attaches again after an abort does not meet a call that is on the board") {
  for (int attempt = 0; attempt < 10; ++attempt) {
    Runtime runtime = runtime_with_polls(2, 1 << 16);
    std::atomic<bool> is_calling = false;
    std::vector<Status> outcomes(2);
    const auto body = [&](Replica& self) {
      sum_numbers(self, 5);
      const std::size_t rank = self.rank();
      if (rank == 0) {
        is_calling.wait(false);
        self.abort({Code::unavailable, "the disk is gone"});
      } else {
        Numbers stale = numbers(rank, 3, 50);
        is_calling = true;
        is_calling.notify_one();
        outcomes[rank] = self.all_reduce("sum", stale).wait();
      }
      std::ignore = Replica(std::move(self));
      Replica again = runtime.attach(runtime.devices(), rank);
      sum_numbers(again, 1, {.timeout = std::chrono::seconds(60)});
    };
    check_all(on_attached_threads(runtime, body), Code::ok, {});
    check_error(outcomes[1], Code::unavailable, {"the disk is gone"});
  }
}

// Gives the deepest that its callbacks have nested.
Future<int> sum_in_callbacks(Replica& self, Numbers& data, int left, int deepest = 0) {
  return self.all_reduce("sum", data, Reduce::max).then([&self, &data, left, deepest] {
    thread_local int depth = 0;
    const int here = std::max(deepest, ++depth);
    Promise<int> last;
    Future<int> rest = left > 0 ? sum_in_callbacks(self, data, left - 1, here) : last.future();
    last.set_value(here);
    --depth;
    return rest;
  });
}

TEST_CASE("a chain of callbacks on a warm key does not nest") {
  Runtime runtime = runtime_with_polls(2, 1 << 14);
  const auto body = [](Replica& self) {
    sum_numbers(self, 5);
    Numbers data = numbers(self.rank(), 3);
    const int steps = 300;
    expect(sum_in_callbacks(self, data, steps).get() < steps / 3);
  };
  check_all(on_attached_threads(runtime, body), Code::ok, {});
}

TEST_CASE("a thread's rounding mode does not reach a standing channel") {
  Runtime runtime = runtime_with_polls(2, 1 << 14);
  const auto body = [](Replica& self) {
    sum_numbers(self, 5);
    std::fesetround(FE_UPWARD);
    std::array<float, 1> data{self.rank() == 0 ? 1.0F : 0x1p-30F};
    self.all_reduce("sum", data).get();
    expect(data[0] == 1.0F);
  };
  check_all(on_attached_threads(runtime, body), Code::ok, {});
}

TEST_CASE("keys that are used once get no standing channel, and groups only so many boards") {
  Runtime runtime = runtime_with_polls(2);
  const auto body = [](Replica& self) {
    for (int step = 0; step < 50; ++step) self.barrier("step " + std::to_string(step)).get();
  };
  check_all(on_attached_threads(runtime, body), Code::ok, {});
  CHECK(board_rounds(runtime) == 0);

  Boards boards;
  const auto pair = [](int other) { return Group("pair", {cpu(0), cpu(other)}); };
  std::vector<std::shared_ptr<Board>> held;
  while (held.size() < 1000 && (held.empty() || held.back()))
    held.push_back(boards.board_for(pair(static_cast<int>(held.size()) + 1), nullptr));
  CHECK(held.size() == 257);
  held.resize(1);
  CHECK(boards.board_for(pair(2000), nullptr));
  CHECK(boards.board_for(pair(1), nullptr) == held[0]);
}

TEST_CASE("the collectives of a warm graph use a standing channel, and keep their checks") {
  Runtime runtime = runtime_with_polls(2, 1 << 14);
  Sketch sketch(runtime.devices());
  std::vector<ValueRef> outputs;
  const ValueRef fed =
      sketch.op("Input", {}, {{"dtype", DType::i64}, {"shape", Integers{-1}}, {"per_member", true}},
                runtime.devices());
  for (const char* op : {"AllReduce", "Broadcast", "AllGather", "ReduceScatter", "Barrier"})
    outputs.push_back(sketch.op(op, {sketch.op("Neg", {fed})}));
  const Graph graph = sketch.finish(outputs);
  const auto tensor_of = [](const Numbers& elements) {
    return Tensor::of<std::int64_t>({std::ssize(elements)}, elements);
  };
  const auto run = [&](Runtime& on, std::size_t step, std::size_t other_count = 3) {
    return on.run(graph,
                  {tensor_of(numbers(0, 3, step)), tensor_of(numbers(1, other_count, step))});
  };
  Runtime plain = runtime_with_polls(2, 0);
  // The devices meet only when two threads happen to run them at once.
  const bool can_meet = pool_threads(0) > 1;
  for (std::size_t step = 0; step < 20 || (can_meet && board_rounds(runtime) < 100); ++step) {
    REQUIRE(step < 100'000);
    const Outputs found = run(runtime, step).get();
    const Outputs expected = run(plain, step).get();
    for (std::size_t output = 0; output < outputs.size(); ++output) {
      for (std::size_t rank = 0; rank < 2; ++rank)
        REQUIRE(same_bits(found[output][rank].tensor, expected[output][rank].tensor));
    }
  }
  check_error(run(runtime, 0, 4).wait(), Code::invalid_argument, {"i64[3]", "i64[4]"});
  check_error(run(runtime, 1).wait(), Code::ok);
}

}  // namespace
}  // namespace rondo::test
