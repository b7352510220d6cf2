#include "processes/threaded_hosts.hpp"

#include <fmt/core.h>

#include <array>
#include <atomic>
#include <deque>
#include <optional>
#include <thread>
#include <utility>

#include "processes/world.hpp"
#include "random.hpp"
#include "rondo/ops.hpp"
#include "violation.hpp"

namespace rondo::stress {
namespace {

constexpr std::size_t sums_a_round = 3;

struct ThreadRound {
  enum class ThreadMistake : std::uint8_t { none, swapped, thrown, thrown_locally };

  ThreadMistake mistake = ThreadMistake::none;
  /// The process that makes it, and the sum before which it throws.
  std::size_t process = 0;
  std::size_t sum = 0;
  bool ends_with_agree = false;
  /// Whether no throw since the last `agree` can have touched it.
  bool is_in_step = true;
};

struct Script {
  bool is_named = true;
  std::vector<ThreadRound> rounds;
};

Script script_of(Random& random) {
  using ThreadMistake = ThreadRound::ThreadMistake;
  Script script;
  bool is_in_step = true;
  for (std::int64_t left = random.between(2, 5); left > 0; --left) {
    ThreadRound round{
        .mistake = random.pick({ThreadMistake::none, ThreadMistake::none, ThreadMistake::swapped,
                                ThreadMistake::thrown, ThreadMistake::thrown_locally}),
        .process = random.below(2),
        .sum = random.below(sums_a_round),
        .ends_with_agree = left == 1 || random.one_in(2)};
    round.is_in_step = is_in_step && round.mistake <= ThreadMistake::swapped;
    is_in_step = round.is_in_step || round.ends_with_agree;
    script.rounds.push_back(round);
  }
  return script;
}

std::int64_t term_of(std::size_t process, std::size_t thread, std::size_t round, std::size_t sum) {
  return static_cast<std::int64_t>(mix(mix(process, thread), mix(round, sum)) >> 24);
}

// What one thread of one process does.
class HostThread {
 public:
  HostThread(Runtime& runtime, std::size_t thread, const Script& script)
      : runtime_(runtime), thread_(thread), script_(script) {}

  [[nodiscard]] bool is_done() const { return next_round_ == script_.rounds.size(); }

  void play_round() {
    const std::size_t index = next_round_++;
    const ThreadRound& round = script_.rounds[index];
    const bool errs = round.process == runtime_.process();
    if (script_.is_named) runtime_.name_thread(fmt::format("thread {}", thread_));
    try {
      for (std::size_t place = 0; place < sums_a_round; ++place) {
        const bool is_swapped = errs && round.mistake == ThreadRound::ThreadMistake::swapped;
        add_up(index, is_swapped ? sums_a_round - 1 - place : place,
               errs && place == round.sum ? round.mistake : ThreadRound::ThreadMistake::none);
      }
    } catch (const Error& error) {
      if (round.is_in_step && script_.is_named) surprise_ = error.status();
    }
    if (round.ends_with_agree) agreement_ = runtime_.agree({});
  }

  // A careful host reads its results before it goes on.
  void await_round() {
    if (agreement_) std::ignore = agreement_->wait();
    for (const Value& value : std::exchange(awaited_, {})) std::ignore = value.future().wait();
  }

  void check(Coverage& coverage) {
    if (!surprise_.ok()) throw Violation("unexplained failure", surprise_.message());
    for (const Sum& sum : sums_) {
      const std::string name = fmt::format("process {}, thread {}, round {}, sum {}",
                                           runtime_.process(), thread_, sum.round, sum.place);
      const Status status = sum.value.future().wait();
      coverage.count(Section::hosts,
                     status.ok() ? "got an eager sum" : "were refused an eager sum");
      if (!status.ok() && sum.must_succeed)
        throw Violation("failed clean step", name + ": " + status.message());
      if (!status.ok()) continue;
      std::int64_t expected = 0;
      for (std::size_t process = 0; process < runtime_.processes(); ++process)
        expected -= term_of(process, thread_, sum.round, sum.place);
      for (int fetch = 0; fetch < 2; ++fetch) {
        Tensor fetched = sum.value.get(runtime_.process());
        if (std::exchange(fetched.mutable_elements<std::int64_t>()[0], 0) != expected)
          throw Violation("wrong result", name + " is not the sum of its own terms");
      }
    }
  }

 private:
  struct Sum {
    std::size_t round = 0;
    std::size_t place = 0;
    bool must_succeed = false;
    Value value;
  };

  void add_up(std::size_t round, std::size_t place, ThreadRound::ThreadMistake mistake) {
    const auto call = [&](const char* op, const Value& input, bool throws) {
      Site site;
      site.source.line = place + 1;
      return call_op(op, {input}, throws ? Attributes{{"misspelt", true}} : Attributes{}, site)[0];
    };
    buffer_.mutable_elements<std::int64_t>()[0] =
        term_of(runtime_.process(), thread_, round, place);
    if (mistake == ThreadRound::ThreadMistake::thrown_locally)
      call("Neg", runtime_.value(buffer_, runtime_.devices()[runtime_.process()]), true);
    const Value term = runtime_.value(buffer_, runtime_.devices());
    buffer_.mutable_elements<std::int64_t>()[0] = 0;
    // A later round that is out of step fails what is still pending, at its `agree`.
    const bool is_safe = script_.is_named && script_.rounds[round].is_in_step &&
                         script_.rounds[round].ends_with_agree;
    sums_.push_back(
        {round, place, is_safe,
         call("AllReduce", call("Neg", term, mistake == ThreadRound::ThreadMistake::thrown),
              false)});
    if (is_safe) awaited_.push_back(sums_.back().value);
  }

  Runtime& runtime_;
  std::size_t thread_;
  const Script& script_;
  std::size_t next_round_ = 0;
  Tensor buffer_{DType::i64, {}};
  std::vector<Sum> sums_;
  Values awaited_;
  std::optional<Future<void>> agreement_;
  Status surprise_;
};

void count_mistakes(const Script& script, Coverage& coverage) {
  constexpr std::array<std::string_view, 4> names{"made a round of eager calls",
                                                  "swapped eager calls", "caught an eager error",
                                                  "caught an error of their own"};
  if (!script.is_named) coverage.count(Section::hosts, "left a thread unnamed");
  for (const ThreadRound& round : script.rounds)
    coverage.count(Section::hosts, names.at(static_cast<std::size_t>(round.mistake)));
}

// The threads of a round all live at once. On a real pool they also make their calls at once. The
// simulator takes one at a time, in an order that the seed picks.
void play_round(std::vector<HostThread*> hosts, bool is_at_once, Random& random) {
  random.shuffle(hosts);
  std::atomic<std::size_t> started = 0;
  std::atomic<std::size_t> played = 0;
  const auto await = [](const std::atomic<std::size_t>& count, std::size_t least) {
    for (std::size_t seen = count; seen < least; seen = count) count.wait(seen);
  };
  std::vector<std::jthread> threads;
  threads.reserve(hosts.size());
  for (std::size_t turn = 0; turn < hosts.size(); ++turn) {
    threads.emplace_back([&, turn] {
      ++started;
      started.notify_all();
      await(started, hosts.size());
      if (!is_at_once) await(played, turn);
      hosts[turn]->play_round();
      ++played;
      played.notify_all();
      await(played, hosts.size());
    });
  }
  threads.clear();
  for (HostThread* const host : hosts) host->await_round();
}

}  // namespace

void check_threaded_hosts(const Setting& setting, std::uint64_t seed, Coverage& coverage) try {
  static const OpRegistry registry = OpRegistry::builtin();
  Random random(seed);
  const auto processes = static_cast<std::size_t>(random.between(2, 3));
  std::vector<Script> scripts(static_cast<std::size_t>(random.between(1, 3)));
  const bool are_named = !random.one_in(8);
  for (Script& script : scripts) {
    script = script_of(random);
    script.is_named = are_named;
    count_mistakes(script, coverage);
  }
  const RuntimeOptions options{.cpus = processes, .log_level = LogLevel::off, .registry = registry};
  const World world(seed, setting.scheduler, std::vector(processes, options));
  std::deque<HostThread> hosts;
  for (std::size_t index = 0; index < processes * scripts.size(); ++index) {
    const std::size_t thread = index / processes;
    hosts.emplace_back(world[index % processes], thread, scripts[thread]);
  }
  while (true) {
    std::vector<HostThread*> playing;
    for (HostThread& host : hosts) {
      if (!host.is_done()) playing.push_back(&host);
    }
    if (playing.empty()) break;
    play_round(std::move(playing), setting.is_real_time, random);
  }
  for (HostThread& host : hosts) host.check(coverage);
} catch (const Error& error) {
  throw Violation("unexpected error", error.what());
}

}  // namespace rondo::stress
