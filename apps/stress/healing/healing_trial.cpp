#include "healing/healing_trial.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "healing/simulated_view.hpp"
#include "healing/story.hpp"

namespace rondo::stress {
namespace {

constexpr std::size_t most_views = 16;

class MapStore final : public Store {
 public:
  void set(const std::string& key, const std::string& value) override {
    values_.try_emplace(key, value);
  }
  std::optional<std::string> get(const std::string& key,
                                 std::chrono::duration<double> /*timeout*/) override {
    const auto found = values_.find(key);
    return found != values_.end() ? std::optional(found->second) : std::nullopt;
  }

 private:
  std::map<std::string, std::string> values_;
};

// What a view's members bring to it, by which its start is judged.
struct Inheritance {
  /// The runs of a state that they are sure to have whole.
  std::int64_t sure_runs = 0;
  /// The runs of the latest state that one of them has besides a later one.
  std::optional<std::int64_t> snapshot_runs;
  bool lacks_variable = false;
  bool has_file = false;
  bool has_started = false;
};

class HealingTrial {
 public:
  HealingTrial(const HealingPrograms& programs, std::uint64_t seed, Coverage& coverage)
      : random_(mix(seed, hash_text("healing"))),
        job_{programs.pick(random_),
             random_,
             coverage,
             {std::make_shared<MapStore>(), "job"},
             {.peer_timeout = std::chrono::seconds(1), .has_launcher = !random_.one_in(3)}},
        view_(JobView::first(random_.between(2, random_.pick({3, 4, 5})))) {
    job_.faults_left = random_.pick({1, 2, 2, 3});
    for (const ProcessId id : view_.members)
      job_.processes.emplace_back(JobMember(job_.record, view_, id, ""));
    if (random_.one_in(4)) {
      job_.first_shares.resize(view_.founders);
      for (std::size_t rank = 0; rank < program().program.devices().size(); ++rank)
        ++random_.pick(job_.first_shares);
    }
    // Files take far longer than all the rest.
    const bool saves = random_.one_in(program().sole_holders.empty() ? 24 : 2);
    const bool has_metrics = !program().metrics.empty() && (saves || random_.one_in(4));
    if (saves || has_metrics) folder_.emplace();
    if (saves) job_.options.checkpoint = {folder_->path() / "saved", random_.pick({0, 3, 3, 5})};
    if (has_metrics) job_.options.metrics_file = folder_->path() / "metrics.csv";
    job_.story =
        fmt::format("\n  {}, {} a launcher, {} a checkpoint", program().name,
                    job_.rules.has_launcher ? "with" : "without", saves ? "with" : "without");
  }

  void play(const MemoryTampering& tamper) {
    while (view_.number < most_views) {
      const Inheritance inheritance = take_stock();
      for (const ProcessId id : view_.members) {
        if (tamper && view_.number > 0) tamper(*job_.processes[id].memory);
      }
      job_.story += fmt::format("\n  view {} has {}", view_.number, view_.members);
      SimulatedView simulated(job_, view_);
      simulated.play();
      if (simulated.has_started()) check_start(inheritance, simulated.handed_runs());
      const std::optional<JobView> next = job_.record.view(view_.number + 1);
      if (!next) throw Violation("needless ending", "all the processes have stopped");
      // A process that is gone holds no lock.
      for (const ProcessId id : view_.members) {
        if (!next->place_of(id)) job_.processes[id].memory->lock.reset();
      }
      if (next->ending) return check_ending(inheritance, next->ending->status);
      has_lost_one_ = has_lost_one_ || !next->losses.empty();
      view_ = *next;
    }
    throw Violation("endless job", "it keeps changing its view");
  }

  [[nodiscard]] const std::string& story() const noexcept { return job_.story; }

 private:
  [[nodiscard]] const HealingProgram& program() const noexcept { return job_.program; }

  [[nodiscard]] Inheritance take_stock() const {
    Inheritance stock;
    stock.has_file = job_.options.checkpoint && exists(job_.options.checkpoint->path);
    std::vector<Device> missing = program().sole_holders;
    for (const ProcessId id : view_.members) {
      const SimulatedProcess& process = job_.processes[id];
      for (const Device device : process.devices) std::erase(missing, device);
      stock.has_started = stock.has_started || process.has_started;
      std::int64_t kept = process.handed_runs;
      if (const auto& states = process.memory->holdings.states; states.size() > 1) {
        kept = std::max(kept, std::ranges::min(states, {}, &HeldState::runs).runs);
        stock.snapshot_runs = std::max(kept, stock.snapshot_runs.value_or(0));
      }
      if (!has_lost_one_ || (program().sole_holders.empty() && !process.devices.empty()))
        stock.sure_runs = std::max(stock.sure_runs, kept);
    }
    stock.lacks_variable = has_lost_one_ && !missing.empty();
    return stock;
  }

  void check_start(const Inheritance& stock, std::optional<std::int64_t> runs) {
    job_.story += fmt::format("\n  it had started from {} runs in memory", runs.value_or(0));
    if (runs.value_or(0) < stock.sure_runs) {
      throw Violation("lost work",
                      fmt::format("the job goes back to {} runs, though all had kept {}",
                                  runs.value_or(0), stock.sure_runs));
    }
    if (view_.number == 0) return;
    job_.coverage.count(Section::healing_restarts, !runs && stock.has_file ? "a checkpoint"
                                                   : runs.value_or(0) == 0 ? "the start"
                                                   : runs == stock.snapshot_runs
                                                       ? "a snapshot"
                                                       : "the latest state");
  }

  void check_ending(const Inheritance& stock, const Status& status) const {
    if (status.ok()) return check_files();
    const auto says = [&](const char* words) {
      return status.message().find(words) != std::string::npos;
    };
    if (stock.lacks_variable && !stock.has_file && says("variable \"own\" on cpu:") &&
        says("there is no checkpoint"))
      return job_.coverage.count(Section::healing_endings, "without a variable");
    // Newcomers that are left alone cannot know that the file is their job's.
    if (!stock.has_started && stock.has_file && says("exists already"))
      return job_.coverage.count(Section::healing_endings, "with only newcomers");
    throw Violation("needless ending", status.message());
  }

  void check_files() const {
    const ProgramRunOptions& options = job_.options;
    if (options.metrics_file && timeless_metrics(*options.metrics_file) != program().metrics)
      throw Violation("wrong metrics", timeless_metrics(*options.metrics_file));
    if (options.checkpoint) {
      if (!exists(options.checkpoint->path)) throw Violation("wrong checkpoint", "there is none");
      const ProgramResult resumed = program().run_undisturbed(
          {.checkpoint = {{.path = options.checkpoint->path, .resumes = true}}});
      if (const std::optional<std::string> wrong = program().difference(resumed))
        throw Violation("wrong checkpoint", *wrong);
    }
    job_.coverage.count(Section::healing_endings,
                        view_.number > 0 ? program().name : "before any fault");
  }

  Random random_;
  std::optional<TemporaryFolder> folder_;
  SimulatedJob job_;
  JobView view_;
  bool has_lost_one_ = false;
};

}  // namespace

void check_healing(const HealingPrograms& programs, std::uint64_t seed, Coverage& coverage,
                   const MemoryTampering& tamper) {
  HealingTrial trial(programs, seed, coverage);
  try {
    trial.play(tamper);
  } catch (const Violation& violation) {
    throw with_story(violation, trial.story());
  } catch (const Error& error) {
    throw Violation("unexplained failure", error.what() + trial.story());
  }
}

}  // namespace rondo::stress
