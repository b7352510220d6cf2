#include "standing/warm_trial.hpp"

#include <fmt/core.h>

#include <atomic>
#include <deque>
#include <thread>

#include "core/same_bits.hpp"
#include "processes/world.hpp"
#include "rondo/replica.hpp"
#include "runtime/engine.hpp"
#include "standing/rounds.hpp"
#include "violation.hpp"

namespace rondo::stress {
namespace {

// Sums of these are exact in every dtype and order.
std::int64_t warm_element(std::size_t round, std::size_t rank, std::int64_t place) {
  return static_cast<std::int64_t>(mix(mix(round, rank), static_cast<std::uint64_t>(place)) >> 48);
}

Tensor warm_tensor(const TensorType& type, FunctionRef<std::int64_t(std::int64_t)> element_at) {
  Tensor tensor(type.dtype, type.shape);
  const auto fill = [&]<class T>(T /*zero*/) {
    std::int64_t place = 0;
    for (T& element : tensor.mutable_elements<T>()) element = static_cast<T>(element_at(place++));
  };
  if (type.dtype == DType::f32) fill(0.0F);
  if (type.dtype == DType::f64) fill(0.0);
  if (type.dtype == DType::i32) fill(std::int32_t{0});
  if (type.dtype == DType::i64) fill(std::int64_t{0});
  return tensor;
}

Tensor warm_answer(const WarmCall& call, std::size_t round, std::size_t rank, std::size_t ranks) {
  const auto count = static_cast<std::int64_t>(ranks);
  TensorType type = call.type;
  std::int64_t first = 0;
  if (call.kind == CollectiveKind::all_gather) type.shape[0] *= count;
  if (call.kind == CollectiveKind::reduce_scatter) {
    const std::int64_t rows = call.type.shape[0];
    const auto own = static_cast<std::int64_t>(rank);
    type.shape[0] = rows / count + (own < rows % count ? 1 : 0);
    first = (own * (rows / count) + std::min(own, rows % count)) * call.type.shape.count() / rows;
  }
  return warm_tensor(type, [&](std::int64_t place) {
    if (call.kind == CollectiveKind::broadcast) return warm_element(round, call.root, place);
    const std::int64_t each = call.type.shape.count();
    if (call.kind == CollectiveKind::all_gather)
      return warm_element(round, static_cast<std::size_t>(place / each), place % each);
    std::int64_t total = 0;
    for (std::size_t giver = 0; giver < ranks; ++giver) {
      const std::int64_t term = warm_element(round, giver, first + place);
      total = call.reduce == Reduce::sum ? total + term : std::max(total, term);
    }
    return total;
  });
}

// One member's part in one round.
struct WarmPart {
  const WarmCall* call = nullptr;
  Tensor input;
  Tensor output;
  std::optional<Status> outcome;
  bool was_on_board = false;
  std::atomic<bool> is_over = false;
};

class WarmTrial {
 public:
  WarmTrial(std::shared_ptr<Scheduler> scheduler, std::uint64_t seed, CollectiveTuning tuning)
      : scenario_(generate_warm_scenario(seed)),
        world_(seed, std::move(scheduler), options_of(scenario_), with_polls(tuning), {},
               std::vector<std::uint32_t>(scenario_.processes)) {
    for (std::size_t index = 0; index < scenario_.rounds.size(); ++index) {
      for (std::size_t rank = 0; rank < scenario_.ranks; ++rank) prepare(index, rank);
    }
    const Meeting meeting{.group = world_[0].devices()};
    for (std::size_t process = 0; process < world_.size(); ++process) {
      Engine& engine = Engine::of(world_[process]);
      boards_.push_back(
          engine.rendezvous().board_for(meeting, Span::of(meeting, engine.spread()).get()));
      if (!boards_.back()) throw Violation("no board", "the processes of one host should have one");
    }
  }

  void play() {
    const Group all = world_[0].devices();
    std::vector<Future<void>> teams;
    std::vector<std::jthread> threads;
    const auto body = [this](Replica& self) { play_member(self); };
    for (std::size_t process = 0; scenario_.is_on_fibers && process < world_.size(); ++process)
      teams.push_back(world_[process].replicate(all, body));
    // A thread that attached after an abort would start afresh.
    std::deque<Replica> attached;
    for (std::size_t rank = 0; !scenario_.is_on_fibers && rank < scenario_.ranks; ++rank)
      attached.push_back(world_[process_of(rank)].attach(all, rank));
    threads.reserve(attached.size());
    for (Replica& self : attached) threads.emplace_back(body, std::ref(self));
    threads.clear();
    for (const Future<void>& team : teams) std::ignore = team.wait();
  }

  void check(Coverage& coverage) {
    for (std::size_t index = 0; index < scenario_.rounds.size(); ++index) {
      for (std::size_t rank = 0; rank < scenario_.ranks; ++rank) check_part(index, rank);
      const WarmFault fault = scenario_.rounds[index].fault;
      if (index > 0 && part(index - 1, 0).was_on_board)
        coverage.count(Section::warm_channels, name_of(fault));
    }
  }

 private:
  static std::vector<RuntimeOptions> options_of(const WarmScenario& scenario) {
    return {scenario.processes,
            {.cpus = scenario.ranks, .threads = scenario.ranks, .log_level = LogLevel::off}};
  }
  [[nodiscard]] CollectiveTuning with_polls(CollectiveTuning tuning) const {
    tuning.standing_polls = scenario_.polls;
    return tuning;
  }
  [[nodiscard]] std::size_t process_of(std::size_t rank) const {
    return world_[0].process_of(world_[0].devices()[rank]);
  }
  WarmPart& part(std::size_t index, std::size_t rank) {
    return parts_[index * scenario_.ranks + rank];
  }

  void prepare(std::size_t index, std::size_t rank) {
    const WarmRound& round = scenario_.rounds[index];
    WarmPart& own = parts_.emplace_back();
    const bool is_odd = round.fault == WarmFault::mismatch && rank == round.culprit;
    own.call = is_odd ? &round.odd_call : &round.call;
    own.input = warm_tensor(own.call->type,
                            [&](std::int64_t place) { return warm_element(index, rank, place); });
    const bool is_in_place = own.call->kind == CollectiveKind::broadcast ||
                             (own.call->kind == CollectiveKind::all_reduce && round.is_in_place);
    const TensorType result = warm_answer(*own.call, index, rank, scenario_.ranks).type();
    own.output = is_in_place ? own.input : warm_tensor(result, [](std::int64_t) { return -1; });
  }

  Future<void> start(Replica& self, std::size_t index) {
    const WarmRound& round = scenario_.rounds[index];
    WarmPart& own = part(index, self.rank());
    const bool shares = round.fault == WarmFault::shared_memory && self.rank() == round.culprit;
    Tensor& written = part(index, (self.rank() + (shares ? 1 : 0)) % scenario_.ranks).output;
    const ConstView input(own.input.data(), own.input.dtype(), own.input.shape());
    const View output(written.mutable_data(), written.dtype(), written.shape());
    const WarmCall& call = *own.call;
    const CallOptions options{.algorithm = call.algorithm, .description = call.description};
    switch (call.kind) {
      case CollectiveKind::all_reduce:
        return self.all_reduce(round.key, input, output, call.reduce, options);
      case CollectiveKind::broadcast:
        return self.broadcast(round.key, output, call.root, options);
      case CollectiveKind::all_gather:
        return self.all_gather(round.key, input, output, options);
      case CollectiveKind::reduce_scatter:
        return self.reduce_scatter(round.key, input, output, call.reduce, options);
      default:
        return self.barrier(round.key, options);
    }
  }

  void play_member(Replica& self) {
    const std::size_t rank = self.rank();
    const std::shared_ptr<Board>& board = boards_[process_of(rank)];
    std::optional<Future<void>> started_early;
    for (std::size_t index = 0; index < scenario_.rounds.size(); ++index) {
      const WarmRound& round = scenario_.rounds[index];
      const WarmFault own_fault = rank == round.culprit ? round.fault : WarmFault::none;
      if (own_fault >= WarmFault::abort) return die(self, index);
      if (own_fault == WarmFault::late) std::this_thread::sleep_for(std::chrono::microseconds(30));
      if (round.fault == WarmFault::cancel && rank == (round.culprit + 1) % scenario_.ranks)
        await(self, part(index, round.culprit));
      std::optional<Future<void>> call = std::exchange(started_early, std::nullopt);
      if (own_fault == WarmFault::reordered) started_early = start(self, index + 1);
      const std::uint64_t rounds_before = board->rounds(rank);
      if (!call) call = start(self, index);
      WarmPart& own = part(index, rank);
      own.was_on_board = board->rounds(rank) > rounds_before && call->ready();
      if (own_fault == WarmFault::cancel || own_fault == WarmFault::racing_cancel) call->cancel();
      own.outcome = call->wait();
      own.is_over = true;
    }
  }

  static void await(Replica& self, const WarmPart& other) {
    while (!other.is_over) {
      self.yield();
      std::this_thread::yield();
    }
  }

  void die(Replica& self, std::size_t index) {
    // The round before must not be what fails.
    for (std::size_t rank = 0; rank < scenario_.ranks; ++rank) await(self, part(index - 1, rank));
    const WarmFault fault = scenario_.rounds[index].fault;
    if (fault == WarmFault::abort) self.abort({Code::out_of_range, "the injected cause"});
    if (fault != WarmFault::killed) return;
    world_.network().kill(process_of(self.rank()), 0);
    // The process dies at its next message, which an abort sends.
    self.abort({Code::unavailable, "it has died"});
  }

  void check_part(std::size_t index, std::size_t rank) {
    const WarmRound& round = scenario_.rounds[index];
    const WarmPart& own = part(index, rank);
    const auto violation = [&](std::string_view kind, std::string_view detail) {
      return Violation(kind, fmt::format("round {} ({}), rank {}: {}", index, name_of(round.fault),
                                         rank, detail));
    };
    if (round.fault >= WarmFault::abort && rank == round.culprit) return;
    if (!own.outcome) throw violation("hang", "it has no outcome");
    const Status& outcome = *own.outcome;
    const Code expected = code_of(index);
    if (outcome.ok() && expected != Code::ok) throw violation("missing error", name_of(expected));
    if (outcome.code() != expected) throw violation("unexpected error", outcome.message());
    if (expected == Code::invalid_argument &&
        outcome.message().find("key \"" + round.key + '"') == std::string::npos) {
      throw violation("unexpected error", outcome.message());
    }
    if (outcome.ok() &&
        !same_bits(own.output, warm_answer(round.call, index, rank, scenario_.ranks)))
      throw violation("wrong result", "it is not the serial evaluator's");
  }

  Code code_of(std::size_t index) {
    switch (scenario_.rounds[index].fault) {
      case WarmFault::mismatch:
      case WarmFault::shared_memory:
        return Code::invalid_argument;
      case WarmFault::cancel:
        return Code::cancelled;
      case WarmFault::racing_cancel:
        return part(index, 0).outcome.value_or(Status()).ok() ? Code::ok : Code::cancelled;
      case WarmFault::abort:
        return Code::out_of_range;
      case WarmFault::early_return:
        return Code::failed_precondition;
      case WarmFault::killed:
        return Code::unavailable;
      default:
        return Code::ok;
    }
  }

  WarmScenario scenario_;
  std::deque<WarmPart> parts_;
  World world_;
  /// By process.
  std::vector<std::shared_ptr<Board>> boards_;
};

}  // namespace

void check_standing_channels(std::shared_ptr<Scheduler> scheduler, std::uint64_t seed,
                             Coverage& coverage, CollectiveTuning tuning) try {
  WarmTrial trial(std::move(scheduler), seed, tuning);
  trial.play();
  trial.check(coverage);
} catch (const Error& error) {
  throw Violation("unexpected error", error.what());
}

}  // namespace rondo::stress
