#include "program/checkpoint/checkpointer.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/outcome.hpp"
#include "files/atomic_file.hpp"
#include "program/checkpoint/save.hpp"
#include "runtime/process/pooling.hpp"

namespace rondo {
namespace {

enum class Topics : std::uint8_t { pauses = 1, last_snapshot, handover, saves };

std::uint64_t scope_of(std::uint64_t scope, Topics topics) {
  return mix(scope, static_cast<std::uint64_t>(topics));
}

bool may_heal(const RunMemory* memory, const Runtime& runtime) {
  return memory != nullptr && memory->can_outlive_loss && runtime.processes() > 1;
}

PauseRules pause_rules(const ProgramRunOptions& options, const RunMemory* memory,
                       const Runtime& runtime) {
  return {.has_checkpoint = options.checkpoint.has_value(),
          .every = options.checkpoint ? options.checkpoint->every : 0,
          .may_heal = may_heal(memory, runtime),
          .stop = options.checkpoint ? options.stop : std::stop_token(),
          .regroup = memory != nullptr ? memory->regroup : std::stop_token()};
}

// A snapshot that only a signal needs gets a sixteenth of the memory. One that saves or healing
// need gets a quarter, which the processes of a host share.
std::size_t most_snapshot_bytes(const JobServices& services, bool is_needed) {
  const Spread& spread = services.cluster().spread();
  const std::uint32_t host = spread.host_of(static_cast<std::uint32_t>(spread.process()));
  const auto neighbours = static_cast<std::size_t>(std::ranges::count_if(
      spread.everyone(), [&](std::uint32_t process) { return spread.host_of(process) == host; }));
  return services.memory_limit() / (is_needed ? std::min<std::size_t>(4 * neighbours, 16) : 16);
}

// An output that a checkpoint has brought may be of devices that are no longer there.
bool spans_processes(const SavedOutput& output, const Cluster& cluster) {
  const auto is_there = [&](Device device) {
    return cluster.devices().rank_of(device).has_value();
  };
  return std::ranges::all_of(output.devices, is_there) &&
         cluster.spread().processes_of(output.devices).size() > 1;
}

// The outputs and the sent values that no second process has.
Slots unshared_tensors(SavedProgram& program, const Cluster& cluster) {
  Slots slots;
  for (auto& [name, graph] : program.graphs) {
    for (SavedOutput* output : graph.all_outputs()) {
      if (output->copies.size() < output->devices.size() && spans_processes(*output, cluster))
        continue;
      for (Tensor& copy : output->copies) slots.push_back(&copy);
    }
  }
  for (SavedBacklog& backlog : program.backlogs) {
    for (Tensor& value : backlog.values) slots.push_back(&value);
  }
  return slots;
}

}  // namespace

Checkpointer::Checkpointer(const ProgramDefinition& program, std::span<GraphRunner> graphs,
                           Runtime& runtime, const ProgramRunOptions& options, std::uint64_t scope,
                           RunMemory* memory, MetricsFile* metrics)
    : program_(program),
      options_(options.checkpoint),
      runtime_(runtime),
      services_(runtime),
      stop_(stop_of_loading(options, memory)),
      scope_(scope),
      memory_(memory),
      metrics_(metrics),
      exchange_(services_.cluster(), scope_of(scope, Topics::pauses)),
      state_(program, graphs, runtime, options_.has_value()),
      pauses_(program, state_, exchange_, services_.scheduler(),
              pause_rules(options, memory, runtime)),
      snapshot_(services_.scheduler(), state_.written()) {
  if (!options_) return;
  if (options_->every < 0) refuse("a checkpoint cannot be saved every {} steps", options_->every);
  if (const double grace = options_->grace.count(); !(grace >= 0))
    refuse("a checkpoint's grace cannot be {} s", grace);
  if (!exchange_.is_first()) return;
  if (memory_ != nullptr) lock_ = std::move(memory_->lock);
  if (!lock_) lock_ = std::make_shared<const CheckpointLock>(options_->path, services_.job_name());
  // Hours of training must not end at a path that was never writable.
  const AtomicFile trial(options_->path);
}

std::string Checkpointer::summary() const {
  return (options_ ? fmt::format("saving every {} steps", options_->every) : "no checkpoint") +
         (memory_ != nullptr ? ", healing" : "");
}

Future<void> Checkpointer::find_start() {
  Vote own;
  HandedState handover;
  try {
    if (memory_ != nullptr) {
      const Future<HandedState> handed =
          hand_over(program_, services_.cluster(), scope_of(scope_, Topics::handover), *memory_);
      handover = co_await handed;
    }
    WireWriter(own.payload).put_text(find_own_start(handover));
    WireWriter(own.payload)
        .put(!options_ || exchange_.is_first() || CheckpointLock::is_visible(options_->path));
    if (metrics_ != nullptr && memory_ != nullptr && exchange_.is_first())
      own.payload += metrics_->text();
  } catch (...) {
    own.status = caught_status();
  }
  const Future<std::vector<Vote>> gathered = exchange_.confer(own);
  const std::vector<Vote> votes = co_await gathered;
  std::vector<WireReader> rests =
      check_same_texts(votes, {"process {0} has another checkpoint ({2}) than process 0 ({1})"});
  for (std::size_t process = 0; process < rests.size(); ++process) {
    if (rests[process].take<bool>()) continue;
    fail(Code::failed_precondition,
         "process {} does not see the checkpoint where process 0 does; give all the processes one "
         "path, on a shared file system",
         process);
  }
  if (memory_ == nullptr) co_return;
  if (metrics_ != nullptr) metrics_->follow(rests[0].rest());
  memory_->begin(services_.cluster().spread(), std::move(handover.holdings));
  if (!restart_.empty() && exchange_.is_first())
    services_.logger().write(LogLevel::warning, "going on from {}", restart_);
}

// Gives what the processes must agree on.
std::string Checkpointer::find_own_start(HandedState& handover) {
  if (handover.state) {
    state_.adopt(*handover.state);
    if (memory_->was_resumed) state_.add_constants(*handover.state, options_->path, stop_);
    to_restore_ = std::move(handover.state);
    if (metrics_ != nullptr) metrics_->rewrite(handover.metrics, memory_->was_first);
    // The loss may have cut a save short.
    pauses_.ask_for_save();
    restart_ = state_.describe_position();
    return "from memory";
  }
  const bool has_file = options_ && std::filesystem::exists(options_->path);
  if (!has_file && !handover.lost_variable.empty()) {
    fail(Code::unavailable,
         "{} is lost with its process. It is not replicated, and there is no checkpoint to go back "
         "to; {}",
         handover.lost_variable,
         options_ ? "save sooner, with --checkpoint-every STEPS"
                  : "run the job with --checkpoint PATH --checkpoint-every STEPS");
  }
  std::string origin = has_file ? start_from_file(handover.has_begun) : "started afresh";
  if (!has_file && metrics_ != nullptr) metrics_->open_afresh();
  if (memory_ != nullptr && !handover.has_begun) memory_->was_resumed = has_file;
  if (handover.has_begun) {
    restart_ = fmt::format("{}{}, since {}", state_.describe_position(),
                           has_file ? fmt::format(" in \"{}\"", options_->path.string()) : "",
                           handover.lost_variable.empty()
                               ? "the processes that are left have no later state"
                               : handover.lost_variable + " is not replicated");
  }
  return origin;
}

std::string Checkpointer::start_from_file(bool is_own) {
  if (!options_->resumes && !is_own) {
    fail(
        Code::failed_precondition,
        "\"{}\" exists already; go on from it with --resume (in C++, resumes = true), or remove it",
        options_->path.string());
  }
  to_restore_ = state_.load(options_->path, stop_);
  if (metrics_ != nullptr) metrics_->open_at(to_restore_->program->metrics_mark);
  pauses_.note_kept(true);
  pauses_.note_saved();
  return "resumed from checksum " + to_restore_->checksum;
}

std::optional<Future<void>> Checkpointer::restore() {
  if (!to_restore_) return std::nullopt;
  if (metrics_ == nullptr) resumed_mark_ = to_restore_->program->metrics_mark;
  return state_.restore(*std::exchange(to_restore_, std::nullopt));
}

Future<Checkpoint> Checkpointer::capture() {
  return state_.capture().then([this](Checkpoint own) {
    own.program->metrics_mark = metrics_ != nullptr ? metrics_->mark() : resumed_mark_;
    own.program->metrics_bytes = metrics_ != nullptr ? metrics_->text().size() : 0;
    return own;
  });
}

// A process gives up its last snapshot only once all have voted, and so hold the new state as
// `live_`. Whoever is lost meanwhile, those that are left all have one of the two.
Future<void> Checkpointer::carry_out(Decision decision,
                                     std::function<void(const Status&)> on_failure) {
  const bool saves = decision == Decision::save;
  if (saves) {
    const Future<void> previous = latest_save();
    co_await previous;
    pauses_.restart_clock();
  }
  const Future<Checkpoint> captured = capture();
  Checkpoint own = co_await captured;
  live_ = own;
  const Future<bool> agreed = agree_on_snapshot(own);
  const bool has_room = co_await agreed;
  if (decision == Decision::regroup)
    throw Error(loss_of({Code::unavailable, "the job has paused to let a process join"}));

  if (memory_ != nullptr) memory_->holdings = {};
  const bool is_copied = has_room && !pauses_.is_last();
  const Status kept = status_of([&] { is_copied ? snapshot_.copy(own) : snapshot_.share(own); });
  pauses_.note_kept(has_room);
  is_snapshot_saved_ = saves;
  if (saves) {
    // The other processes wait for this one's part, even if that is a failure.
    const Future<void> saved = begin_save(kept.ok() ? *snapshot_.get() : Checkpoint(), kept);
    pauses_.note_saved();
    if (is_copied) {
      saved.on_ready([saved, on_failure] {
        if (const Status outcome = saved.wait(); !outcome.ok()) on_failure(outcome);
      });
    } else {
      co_await saved;
    }
  }
  if (!is_copied && !pauses_.is_last()) snapshot_.drop();
  live_.reset();
  if (!kept.ok()) throw Error(kept);
}

// Gives whether every process has room for its snapshot. For healing, each also gets the outputs
// and sent values that would otherwise be lost with one process.
Future<bool> Checkpointer::agree_on_snapshot(Checkpoint& own) {
  const Spread& spread = services_.cluster().spread();
  const bool heals = may_heal(memory_, runtime_);
  const Slots slots = heals ? unshared_tensors(*own.program, services_.cluster()) : Slots();
  std::size_t bytes = snapshot_.bytes_of(own);
  for (const Tensor* tensor : slots)
    bytes += *tensor ? tensor->bytes() * (spread.processes() - 1) : 0;
  const bool fits =
      bytes <= most_snapshot_bytes(services_, heals || (options_ && options_->every > 0));
  Vote vote;
  if (fits) vote.payload = pack(slots) + 'y';
  const Future<std::vector<Vote>> gathered = exchange_.gather(std::move(vote));
  std::vector<Vote> votes = co_await gathered;
  check_verdict(votes);
  for (Vote& each : votes) {
    if (each.payload.empty()) co_return false;
    each.payload.pop_back();
  }
  unpack(votes, slots);
  co_return true;
}

Future<void> Checkpointer::begin_save(Checkpoint own, const Status& prepared) {
  pauses_.note_writing(true);
  const Future<void> written =
      save_in_background(services_, mix(scope_of(scope_, Topics::saves), saves_++), options_->path,
                         std::move(own), prepared);
  // Whoever waits for the save may end the program, and this with it.
  const auto promise = std::make_shared<Promise<void>>(runtime_.promise<void>());
  Future<void> future = promise->future();
  {
    const std::scoped_lock lock(mutex_);
    latest_save_ = future;
  }
  written.on_ready([this, written, promise] {
    pauses_.note_writing(false);
    const Status outcome = written.wait();
    outcome.ok() ? promise->set_value() : promise->set_error(outcome);
  });
  return future;
}

Future<void> Checkpointer::latest_save() {
  const std::scoped_lock lock(mutex_);
  return latest_save_ ? *latest_save_ : ready_future();
}

Future<void> Checkpointer::salvage() {
  if (live_) return ready_future();
  return capture().then([this](const Checkpoint& own) { live_ = own; });
}

Future<bool> Checkpointer::save_snapshot(bool is_wanted) {
  std::call_once(snapshot_once_, [&] { saved_snapshot_ = save_snapshot_once(is_wanted); });
  return *saved_snapshot_;
}

Future<bool> Checkpointer::save_snapshot_once(bool is_wanted) {
  VoteExchange exchange(services_.cluster(), scope_of(scope_, Topics::last_snapshot));
  const std::shared_ptr<const Checkpoint> kept = snapshot_.get();
  Vote own;
  WireWriter(own.payload).put(is_wanted);
  WireWriter(own.payload).put(kept && !is_snapshot_saved_);
  const Future<std::vector<Vote>> gathered = exchange.gather(own);
  const std::vector<Vote> votes = co_await gathered;
  check_verdict(votes);
  if (std::ranges::none_of(votes, [](const Vote& vote) { return vote.payload[0] != 0; }))
    co_return false;
  const Future<void> previous = latest_save();
  co_await previous;
  if (std::ranges::all_of(votes, [](const Vote& vote) { return vote.payload[1] != 0; })) {
    const Future<void> saved = begin_save(*kept, {});
    co_await saved;
  }
  co_return true;
}

Status Checkpointer::stopped() const {
  return {
      Code::cancelled,
      fmt::format("the program was stopped, and is saved in \"{}\"; to go on, run it again with "
                  "--resume (in C++, resumes = true)",
                  options_->path.string())};
}

void Checkpointer::close(const Status& outcome) {
  if (memory_ != nullptr && !outcome.ok()) memory_->lock = lock_;
  lock_.reset();
  const std::shared_ptr<const Checkpoint> kept = snapshot_.get();
  snapshot_.drop();
  const std::optional<Checkpoint> live = std::exchange(live_, std::nullopt);
  if (memory_ == nullptr) return;
  for (const Checkpoint* state : {kept.get(), live ? &*live : nullptr}) {
    if (state == nullptr) continue;
    Checkpoint held = *state;
    // The others get their first values again, or those of the checkpoint.
    std::erase_if(held.variables,
                  [&](const auto& entry) { return !state_.written().contains(entry.first); });
    const std::size_t metrics_bytes = held.program->metrics_bytes;
    memory_->holdings.add(program_, std::move(held), memory_->devices,
                          metrics_ != nullptr ? metrics_->text().substr(0, metrics_bytes) : "");
  }
}

}  // namespace rondo
