#include "replicas/plot_examination.hpp"

#include <fmt/core.h>

#include "core/hash.hpp"
#include "lowering.hpp"
#include "replicas/verdicts.hpp"
#include "runtime/engine.hpp"

namespace rondo::stress {
namespace {

using namespace std::chrono_literals;

// Taking anything away changes every later choice, so a smaller plot gets several chances.
constexpr std::uint64_t schedules_a_candidate = 32;

class PlotTrial {
 public:
  PlotTrial(const Plot& plot, const Setting& setting)
      : theatre_{plot, Lowering(plot.stage).groups(), setting.scheduler, setting.rig,
                 start_runtime(plot.stage, setting, {.threads = plot.threads})},
        memory_(Engine::of(*theatre_.runtime).memory().shared_from_this()) {}

  ~PlotTrial() {
    for (Performance& performance : performances_) performance.disband();
    theatre_.runtime.reset();
  }

  void play(Coverage& coverage) {
    for (std::size_t step = 0; step < theatre_.plot.steps.size(); ++step) {
      in_step(step, [&] {
        Performance& performance = performances_.emplace_back(theatre_, step);
        performance.play();
        judge(performance, coverage);
        if (theatre_.runtime) check_leftovers(performance);
      });
    }
    theatre_.runtime.reset();
    for (std::size_t step = 0; step < performances_.size(); ++step) {
      in_step(step, [&] {
        for (const auto& rank_calls : performances_[step].rank_calls())
          std::ranges::for_each(rank_calls, &RankCall::check_aftermath);
      });
    }
  }

 private:
  static void in_step(std::size_t step, FunctionRef<void()> work) try {
    work();
  } catch (const Violation& violation) {
    const char* const detail = violation.what() + violation.kind().size();
    throw Violation(violation.kind(), fmt::format("step {}{}", step, detail));
  }

  void check_leftovers(const Performance& performance) {
    if (const std::size_t instances = count_instances(*theatre_.runtime); instances > 0)
      throw Violation("leftover instances", fmt::format("the rendezvous holds {}", instances));
    const auto holds_feed = [](const auto& rank_calls) {
      return std::ranges::any_of(rank_calls, &RankCall::is_feed_held);
    };
    // The thread that settled a future lets go of it a moment later.
    for (Duration time = 20us;
         memory_->bytes_in_use() > 0 || std::ranges::any_of(performance.rank_calls(), holds_feed);
         time *= 2) {
      if (time > 8s) throw Violation("leftover memory", "a tensor or a borrowed feed is held");
      pause(*theatre_.runtime, time);
    }
  }

  Theatre theatre_;
  std::shared_ptr<Memory> memory_;
  std::deque<Performance> performances_;
};

void take_away(Step& step, std::size_t index) {
  step.collectives[index].parts.clear();
  std::erase_if(step.moves, [&](const Move& move) { return move.collective == index; });
  for (Collective& collective : step.collectives) {
    for (Part& part : collective.parts) {
      if (part.after == index) part.after.reset();
    }
  }
}

}  // namespace

std::optional<Violation> examine(const Plot& plot, std::uint64_t seed, const Mode& mode,
                                 Coverage& coverage) try {
  const Setting setting = mode(mix(seed, 4), Submitters::host);
  PlotTrial(plot, setting).play(coverage);
  setting.rig.check_leftovers();
  return std::nullopt;
} catch (const Violation& violation) {
  return violation;
} catch (const Error& error) {
  return Violation("unexpected error", error.what());
}

Plot shrink(Plot plot, FunctionRef<bool(const Plot&)> still_fails) {
  const auto attempt = [&](const auto& change) {
    Plot candidate = plot;
    change(candidate.steps);
    if (still_fails(candidate)) plot = std::move(candidate);
  };
  for (auto step = std::ssize(plot.steps) - 1; step >= 0; --step)
    attempt([&](auto& steps) { steps.erase(steps.begin() + step); });
  for (std::size_t step = 0; step < plot.steps.size(); ++step) {
    for (std::size_t index = plot.steps[step].collectives.size(); index-- > 0;) {
      if (!plot.steps[step].is_essential(index))
        attempt([&](auto& steps) { take_away(steps[step], index); });
    }
    attempt([&](auto& steps) {
      std::erase_if(steps[step].moves,
                    [](const Move& move) { return move.kind == Move::Kind::pause; });
    });
  }
  return plot;
}

void minimise(Plot& plot, Violation& violation, std::uint64_t seed, const Mode& mode) {
  Coverage uncounted;
  plot = shrink(plot, [&](const Plot& candidate) {
    for (std::uint64_t schedule = 0; schedule < schedules_a_candidate; ++schedule) {
      const auto found = examine(candidate, seed + schedule, mode, uncounted);
      if (!found || found->kind() != violation.kind()) continue;
      violation = *found;
      return true;
    }
    return false;
  });
}

}  // namespace rondo::stress
