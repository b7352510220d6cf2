// A job heals by starting over in a new runtime: its processes agree on a view, connect, and hand
// each other the program's state. A loss during any of that only leads to a further view.

#include <condition_variable>
#include <thread>

#include "cluster/job/environment.hpp"
#include "cluster/job/memory_store.hpp"
#include "cluster/job/secret.hpp"
#include "cluster/membership/view_change.hpp"
#include "core/fail.hpp"
#include "core/outcome.hpp"
#include "core/text.hpp"
#include "program/healing/device_shares.hpp"
#include "program/healing/next_move.hpp"
#include "program/schedule/execution.hpp"
#include "program/schedule/graph_set.hpp"
#include "rondo/launcher.hpp"
#include "runtime/job_services.hpp"

namespace rondo::detail {
namespace {

JobMember find_place(const std::shared_ptr<Store>& store, const HealingOptions& options) {
  const std::optional<JobRecord> record = JobRecord::find(store);
  const std::optional<JobView> first = record ? record->view(0) : std::nullopt;
  if (!first) fail(Code::not_found, "there is no job to join in the store that RONDO_STORE names");
  if (options.child)
    return {*record, *first, static_cast<ProcessId>(options.child->id), secret_in_environment()};
  const JobView latest = latest_view(*record, *first);
  if (latest.ending) fail(Code::failed_precondition, "the job that was to be joined has ended");
  if (const std::string theirs = record->share_options(options.shared_options);
      theirs != options.shared_options) {
    fail(Code::failed_precondition,
         "the job has {}, but this process {}; give it the job's options", theirs,
         options.shared_options);
  }
  return {*record, latest, record->claim_id(latest, draw_token()), secret_in_environment()};
}

std::optional<JobMember> first_place(const HealingOptions& options) {
  if (options.child)
    return find_place(std::make_shared<MemoryStore>(Descriptor(options.child->store)), options);
  if (!options.joins) return std::nullopt;
  const std::filesystem::path folder = folder_in_environment();
  if (folder.empty())
    refuse(
        "--join needs the job's RONDO_STORE in the environment, and its RONDO_JOB if it has one");
  return find_place(folder_store(folder), options);
}

void watch_for_newcomers(const std::stop_token& closing, const JobMember& member,
                         const std::stop_source& regroup) {
  constexpr std::chrono::milliseconds time_between_looks{100};
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never_notified;
  const auto is_ready = [&](ProcessId id) { return member.record().is_ready(id); };
  for (bool has_one = false; !has_one && !closing.stop_requested();) {
    // A store that fails only keeps newcomers out.
    std::ignore = status_of([&] {
      has_one = std::ranges::any_of(member.record().applicants(member.view()), is_ready);
    });
    if (has_one) std::stop_source(regroup).request_stop();
    never_notified.wait_for(lock, closing, time_between_looks, [&] { return has_one; });
  }
}

}  // namespace

class HealingJob::State {
 public:
  explicit State(HealingOptions options)
      : options_(std::move(options)),
        rules_{to_duration(options_.peer_timeout.count()), options_.min_processes,
               options_.child.has_value()},
        member_(first_place(options_)) {}

  Status get_ready(const std::function<Program()>& load) {
    if (!member_ || member_->view().place_of(member_->id())) return status_of(load);
    const Status outcome = status_of([&] {
      const Program program = load();
      GraphSet::preload(*ProgramDefinition::of(program), *memory_, options_.stop);
      member_->await_admission(rules_.peer_timeout, options_.stop);
    });
    if (!outcome.ok()) withdraw(outcome);
    return {};
  }

  void run(const std::function<void()>& attempt) {
    while (!member_ || !member_->view().ending) {
      has_started_here_ = false;
      const Status outcome = status_of(attempt);
      watch_ = {};
      if (!member_) return end(outcome, true);
      const NextMove move = next_move(member_->view(), member_->place(), outcome,
                                      link() != nullptr && link()->is_lost(), has_started_here_);
      if (move == NextMove::end_job) return end(outcome, true);
      if (move == NextMove::withdraw) withdraw(outcome);
      change_view(outcome);
    }
    // To a process that joins, any failure before its own start is a refusal.
    if (!options_.joins) has_started_ = member_->view().ending->has_started;
    end(member_->view().ending->status, false);
  }

  Runtime& start(RuntimeOptions options) {
    runtime_.reset();
    if (member_) {
      options.membership = member_->membership();
      options.is_alone = false;
      options.devices_per_process = device_shares(member_->view(), options.devices_per_process);
    }
    runtime_ = std::make_unique<Runtime>(options);
    is_first_ = runtime_->process() == 0;
    std::optional<JobMember>& runtimes_member = cluster().member();
    if (!member_ && runtimes_member) {
      member_ = runtimes_member;
      if (runtime_->process() == 0) {
        member_->record().share_options(options_.shared_options);
        member_->record().publish(member_->view());
      }
    }
    runtimes_member = member_;
    return *runtime_;
  }

  Future<ProgramResult> run_program(const Program& program, ProgramRunOptions options) {
    const std::stop_source regroup;
    memory_->regroup = regroup.get_token();
    memory_->can_outlive_loss = !options_.child || options_.has_replacements ||
                                runtime_->processes() > options_.min_processes;
    names_.clear();
    for (std::size_t place = 0; member_ && place < runtime_->processes(); ++place) {
      names_.push_back(
          process_name(member_->view().members[place], cluster().spread().devices_of(place)));
    }
    const PreparedProgram prepared =
        prepare_program(program, *runtime_, std::move(options), member_ ? memory_ : nullptr);
    prepared.agreed.get();
    has_started_ = has_started_here_ = true;
    // No other thread uses the store until the attempt has ended.
    if (member_ && runtime_->process() == 0)
      watch_ = std::jthread(watch_for_newcomers, *member_, regroup);
    return prepared.start();
  }

  [[nodiscard]] const JobMember& member() const { return member_.value(); }
  [[nodiscard]] bool must_tell() const noexcept { return must_tell_; }
  [[nodiscard]] bool has_started() const noexcept { return has_started_; }

 private:
  [[nodiscard]] Cluster& cluster() const noexcept { return JobServices(*runtime_).cluster(); }
  [[nodiscard]] Link* link() const noexcept { return runtime_ ? cluster().link() : nullptr; }

  void change_view(const Status& cause) {
    must_tell_ = true;
    const std::size_t admitted = member_->view().admitted.size();
    member_->change_view(rules_,
                         {.cause = cause,
                          .has_started_here = has_started_here_,
                          .has_started = has_started_,
                          .names = std::exchange(names_, {})},
                         link());
    const JobView& view = member_->view();
    if (options_.child) options_.child->wake_launcher();
    if (view.ending || member_->place() != 0 || !options_.report) return;
    std::string news = to_string(view.losses);
    for (const ProcessId id : std::span(view.admitted).subspan(admitted))
      news += fmt::format("{}process {} joins", news.empty() ? "" : "; ", id);
    options_.report(fmt::format("{}; the job goes on with {} process{}",
                                news.empty() ? cause.message() : news, view.members.size(),
                                view.members.size() == 1 ? "" : "es"));
  }

  [[noreturn]] void withdraw(const Status& cause) {
    must_tell_ = true;
    member_->record().note_gone(member_->id(), "could not join: " + cause.message());
    throw_after_runtime(cause);
  }

  // `is_common` says whether the other processes have come to the same outcome.
  void end(const Status& outcome, bool is_common) {
    must_tell_ = !options_.child && (!is_common || is_first_);
    if (member_ && is_common) member_->end_job({outcome, has_started_});
    if (options_.child) options_.child->wake_launcher();
    if (!outcome.ok()) throw_after_runtime(outcome);
    runtime_.reset();
  }

  // A runtime that ends during a throw does not wait long for the other processes.
  [[noreturn]] void throw_after_runtime(const Status& cause) {
    const std::unique_ptr<Runtime> ending = std::move(runtime_);
    throw Error(cause);
  }

  HealingOptions options_;
  MembershipRules rules_;
  /// None for a job that cannot heal, and until its processes have first met.
  std::optional<JobMember> member_;
  std::shared_ptr<RunMemory> memory_ = std::make_shared<RunMemory>();
  std::unique_ptr<Runtime> runtime_;
  /// See `Setback`.
  std::vector<std::string> names_;
  bool has_started_here_ = false;
  bool has_started_ = false;
  bool is_first_ = true;
  bool must_tell_ = true;
  std::jthread watch_;
};

HealingJob::HealingJob(HealingOptions options)
    : state_(std::make_unique<State>(std::move(options))) {}
HealingJob::~HealingJob() = default;

Status HealingJob::get_ready(const std::function<Program()>& load) {
  return state_->get_ready(load);
}
void HealingJob::run(const std::function<void()>& attempt) { state_->run(attempt); }
Runtime& HealingJob::start(RuntimeOptions options) { return state_->start(std::move(options)); }

Future<ProgramResult> HealingJob::run_program(const Program& program, ProgramRunOptions options) {
  return state_->run_program(program, std::move(options));
}

std::size_t HealingJob::process() const { return state_->member().place(); }
std::size_t HealingJob::processes() const { return state_->member().view().members.size(); }
bool HealingJob::must_tell() const noexcept { return state_->must_tell(); }
bool HealingJob::has_started() const noexcept { return state_->has_started(); }

}  // namespace rondo::detail
