#include "processes/careless_hosts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <mutex>

#include "processes/fanouts.hpp"
#include "processes/world.hpp"
#include "rondo/replica.hpp"
#include "violation.hpp"

namespace rondo::stress {
namespace {

using namespace std::chrono_literals;
using Elements = std::vector<std::int32_t>;

constexpr std::int32_t reused = -7;

enum class HostOp : std::uint8_t { ring, direct, broadcast, gather, shift, send };
enum class Mistake : std::uint8_t { none, overlap, mismatch, short_stall, long_stall };

// One member's memory for one call.
class Buffers {
 public:
  Buffers(Elements given, std::size_t output_count)
      : input(std::move(given)), output(output_count) {}

  // A callback and a wait may both come to it.
  void reuse() {
    const std::lock_guard lock(mutex_);
    if (std::exchange(is_reused_, true)) return;
    result = output.empty() ? input : output;
    std::ranges::fill(input, reused);
    std::ranges::fill(output, reused);
  }
  [[nodiscard]] bool was_written_late() const {
    const auto is_other = [](std::int32_t element) { return element != reused; };
    return std::ranges::any_of(input, is_other) || std::ranges::any_of(output, is_other);
  }

  Elements input;
  /// Empty for a call in place.
  Elements output;
  Elements result;

 private:
  std::mutex mutex_;
  bool is_reused_ = false;
};

struct Round {
  std::size_t number = 0;
  HostOp op = HostOp::ring;
  Mistake mistake = Mistake::none;
  std::string key;
  std::size_t count = 0;
  /// All, or else the sender and the receiver, in the order in which they call.
  std::vector<std::size_t> members;
};

class CarelessHosts {
 public:
  CarelessHosts(const Setting& setting, std::uint64_t seed, std::deque<Buffers>& buffers)
      : random_(seed),
        is_real_time_(setting.is_real_time),
        processes_(2 + random_.below(random_.pick<std::size_t>({2, 2, 8}))),
        ranks_(processes_ + random_.below(3)),
        buffers_(buffers),
        world_(random_.bits(), setting.scheduler,
               std::vector(processes_, RuntimeOptions{.cpus = ranks_,
                                                      .log_level = LogLevel::error,
                                                      .peer_timeout = timeout()}),
               {.offered_bytes = random_.pick<std::size_t>({0, 0, 64}),
                .network_segment_bytes = random_.pick<std::size_t>({40, 400}),
                .vote_fanout = random_fanout(random_)}) {
    for (std::size_t rank = 0; rank < ranks_; ++rank) {
      const Group& all = world_[0].devices();
      replicas_.push_back(world_[world_[0].process_of(all[rank])].attach(all, rank));
    }
  }

  void play(Coverage& coverage) {
    for (std::size_t number = 0, rounds = 2 + random_.below(5); number < rounds; ++number) {
      const Round round = choose_round(number);
      play_round(round, coverage);
      if (round.mistake == Mistake::long_stall) return;
    }
  }

 private:
  [[nodiscard]] Duration timeout() const { return is_real_time_ ? 20s : 200ms; }

  Round choose_round(std::size_t number) {
    Round round{.number = number,
                .op = static_cast<HostOp>(random_.below(6)),
                .mistake = static_cast<Mistake>(random_.below(is_real_time_ ? 4 : 5)),
                .key = random_.one_in(4) ? fmt::format("step {}", number) : "again",
                .count = 1 + random_.below(random_.pick<std::size_t>({8, 60}))};
    for (std::size_t rank = 0; rank < ranks_; ++rank) round.members.push_back(rank);
    random_.shuffle(round.members);
    if (round.op == HostOp::send) round.members.resize(2);
    return round;
  }

  static Elements given_by(const Round& round, std::size_t rank) {
    Elements elements(round.count);
    for (std::size_t place = 0; place < round.count; ++place)
      elements[place] = static_cast<std::int32_t>(mix(mix(round.number, rank), place) >> 44);
    return elements;
  }

  [[nodiscard]] Elements expected_by(const Round& round, std::size_t rank) const {
    if (round.op == HostOp::shift) return given_by(round, (rank + ranks_ - 1) % ranks_);
    if (round.op == HostOp::broadcast || round.op == HostOp::send)
      return given_by(round, round.members[0]);
    Elements result(round.op == HostOp::gather ? 0 : round.count);
    for (std::size_t giver = 0; giver < ranks_; ++giver) {
      const Elements given = given_by(round, giver);
      round.op == HostOp::gather
          ? void(result.insert(result.end(), given.begin(), given.end()))
          : void(std::ranges::transform(result, given, result.begin(), std::plus()));
    }
    return result;
  }

  Future<void> call(const Round& round, std::size_t rank, Buffers& own) {
    Replica& self = replicas_[rank];
    const bool is_wrong = round.mistake == Mistake::mismatch && rank == round.members[0];
    const View input(own.input.data(), is_wrong ? DType::f32 : DType::i32,
                     {static_cast<std::int64_t>(round.count)});
    switch (round.op) {
      case HostOp::ring:
        return self.all_reduce(round.key, input);
      case HostOp::direct:
        return self.all_reduce(round.key, input, Reduce::sum,
                               {.algorithm = AlgorithmChoice::direct});
      case HostOp::broadcast:
        return self.broadcast(round.key, input, round.members[0]);
      case HostOp::gather:
        return self.all_gather(round.key, input, own.output);
      case HostOp::shift:
        return self.shift(round.key, input, own.output);
      case HostOp::send:
        break;
    }
    return rank == round.members[0] ? self.send(round.key, input, round.members[1])
                                    : self.receive(round.key, input, round.members[0]);
  }

  // The first member's call is in flight, since no other has been made.
  void overlap(const Round& round, Buffers& busy) {
    const std::size_t culprit = round.members[0];
    const std::size_t partner = round.members[1];
    Elements sent{1};
    const std::span<std::int32_t> target =
        std::span(busy.input).subspan(random_.below(round.count), 1);
    for (const Future<void>& extra : {replicas_[culprit].receive("extra", target, partner),
                                      replicas_[partner].send("extra", sent, culprit)}) {
      const Status outcome = extra.wait();
      if (outcome.ok()) throw Violation("missing error", "an overlap was accepted");
      if (outcome.message().find("overlaps") == std::string::npos)
        throw Violation("unexpected error", outcome.message());
    }
  }

  void play_round(const Round& round, Coverage& coverage) {
    const std::size_t first = buffers_.size();
    std::vector<Future<void>> futures;
    for (const std::size_t rank : round.members) {
      Buffers& own = buffers_.emplace_back(given_by(round, rank),
                                           round.op == HostOp::gather  ? round.count * ranks_
                                           : round.op == HostOp::shift ? round.count
                                                                       : 0);
      futures.push_back(call(round, rank, own));
      futures.back().on_ready([&own] { own.reuse(); });
      if (round.mistake == Mistake::overlap && futures.size() == 1) {
        overlap(round, own);
        coverage.count(Section::hosts, "went on after an overlap");
      }
    }
    if (round.mistake >= Mistake::short_stall) {
      pause(world_[0], std::chrono::nanoseconds(random_.between(500, 1000) << random_.below(12)));
      world_.stall(random_.below(processes_),
                   round.mistake == Mistake::long_stall ? 3 * timeout() : Duration(2ms));
    }
    for (std::size_t index = 0; index < futures.size(); ++index) {
      const Status outcome = futures[index].wait();
      if (!futures[index].ready()) throw Violation("hang", "a call across processes has not ended");
      buffers_[first + index].reuse();
      judge(round, round.members[index], outcome, buffers_[first + index], coverage);
    }
    // Whatever the sleeper had begun is now carried out.
    if (round.mistake == Mistake::long_stall) pause(world_[0], 4 * timeout());
  }

  void judge(const Round& round, std::size_t rank, const Status& outcome, const Buffers& own,
             Coverage& coverage) const {
    const std::string name = fmt::format("round {}, rank {}", round.number, rank);
    if (outcome.ok() && round.mistake == Mistake::mismatch) throw Violation("missing error", name);
    if (outcome.ok()) {
      if (own.result != expected_by(round, rank)) throw Violation("wrong result", name);
      return coverage.count(Section::hosts, "reused a buffer at once");
    }
    if (round.mistake == Mistake::mismatch && outcome.code() == Code::invalid_argument)
      return coverage.count(Section::hosts, "went on after a mismatch");
    if (round.mistake == Mistake::long_stall && outcome.code() == Code::unavailable)
      return coverage.count(Section::hosts, "gave up on a stalled peer");
    throw Violation("unexpected error", fmt::format("{}: {}", name, outcome.message()));
  }

  Random random_;
  bool is_real_time_;
  std::size_t processes_;
  std::size_t ranks_;
  std::deque<Buffers>& buffers_;
  World world_;
  std::deque<Replica> replicas_;
};

}  // namespace

void check_careless_hosts(const Setting& setting, std::uint64_t seed, Coverage& coverage) try {
  std::deque<Buffers> buffers;
  CarelessHosts(setting, seed, buffers).play(coverage);
  if (std::ranges::any_of(buffers, &Buffers::was_written_late))
    throw Violation("late write", "a buffer was written to after its future had settled");
} catch (const Error& error) {
  throw Violation("unexpected error", error.what());
}

}  // namespace rondo::stress
