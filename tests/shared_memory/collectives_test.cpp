// Whole runtimes over shared memory, each with a thread of its own in this process.

#include <atomic>
#include <csignal>
#include <cstring>
#include <future>
#include <latch>
#include <thread>

#include "core/same_bits.hpp"
#include "job.hpp"
#include "rondo/replica.hpp"
#include "runtime/engine.hpp"
#include "support/catch.hpp"
#include "support/op_harness.hpp"

namespace rondo::test {
namespace {

using Results = std::vector<Tensor>;

void with_runtime(const Job& job, std::size_t process, const CollectiveTuning& tuning,
                  FunctionRef<void(Runtime&)> use) {
  std::unique_ptr<Network> network = job.join(process);
  // No heartbeat comes to the aid of a wake-up that was lost.
  const RuntimeOptions options{
      .cpus = network->processes(), .threads = 1, .peer_timeout = std::chrono::hours(10)};
  Runtime runtime = Engine::wrap(
      std::make_shared<Engine>(options, nullptr, tuning, GpuSetting{}, std::move(network)));
  Engine::of(runtime).cluster().greet().get();
  use(runtime);
}

void in_each_process(std::size_t processes, const CollectiveTuning& tuning,
                     FunctionRef<void(Runtime&)> use) {
  const Job job(processes);
  std::vector<std::future<void>> ends;
  while (ends.size() < processes)
    ends.push_back(std::async(std::launch::async, with_runtime, job, ends.size(), tuning, use));
  for (auto& end : ends) end.get();
}

// All are under way at once, so their chunks mingle.
Results every_collective(Replica& self, DType dtype, std::int64_t rows) {
  const auto ranks = static_cast<std::int64_t>(self.ranks());
  const Tensor given = Random(self.rank()).tensor(dtype, {rows * ranks});
  const ConstView input(given.data(), dtype, given.shape());
  Results results;
  const auto output = [&](std::int64_t count) {
    results.emplace_back(dtype, Shape{count});
    std::memset(results.back().mutable_data(), 0, results.back().bytes());
    return View(results.back().mutable_data(), dtype, {count});
  };
  const auto copy_of_input = [&] {
    View view = output(given.count());
    std::memcpy(results.back().mutable_data(), given.data(), given.bytes());
    return view;
  };
  std::vector<Future<void>> calls;
  for (const auto algorithm :
       {AlgorithmChoice::automatic, AlgorithmChoice::ring, AlgorithmChoice::direct}) {
    const CallOptions options{.algorithm = algorithm};
    calls.push_back(self.all_reduce("in place", copy_of_input(), Reduce::sum, options));
    calls.push_back(self.all_reduce("apart", input, output(rows * ranks), Reduce::mean, options));
  }
  calls.push_back(self.reduce_scatter("scatter", input, output(rows)));
  calls.push_back(self.all_gather("gather", input, output(rows * ranks * ranks)));
  calls.push_back(self.all_to_all("exchange", input, output(rows * ranks)));
  calls.push_back(self.broadcast("spread", copy_of_input(), 1));
  calls.push_back(self.send("pass", input, (self.rank() + 1) % self.ranks()));
  calls.push_back(
      self.receive("pass", output(rows * ranks), (self.rank() + self.ranks() - 1) % self.ranks()));
  for (const Future<void>& call : calls) call.get();
  return results;
}

TEST_CASE("collectives over shared memory give the bits that they give in one process") {
  const std::size_t processes = GENERATE(2, 3);
  const DType dtype = GENERATE(DType::f32, DType::bf16);
  // In an offer, in many short segments, and in several whole chunks.
  const auto [rows, tuning] = GENERATE(table<std::int64_t, CollectiveTuning>(
      {{5, {}},
       {211, {.least_slice_bytes = 24, .offered_bytes = 0, .network_segment_bytes = 40}},
       {90'001, {}}}));
  CAPTURE(processes, dtype, rows);
  std::vector<Results> expected(processes);
  std::vector<Results> found(processes);
  const auto record_in = [dtype, length = rows](std::vector<Results>& results) {
    return [=, &results](Replica& self) {
      results[self.rank()] = every_collective(self, dtype, length);
    };
  };
  {
    Runtime alone({.cpus = processes});
    alone.replicate(alone.devices(), record_in(expected)).get();
  }
  in_each_process(processes, tuning, [&](Runtime& runtime) {
    if (dtype == DType::bf16) return runtime.replicate(runtime.devices(), record_in(found)).get();
    Replica self = runtime.attach(runtime.devices(), runtime.process());
    record_in(found)(self);
  });
  for (std::size_t rank = 0; rank < processes; ++rank) {
    for (std::size_t call = 0; call < expected[rank].size(); ++call) {
      CAPTURE(rank, call);
      CHECK(same_bits(found[rank].at(call), expected[rank][call]));
    }
  }
}

TEST_CASE("a collective that nobody waits for ends in the background") {
  const bool has_callback = GENERATE(false, true);
  std::atomic<int> right = 0;
  in_each_process(2, {}, [&](Runtime& runtime) {
    Replica self = runtime.attach(runtime.devices(), runtime.process());
    for (const std::size_t count : {1, 300'000, 1, 300'000}) {
      std::vector<float> data(count, static_cast<float>(self.rank() + 1));
      const Future<void> sum = self.all_reduce("sum", data);
      if (has_callback) {
        const auto has_ended = std::make_shared<std::latch>(1);
        sum.on_ready([has_ended] { has_ended->count_down(); });
        has_ended->wait();
      }
      while (!sum.ready()) std::this_thread::yield();
      if (data == std::vector<float>(count, 3)) ++right;
    }
  });
  CHECK(right == 8);
}

TEST_CASE("a process that is killed among collectives is named, and its peer's memory let go") {
  const Job job(2);
  const int calls_first = GENERATE(0, 1, 7);
  const auto reduce_for_ever = [](Runtime& runtime, FunctionRef<void(int)> meanwhile) {
    Replica self = runtime.attach(runtime.devices(), runtime.process());
    for (int call = 0;; ++call) {
      std::vector<float> data(1 << 20);
      const Future<void> sum = self.all_reduce("sum", data);
      meanwhile(call);
      sum.get();
    }
  };
  const Child victim([&] {
    with_runtime(job, 1, {}, [&](Runtime& runtime) {
      reduce_for_ever(runtime, [&](int call) {
        if (call < calls_first) return;
        // Its first chunk has gone.
        const Link& link = *Engine::of(runtime).cluster().link();
        const std::uint64_t before = static_cast<std::uint64_t>(call) * (4 << 20);
        while (link.bytes_sent() < before + (64 << 10)) std::this_thread::yield();
        raise(SIGKILL);
      });
    });
  });
  const Status outcome = status_of([&] {
    with_runtime(job, 0, {}, [&](Runtime& runtime) { reduce_for_ever(runtime, [](int) {}); });
  });
  check_error(outcome, Code::unavailable, {"process 1", "has exited or been killed"});
}

TEST_CASE("a process that is killed on a standing channel is named, and no sum before is wrong") {
  const Job job(2);
  const CollectiveTuning patient{.standing_polls = 1 << 16};
  std::atomic<std::uint64_t> rounds = 0;
  const auto sum_for_ever = [&](Runtime& runtime, FunctionRef<void()> when_warm) {
    Replica self = runtime.attach(runtime.devices(), runtime.process());
    for (std::int64_t call = 0;; ++call) {
      std::vector<std::int64_t> data(1 + call % 3,
                                     call * static_cast<std::int64_t>(self.rank() + 1));
      self.all_reduce("sum", data).get();
      if (data != std::vector(data.size(), 3 * call)) throw Error(Code::internal, "a sum is wrong");
      rounds = Engine::of(runtime).rendezvous().boards().rounds();
      if (rounds >= 200) when_warm();
    }
  };
  const Child victim([&] {
    with_runtime(job, 1, patient, [&](Runtime& runtime) { sum_for_ever(runtime, [] {}); });
  });
  const Status outcome = status_of([&] {
    with_runtime(job, 0, patient, [&](Runtime& runtime) {
      sum_for_ever(runtime, [&] { kill(victim.id(), SIGKILL); });
    });
  });
  check_error(outcome, Code::unavailable, {"process 1", "has exited or been killed"});
  CHECK(rounds >= 200);
}

}  // namespace
}  // namespace rondo::test
