// Going on with fewer processes or members. Threads stand in for the processes.

#include <latch>

#include "program/healing/device_shares.hpp"
#include "random.hpp"
#include "rondo/ops.hpp"
#include "support/scratch.hpp"
#include "threads.hpp"
#include "worlds.hpp"

namespace rondo::test {
namespace {

using Ranks = std::vector<std::size_t>;

Ranks lost_ranks_of(const Status& status) {
  return {status.lost_ranks().begin(), status.lost_ranks().end()};
}

// Over the members, of 2 to the power of their devices' numbers.
Future<void> sum_devices(Runtime& runtime, std::atomic<int>& sum) {
  return runtime.replicate(runtime.devices(), [&sum](Replica& self) {
    std::array bits{1 << self.device().index};
    self.all_reduce("bits", bits).get();
    sum = bits[0];
  });
}

TEST_CASE("survivors are told the lost ranks, and shrink as often as processes end") {
  const Scratch scratch;
  const Ranks first_ranks{0, 1};
  check_all_ok(in_threads(4, [&](std::size_t own) {
    auto runtime = std::make_unique<Runtime>(
        RuntimeOptions{.cpus = 6,
                       .threads = 1,
                       .membership = Membership{folder_store(scratch.path()), own, 4},
                       .devices_per_process = {2, 1, 1, 2}});
    std::atomic<int> sum = 0;
    sum_devices(*runtime, sum).get();
    // Process 0 ends first, and then the one that has become process 0.
    for (const auto& [leaver, lost, rest] :
         {std::tuple(0U, first_ranks, 0b111100), std::tuple(1U, Ranks{0}, 0b111000)}) {
      if (own == leaver) return;
      const Device kept = cpu(own == 3 ? 4 : static_cast<int>(own) + 1);
      const Value local = runtime->value(Tensor::scalar(7.F), kept) + 1.F;
      const Status failure = sum_devices(*runtime, sum).wait();
      expect(failure.code() == Code::unavailable, "the code");
      expect(lost_ranks_of(failure) == lost, "the lost ranks");
      std::unique_ptr<Runtime> smaller = runtime->shrink();
      expect(local.get().elements<float>()[0] == 8, "a value of the old runtime");
      expect(smaller->process() == own - leaver - 1, "the new number");
      expect(smaller->process_of(kept) == smaller->process(), "the own device");
      runtime = std::move(smaller);
      sum_devices(*runtime, sum).get();
      expect(sum == rest, "the sum of those that are left");
    }
  }));
}

TEST_CASE("a process that does not come to shrink is left out, and is told so when it does") {
  const Scratch scratch;
  std::latch all_have_met(3);
  std::latch others_have_shrunk(2);
  const std::vector<Status> outcomes = in_threads(3, [&](std::size_t own) {
    Runtime runtime({.cpus = 3,
                     .threads = 1,
                     .membership = Membership{folder_store(scratch.path()), own, 3},
                     .peer_timeout = std::chrono::seconds(3)});
    // A shrink fails the calls that other processes still have pending.
    all_have_met.arrive_and_wait();
    if (own == 1) others_have_shrunk.wait();
    const Status shrunk = status_of([&] {
      std::atomic<int> sum = 0;
      sum_devices(*runtime.shrink(), sum).get();
      expect(sum == 0b101, "the sum of those that are left");
    });
    if (own != 1) others_have_shrunk.count_down();
    if (!shrunk.ok()) throw Error(shrunk);
  });
  check_all_ok({outcomes[0], outcomes[2]});
  check_error(outcomes[1], Code::unavailable, {"has gone on without this process"});
}

TEST_CASE("a runtime that is alone shrinks to another like it, but not in a callback") {
  Runtime runtime({.cpus = 2});
  CHECK(runtime.shrink()->devices() == runtime.devices());
  check_error(runtime.submit(cpu(0), [&] { std::ignore = runtime.shrink(); }).wait(),
              Code::failed_precondition, {"shrink blocks"});
  const World world = world_of(2, {.cpus = 2});
  check_error(status_of([&] { std::ignore = world[0].shrink(); }), Code::unimplemented, {"store"});
}

TEST_CASE("a killed process's ranks come with the error of any kind of call") {
  const World world = world_of(3, {.cpus = 6});
  world.network().kill(1, 0);
  std::ignore = world[1].agree({});
  for (const std::size_t process : {0U, 2U}) {
    Runtime& runtime = world[process];
    std::atomic<int> sum = 0;
    std::array one{1.F};
    Replica self = runtime.attach(runtime.devices(), 2 * process);
    for (const Status& failure :
         {runtime.agree({}).wait(), sum_devices(runtime, sum).wait(),
          self.all_reduce("a", one).wait(), status_of([&] {
            std::ignore = all_reduce(replica_id(runtime, runtime.devices())).get(2 * process);
          })}) {
      CAPTURE(failure.message());
      CHECK(lost_ranks_of(failure) == Ranks{2, 3});
    }
  }
  CHECK(Status(Code::unavailable, "a disk").lost_ranks().empty());
}

TEST_CASE("members leave as they run out of data, and the rest go on") {
  stress::Random random(18);
  for (int round = 0; round < 8; ++round) {
    std::vector<std::int64_t> batches(random.between(1, 7));
    for (std::int64_t& count : batches) count = random.between(0, 5);
    const World world = world_of(random.between(1, 3), {.cpus = batches.size()});
    std::vector<std::int64_t> steps(batches.size());
    const auto train = [&](Replica& self) {
      std::int64_t& step = steps[self.rank()];
      std::optional<Group> active = self.group();
      while (
          (active = self.stay_if("stays", step < batches[self.rank()], {.group = active}).get())) {
        std::array bits{1 << self.rank()};
        self.all_reduce("bits", bits, Reduce::sum, {.group = active}).get();
        for (std::size_t rank = 0; rank < batches.size(); ++rank)
          expect((bits[0] >> rank & 1) == (step < batches[rank] ? 1 : 0), "who has taken part");
        ++step;
      }
    };
    for (const Future<void>& replicas : replicate_everywhere(world, train)) replicas.get();
    CHECK(steps == batches);
  }
}

TEST_CASE("survivors share the devices in the proportions that they were given") {
  const auto shares = [](std::vector<ProcessId> members, const Ranks& given) {
    return device_shares({.members = std::move(members), .founders = 3}, given);
  };
  CHECK(shares({0, 1, 2}, {0, 3, 1}) == Ranks{0, 3, 1});
  CHECK(shares({0, 2}, {0, 3, 1}) == Ranks{0, 4});
  CHECK(shares({0, 2, 3}, {0, 3, 1}) == Ranks{0, 1, 3});
  CHECK(shares({1, 2}, {3, 4, 2}) == Ranks{6, 3});
  CHECK(shares({0}, {0, 3, 1}).empty());
  CHECK(shares({0, 1}, {}).empty());
}

}  // namespace
}  // namespace rondo::test
