#include "cluster/heartbeats.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <set>

#include "cluster/link.hpp"
#include "processes/simulated_network.hpp"
#include "simulator.hpp"
#include "support/catch.hpp"

namespace rondo::test {
namespace {

using namespace std::chrono_literals;

// The links of a job, with no runtimes over them, on a simulated network and clock.
class Links {
 public:
  static constexpr Duration timeout = 800ms;
  static constexpr Duration beat = timeout / Heartbeats::beats_a_timeout;
  /// Silence is found by the second beat after the timeout, and the news takes a moment.
  static constexpr Duration time_to_name = timeout + 2 * beat + 20ms;

  Links(std::uint64_t seed, std::size_t processes)
      : clock_(stress::make_simulator(seed, stress::Submitters::host)),
        network_(std::make_shared<stress::SimulatedNetwork>(seed, processes, 64)),
        losses_(processes) {
    const Group devices = Group::of_cpus(1);
    for (std::size_t own = 0; own < processes; ++own) {
      spreads_.emplace_back(devices, own, processes, std::span<const std::size_t>());
      links_.emplace_back(*clock_, network_->connect(own, *clock_), spreads_[own], timeout)
          .start({[](std::size_t, std::string_view) {}, [](std::size_t) {},
                  [this, own](const Status& cause) { losses_[own] = cause; }});
    }
  }

  Link& operator[](std::size_t process) { return links_[process]; }
  stress::SimulatedNetwork& network() { return *network_; }

  void pass(Duration time) {
    Promise<void> passed([] {}, clock_);
    const Future<void> future = passed.future();
    clock_->call_at(clock_->now() + time, [&] { passed.set_value(); });
    future.get();
  }

  /// The process whose silence has made that one give up.
  [[nodiscard]] std::optional<std::size_t> named_by(std::size_t process) const {
    if (losses_[process].ok()) return std::nullopt;
    check_error(losses_[process], Code::unavailable, {"has not answered"});
    return std::stoul(std::string(losses_[process].message()).substr(sizeof "process"));
  }
  [[nodiscard]] bool is_any_lost() const { return !std::ranges::all_of(losses_, &Status::ok); }

  /// The most that a process sends in the time of one beat.
  std::size_t most_heartbeats() {
    std::ignore = network_->take_traffic();
    pass(10 * beat);
    const stress::Traffic traffic = network_->take_traffic();
    return (std::ranges::max(traffic.sent, {}, &stress::Traffic::Sent::heartbeats).heartbeats + 9) /
           10;
  }

 private:
  std::shared_ptr<Scheduler> clock_;
  std::shared_ptr<stress::SimulatedNetwork> network_;
  std::vector<Status> losses_;
  std::deque<Spread> spreads_;
  std::deque<Link> links_;
};

Processes first_processes(std::size_t count) {
  Processes all;
  while (all.size() < count) all.push_back(static_cast<std::uint32_t>(all.size()));
  return all;
}

// Takes `count` of them out: any, or some in a row as when a host goes.
std::set<std::size_t> take_some(Processes& from, std::size_t count, stress::Random& random) {
  const bool is_in_a_row = random.one_in(2);
  std::set<std::size_t> taken;
  for (std::size_t place = random.below(from.size()); taken.size() < count;) {
    place = is_in_a_row ? place % from.size() : random.below(from.size());
    taken.insert(from[place]);
    from.erase(from.begin() + static_cast<std::ptrdiff_t>(place));
  }
  return taken;
}

TEST_CASE("neighbours are few and mutual, and include the next that remains") {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    stress::Random random(seed);
    Processes remaining = first_processes(2 + random.below(70));
    take_some(remaining, random.below(remaining.size() - 1), random);
    for (std::size_t place = 0; place < remaining.size(); ++place) {
      const std::uint32_t own = remaining[place];
      const Processes neighbours = neighbours_of(own, remaining);
      REQUIRE(static_cast<double>(neighbours.size()) <= 2 * std::log2(remaining.size()));
      REQUIRE(std::ranges::count(neighbours, remaining[(place + 1) % remaining.size()]) == 1);
      REQUIRE(std::ranges::all_of(neighbours, [&](std::uint32_t other) {
        return other != own && std::ranges::count(neighbours_of(other, remaining), own) == 1;
      }));
    }
  }
  CHECK(neighbours_of(3, {3}).empty());
}

TEST_CASE("an idle process beats only to its neighbours, also after others have left") {
  Links links(1, 64);
  links.pass(Links::beat / 2);
  CHECK(links.most_heartbeats() == 11);
  for (std::size_t process = 0; process < 64; ++process) {
    if (process % 4 != 1) links[process].leave();
  }
  links.pass(4 * Links::beat);
  CHECK(links.most_heartbeats() == 7);
  CHECK_FALSE(links.is_any_lost());
}

TEST_CASE("nobody is blamed while processes send to any others, and leave at any time") {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    CAPTURE(seed);
    stress::Random random(seed);
    Processes remaining = first_processes(8 + random.below(25));
    Links links(seed, remaining.size());
    while (remaining.size() > 3) {
      for (const std::size_t process : take_some(remaining, random.below(3), random))
        links[process].leave();
      for (const std::size_t process : remaining) {
        if (const std::size_t to = random.pick(remaining); to != process)
          links[process].send(to, "x");
      }
      links.pass(std::chrono::microseconds(random.between(1, 300'000)));
    }
    links.pass(2 * Links::timeout);
    REQUIRE_FALSE(links.is_any_lost());
  }
}

TEST_CASE("all name a frozen process in time, however many have frozen or left") {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    stress::Random random(seed);
    Processes remaining = first_processes(2 + random.below(40));
    Links links(seed, remaining.size());
    const Processes everyone = remaining;
    const std::set<std::size_t> frozen =
        take_some(remaining, random.one_in(2) ? 1 : 1 + random.below(remaining.size() - 1), random);
    // Those that watch a frozen process leave, just before it freezes.
    for (const std::size_t watcher : neighbours_of(*frozen.begin(), everyone)) {
      if (seed % 2 == 0 && remaining.size() > 1 && std::erase(remaining, watcher) > 0)
        links[watcher].leave();
    }
    links.pass(std::chrono::milliseconds(random.between(10, 300)));
    for (const std::size_t process : frozen) links.network().cut_off(process);
    links.pass(Links::timeout - 10ms);
    for (const std::size_t process : remaining) REQUIRE_FALSE(links.named_by(process));
    links.pass(Links::time_to_name - Links::timeout + 10ms);
    for (const std::size_t process : remaining)
      REQUIRE(frozen.contains(links.named_by(process).value_or(process)));
  }
}

TEST_CASE("each side of a partition names a process of the other in time") {
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    CAPTURE(seed);
    stress::Random random(seed);
    const std::size_t processes = 2 + random.below(40);
    Links links(seed, processes);
    Processes near = first_processes(processes);
    const std::set<std::size_t> far = take_some(near, 1 + random.below(processes - 1), random);
    links.pass(std::chrono::milliseconds(random.between(0, 300)));
    for (const std::size_t one : near) {
      for (const std::size_t other : far) {
        links.network().sever(one, other);
        links.network().sever(other, one);
      }
    }
    links.pass(Links::time_to_name);
    for (std::size_t process = 0; process < processes; ++process)
      REQUIRE(far.contains(links.named_by(process).value_or(process)) != far.contains(process));
  }
}

TEST_CASE("a message that is lost between two that are not neighbours is noticed") {
  REQUIRE(std::ranges::count(neighbours_of(2, first_processes(16)), 7) == 0);
  Links links(1, 16);
  links.network().sever(2, 7);
  links.pass(2 * Links::timeout);
  CHECK_FALSE(links.is_any_lost());
  links[2].send(7, "lost");
  links.pass(Links::time_to_name);
  for (std::size_t process = 0; process < 16; ++process) CHECK(links.named_by(process) == 7);
}

TEST_CASE("a process that freezes among its farewells is named by one that has had none") {
  Links links(1, 16);
  links.network().sever(2, 7);
  links[2].leave();
  links.pass(Links::beat / 2);
  links.network().cut_off(2);
  links.pass(Links::time_to_name + Links::beat);
  CHECK(links.named_by(7) == 2);
}

TEST_CASE("a process that leaves gives up on any that does not answer its farewell") {
  Links links(1, 16);
  links.network().sever(7, 2);
  links[2].leave();
  links.pass(Links::time_to_name);
  CHECK(links.named_by(2) == 7);
  CHECK(links[2].is_over());
}

TEST_CASE("simulated processes have windows only with the others of their host") {
  const auto clock = stress::make_simulator(1, stress::Submitters::host);
  const auto network =
      std::make_shared<stress::SimulatedNetwork>(1, 3, 64, std::vector<std::uint32_t>{0, 1, 0});
  const std::array ends{network->connect(0, *clock), network->connect(1, *clock),
                        network->connect(2, *clock)};
  ends[0]->window_of(2)[Network::window_bytes - 1] = std::byte{7};
  CHECK(ends[2]->window_of(2)[Network::window_bytes - 1] == std::byte{7});
  CHECK(ends[2]->window_of(0)[Network::window_bytes - 1] == std::byte{0});
  CHECK(ends[0]->window_of(1) == nullptr);
  CHECK(ends[1]->window_of(1) == nullptr);
}

}  // namespace
}  // namespace rondo::test
