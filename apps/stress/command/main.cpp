// rondo-stress: plays one seed after another, until the count or the time is reached or one fails.

#include <fmt/core.h>
#include <oneapi/tbb/global_control.h>

#include <fstream>
#include <sstream>

#include "command/arguments.hpp"
#include "command/sentry.hpp"
#include "core/failure_log.hpp"
#include "examination.hpp"
#include "generator.hpp"
#include "healing/healing_trial.hpp"
#include "healing/membership_trial.hpp"
#include "jitter.hpp"
#include "passes/comparison.hpp"
#include "processes/careless_hosts.hpp"
#include "processes/threaded_hosts.hpp"
#include "program_file.hpp"
#include "program_trial.hpp"
#include "replicas/plot_examination.hpp"
#include "rondo/graph_file.hpp"
#include "standing/warm_trial.hpp"

namespace rondo::stress {
namespace {

constexpr double seconds_between_reports = 5;

std::string as_comment(const std::string& text) {
  std::string comment;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) comment += "# " + line + '\n';
  return comment;
}

class Campaign {
 public:
  explicit Campaign(const Arguments& arguments)
      : arguments_(arguments),
        // A pool has no more threads than there are cores, unless TBB's limit is raised.
        oversubscription_(tbb::global_control::max_allowed_parallelism, arguments.threads + 1),
        sentry_(arguments.replay_prefix(), to_duration(arguments.hang_seconds)) {}

  int run() {
    double reported = 0;
    for (std::uint64_t seed = arguments_.seed; !is_over(); ++seed, ++passed_) {
      if (plays("graphs") && !graphs_pass(seed)) return 1;
      if (plays("passes") && !passes_pass(seed)) return 1;
      if (plays("replicas") && !replicas_pass(seed)) return 1;
      if (plays("channels") && arguments_.is_threaded && !channels_pass(seed)) return 1;
      // Reading a program file takes as long as ten of the others.
      if (plays_sparsely("processes", seed, 16) && (!processes_pass(seed) || !hosts_pass(seed)))
        return 1;
      if (is_plain() && plays_sparsely("membership", seed, 16) && !membership_passes(seed))
        return 1;
      if (is_plain() && plays_sparsely("healing", seed, 256) && !healing_passes(seed)) return 1;
      if (elapsed() < reported + seconds_between_reports) continue;
      reported = elapsed();
      fmt::print(stderr, "{:.0f} s: {} seeds have passed\n", reported, passed_ + 1);
    }
    fmt::print("{}{} {} seeds from {} passed in {:.1f} s\n", coverage_.table(), passed_,
               arguments_.is_threaded ? "threaded" : "simulated", arguments_.seed, elapsed());
    return 0;
  }

 private:
  [[nodiscard]] double elapsed() const {
    return to_seconds(std::chrono::steady_clock::now() - start_);
  }

  [[nodiscard]] bool plays(std::string_view subject) const {
    return arguments_.subject == subject || arguments_.subject == "all";
  }

  [[nodiscard]] bool plays_sparsely(std::string_view subject, std::uint64_t seed,
                                    std::uint64_t one_in) const {
    return arguments_.subject == subject || (arguments_.subject == "all" && seed % one_in == 0);
  }

  [[nodiscard]] bool is_plain() const {
    return !arguments_.is_threaded && arguments_.cards == "none";
  }

  [[nodiscard]] bool is_over() const {
    return passed_ == arguments_.count || (arguments_.seconds && elapsed() >= *arguments_.seconds);
  }

  Mode mode_for(std::uint64_t seed) {
    const Mode schedules = [this, seed](std::uint64_t schedule, Submitters submitters) -> Setting {
      sentry_.begin(seed);
      // Only its own thread may touch a simulated engine, so the sentry is not shown one.
      if (!arguments_.is_threaded) return simulated(schedule, submitters);
      return {make_jittery_pool(schedule, arguments_.threads),
              [this](const std::shared_ptr<Engine>& engine) { sentry_.watch(engine); },
              {},
              true};
    };
    return on_cards(schedules, arguments_.cards == "real"        ? Cards::real
                               : arguments_.cards == "simulated" ? Cards::simulated
                                                                 : Cards::none);
  }

  bool graphs_pass(std::uint64_t seed) {
    const Scenario scenario = generate(seed);
    const auto violation = examine(scenario, seed, mode_for(seed), coverage_);
    if (!violation) return true;
    const std::string replay = announce(*violation, seed);
    Counterexample found{scenario, *violation};
    if (!arguments_.is_threaded) found = minimise(std::move(found), seed, mode_for(seed));
    save(fmt::format("stress-{}.yaml", seed),
         as_comment(found.violation.what()) + as_comment(replay) + program_text(found.scenario));
    return false;
  }

  bool passes_pass(std::uint64_t seed) try {
    compare_with_plain_graph(generate_tensor_program(seed), mix(seed, 8), mode_for(seed),
                             coverage_);
    return true;
  } catch (const Violation& violation) {
    const std::string replay = announce(violation, seed);
    save(fmt::format("stress-{}.yaml", seed),
         as_comment(violation.what()) + as_comment(replay) +
             format_graph(generate_tensor_program(seed).graph));
    return false;
  }

  bool processes_pass(std::uint64_t seed) try {
    check_across_processes(generate(seed), mode_for(seed)(mix(seed, 5), Submitters::callbacks),
                           seed, coverage_);
    return true;
  } catch (const Violation& violation) {
    const std::string replay = announce(violation, seed);
    save(fmt::format("stress-{}.yaml", seed),
         as_comment(violation.what()) + as_comment(replay) + program_text(generate(seed)));
    return false;
  }

  bool hosts_pass(std::uint64_t seed) try {
    check_careless_hosts(mode_for(seed)(mix(seed, 6), Submitters::callbacks), seed, coverage_);
    check_threaded_hosts(mode_for(seed)(mix(seed, 7), Submitters::callbacks), seed, coverage_);
    return true;
  } catch (const Violation& violation) {
    std::ignore = announce(violation, seed);
    return false;
  }

  bool channels_pass(std::uint64_t seed) try {
    check_standing_channels(mode_for(seed)(mix(seed, 9), Submitters::host).scheduler, seed,
                            coverage_);
    return true;
  } catch (const Violation& violation) {
    std::ignore = announce(violation, seed);
    return false;
  }

  bool membership_passes(std::uint64_t seed) try {
    sentry_.begin(seed);
    check_membership(seed, coverage_);
    return true;
  } catch (const Violation& violation) {
    std::ignore = announce(violation, seed);
    return false;
  }

  bool healing_passes(std::uint64_t seed) try {
    sentry_.begin(seed);
    if (!healing_programs_) healing_programs_.emplace();
    check_healing(*healing_programs_, seed, coverage_);
    return true;
  } catch (const Violation& violation) {
    std::ignore = announce(violation, seed);
    return false;
  }

  bool replicas_pass(std::uint64_t seed) {
    Plot plot = generate_plot(seed, arguments_.is_threaded);
    auto violation = examine(plot, seed, mode_for(seed), coverage_);
    if (!violation) return true;
    const std::string replay = announce(*violation, seed);
    if (!arguments_.is_threaded) minimise(plot, *violation, seed, mode_for(seed));
    save(fmt::format("stress-{}.txt", seed),
         fmt::format("{}\n{}\n{}", violation->what(), replay, describe(plot)));
    return false;
  }

  // What is known is printed first: a broken runtime may well crash while the scenario is shrunk.
  [[nodiscard]] std::string announce(const Violation& violation, std::uint64_t seed) const {
    std::string replay = fmt::format("replay it with: {}{}", arguments_.replay_prefix(), seed);
    fmt::print(stderr, "seed {}, after {} had passed: {}\n{}\n", seed, passed_, violation.what(),
               replay);
    return replay;
  }

  void save(const std::string& name, const std::string& text) const {
    const std::filesystem::path path = arguments_.folder / name;
    std::ofstream file(path);
    file << text;
    if (!file.flush()) throw std::runtime_error(fmt::format("cannot write {}", path.string()));
    fmt::print(stderr, "the scenario is in {}\n", path.string());
  }

  const Arguments& arguments_;
  tbb::global_control oversubscription_;
  // Scenarios drop failed futures on purpose, also after their runtime has ended.
  FailureLog unread_{Logger({}, LogLevel::off)};
  Sentry sentry_;
  Coverage coverage_;
  std::optional<HealingPrograms> healing_programs_;
  Instant start_ = std::chrono::steady_clock::now();
  std::uint64_t passed_ = 0;
};

}  // namespace
}  // namespace rondo::stress

int main(int count, char** words) try {
  using namespace rondo::stress;
  const auto parsed = parse_arguments(count, words);
  if (const int* status = std::get_if<int>(&parsed)) return *status;
  const auto& arguments = std::get<Arguments>(parsed);
  if (!arguments.prints_program) return Campaign(arguments).run();
  if (arguments.subject == "passes") {
    fmt::print("{}", rondo::format_graph(generate_tensor_program(arguments.seed).graph));
    return 0;
  }
  if (arguments.subject != "replicas") fmt::print("{}", program_text(generate(arguments.seed)));
  if (arguments.subject == "replicas" || arguments.subject == "all")
    fmt::print("{}", as_comment(describe(generate_plot(arguments.seed, arguments.is_threaded))));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "rondo-stress: %s\n", error.what());
  return 1;
}
