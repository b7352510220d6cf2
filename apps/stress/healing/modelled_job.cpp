#include "healing/modelled_job.hpp"

#include <algorithm>
#include <bit>
#include <unordered_map>
#include <utility>

#include "core/fail.hpp"
#include "healing/story.hpp"

namespace rondo::stress {
namespace {

using namespace std::chrono_literals;

constexpr int timeouts_to_end = 24;
constexpr std::size_t most_newcomers = 8;

std::size_t random_member(Mask mask, Random& random) {
  for (std::size_t left = random.below(std::popcount(mask)); left > 0; --left) mask &= mask - 1;
  return std::countr_zero(mask);
}

}  // namespace

class ModelledJob::HookedStore final : public Store {
 public:
  explicit HookedStore(ModelledJob& job) : job_(job) {}

  void set(const std::string& key, const std::string& value) override {
    job_.before_store_call();
    // A process that was stopped in the middle of a turn plays it out, to no effect.
    if (job_.caller_ != nullptr && !job_.is_running(*job_.caller_)) return;
    const auto [entry, is_new] = values_.try_emplace(key, value);
    if (job_.plant_ == MembershipPlant::store_keeps_last_value) entry->second = value;
    if (!is_new) return;
    job_.stir();
    job_.follow_views();
  }

  std::optional<std::string> get(const std::string& key,
                                 std::chrono::duration<double> /*timeout*/) override {
    job_.before_store_call();
    const auto found = values_.find(key);
    return found != values_.end() ? std::optional(found->second) : std::nullopt;
  }

 private:
  ModelledJob& job_;
  std::unordered_map<std::string, std::string> values_{64};
};

ModelledJob::ModelledJob(std::uint64_t seed, Coverage& coverage, MembershipPlant plant,
                         bool keeps_story)
    : random_(mix(seed, hash_text("membership"))),
      coverage_(coverage),
      plant_(plant),
      keeps_story_(keeps_story),
      founders_(random_.between(2, random_.pick({3, 4, 5, 5, 9}))),
      training_(random_.between(2, most_modelled_devices), random_),
      rules_{400ms, random_.one_in(3) ? 1 + random_.below(founders_) : 1, random_.one_in(2)},
      tick_(random_.one_in(16) ? 50ms : 200ms),
      is_one_host_(rules_.has_launcher || random_.one_in(3)),
      steps_a_snapshot_(random_.between(1, 3)),
      has_checkpoint_(random_.one_in(2)),
      replacements_left_(rules_.has_launcher && random_.one_in(2) ? random_.between(1, 3) : 0),
      faults_left_(random_.pick({1, 1, 2, 2, 3, 4})),
      moments_to_fault_(random_.below(founders_ * 2 * (training_.steps() + 5))),
      laggard_(random_.one_in(4) ? launcher_turn : random_.below(2 * founders_)),
      record_(std::make_shared<HookedStore>(*this), "j"),
      latest_(JobView::first(founders_)) {
  if (random_.one_in(3)) {
    first_shares_.resize(founders_);
    for (std::size_t rank = 0; rank < training_.devices().size(); ++rank)
      ++random_.pick(first_shares_);
  }
  tell("{} processes, {} devices, floor {}, {}, {}", founders_, training_.devices().size(),
       rules_.min_processes, rules_.has_launcher ? "a launcher" : "no launcher",
       is_one_host_ ? "one host" : "several hosts");
  for (ProcessId id = 0; id < founders_; ++id)
    enter_view(processes_.emplace_back(JobMember(record_, latest_, id, "")));
}

std::optional<Violation> ModelledJob::play() {
  take_turns([this] { return (ended_ | frozen_for_ever_) == mask_of(processes_.size()) - 1; });
  if (rules_.has_launcher) supervise();
  check_end();
  return violation_;
}

void ModelledJob::take_turns(FunctionRef<bool()> is_over) {
  constexpr std::size_t most_turns_at_once = 100'000;
  for (std::size_t turns = 0; !violation_ && !is_over(); ++turns) {
    if (turns == most_turns_at_once) return flag("endless job", "it keeps busy");
    if (give_a_turn()) {
      count_moment();
      continue;
    }
    now_ += tick_;
    if (now_ >= heals_at_) {
      tell("the partitions heal");
      cut_ = {};
      without_store_ = 0;
      heals_at_ = Instant::max();
    }
    stir();
    if (now_ > last_fault_at_ + timeouts_to_end * rules_.peer_timeout)
      flag("endless job", "the faults have long stopped");
  }
}

bool ModelledJob::give_a_turn() {
  const Mask launcher = rules_.has_launcher ? mask_of(launcher_turn) : 0;
  Mask ready = stirred_ & ~busy_ & ~ended_ & ((mask_of(processes_.size()) - 1) | launcher);
  if (ready == 0) return false;
  if ((ready & ~mask_of(laggard_)) != 0 && !random_.one_in(16)) ready &= ~mask_of(laggard_);
  const std::size_t chosen = random_member(ready, random_);
  stirred_ &= ~mask_of(chosen);
  Process* const process = chosen != launcher_turn ? &processes_[chosen] : nullptr;
  if (process != nullptr && !is_running(*process)) return true;
  busy_ |= mask_of(chosen);
  Process* const outer = std::exchange(caller_, process);
  try {
    process != nullptr ? advance(*process) : supervise();
  } catch (const Error& error) {
    process != nullptr ? exit(*process, error.status()) : flag("unexplained ending", error.what());
  }
  caller_ = outer;
  busy_ &= ~mask_of(chosen);
  return true;
}

void ModelledJob::before_store_call() {
  if (caller_ == nullptr || !is_running(*caller_)) return;
  Process& caller = *caller_;
  if (!is_preempting_ && random_.one_in(12)) {
    is_preempting_ = true;
    for (std::size_t left = 1 + random_.below(3); left > 0 && give_a_turn();) --left;
    is_preempting_ = false;
  }
  if (!is_preempting_ && faults_left_ > 0 && random_.one_in(3)) {
    count_moment();
    take_turns([&] { return is_running(caller) || ((ended_ | frozen_for_ever_) & caller.mask()); });
  }
  if ((without_store_ & caller.mask()) != 0) fail(Code::unavailable, "the store is out of reach");
}

void ModelledJob::count_moment() {
  if (faults_left_ == 0 || moments_to_fault_-- > 0) return;
  --faults_left_;
  moments_to_fault_ = random_.below(founders_ * random_.pick<std::size_t>({1, 6, 20, 40}));
  strike();
}

void ModelledJob::strike() {
  const Mask living = (mask_of(processes_.size()) - 1) & ~ended_ & ~frozen_for_ever_;
  if (living == 0) return;
  const bool is_in_call = caller_ != nullptr && is_running(*caller_) && random_.one_in(2);
  Process& victim = is_in_call ? *caller_ : processes_[random_member(living, random_)];
  ++faults_;
  last_fault_at_ = std::max(last_fault_at_, now_);
  stir();
  const std::size_t kind = random_.below(is_one_host_ ? 6 : 10);
  if (kind == 0 || kind == 9) return start_newcomer();
  troubled_ |= victim.mask();
  if (kind < 5 && (is_one_host_ || kind < 4)) {
    constexpr std::array names{
        "kill while loading", "kill while applying", "kill in meeting",
        "kill in handover",   "kill in handover",    "kill in a step",
        "kill in a snapshot", "kill at the end",     "kill in a view change"};
    coverage_.count(
        Section::membership_faults,
        is_in_call ? "kill between store calls" : names.at(static_cast<std::size_t>(victim.stage)));
    return kill(victim);
  }
  has_only_kills_ = false;
  kind == 5 ? freeze(victim) : partition(victim);
}

void ModelledJob::kill(Process& victim) {
  tell("process {} is killed", victim.member.id());
  ended_ |= victim.mask();
  killed_ |= victim.mask();
  if (victim.attempt != nullptr) victim.outbox().missed = static_cast<Mask>(random_.bits());
  stir();
}

void ModelledJob::freeze(Process& victim) {
  if (random_.one_in(3)) {
    coverage_.count(Section::membership_faults, "freeze for ever");
    tell("process {} freezes for ever", victim.member.id());
    victim.wakes_at = Instant::max();
    frozen_for_ever_ |= victim.mask();
    return;
  }
  coverage_.count(Section::membership_faults, "freeze that ends");
  const Duration time = tick_ * random_.between(1, 4 * rules_.peer_timeout / tick_);
  tell("process {} freezes for {} s", victim.member.id(), to_seconds(time));
  victim.wakes_at = std::max(victim.wakes_at, now_) + time;
  // Silence is counted in heartbeats, of which a frozen process sends none.
  victim.since += time;
  last_fault_at_ = std::max(last_fault_at_, victim.wakes_at);
}

void ModelledJob::partition(Process& victim) {
  enum Kind : std::uint8_t { two_way, mute, deaf, some_ways };
  constexpr std::array names{"two-way partition", "one-way partition", "one-way partition",
                             "non-transitive partition"};
  const Kind kind = random_.pick({two_way, two_way, mute, deaf, some_ways, some_ways});
  coverage_.count(Section::membership_faults, names.at(kind));
  Mask inside = victim.mask();
  for (std::size_t more = random_.below(founders_ / 2 + 1); more > 0; --more)
    inside |= random_.pick(processes_).mask();
  const Mask outside = ~inside & (kind == some_ways ? static_cast<Mask>(random_.bits()) : ~Mask{0});
  for (std::size_t id = 0; id < cut_.size(); ++id) {
    if ((inside & mask_of(id)) != 0 && kind != deaf) cut_.at(id) |= outside;
    if ((outside & mask_of(id)) != 0 && kind != mute) cut_.at(id) |= inside;
  }
  troubled_ |= inside;
  has_had_partition_ = true;
  tell("{} of processes {:#b} from {:#b}", names.at(kind), inside,
       outside & (mask_of(processes_.size()) - 1));
  if (random_.one_in(4)) {
    coverage_.count(Section::membership_faults, "partition from the store");
    without_store_ |= inside;
  }
  if (random_.one_in(2)) return;
  coverage_.count(Section::membership_faults, "partition that heals");
  heals_at_ = now_ + tick_ * random_.between(1, 3 * rules_.peer_timeout / tick_);
  last_fault_at_ = std::max(last_fault_at_, heals_at_);
}

void ModelledJob::start_newcomer() {
  if (ending_ || processes_.size() == founders_ + most_newcomers) return;
  Process* const outer = std::exchange(caller_, nullptr);
  const ProcessId id = record_.claim_id(latest_, std::to_string(processes_.size()));
  caller_ = outer;
  Process& newcomer = processes_.emplace_back(JobMember(record_, latest_, id, ""));
  newcomer.is_wrong = random_.one_in(4);
  if (random_.one_in(4)) newcomer.since = now_ + tick_ * random_.between(1, 3);
  if (newcomer.is_wrong) troubled_ |= newcomer.mask();
  coverage_.count(Section::membership_faults,
                  newcomer.is_wrong ? "join with another program" : "join");
  tell("process {} starts{}", id, newcomer.is_wrong ? ", with another program" : "");
}

// As `HealingSupervisor`, whose children are real processes.
void ModelledJob::supervise() {
  Mask members = 0;
  for (const ProcessId id : latest_.members) members |= mask_of(id);
  const auto end = [this](const std::string& why) {
    record_.propose({.number = latest_.number + 1, .ending = JobEnding{{Code::unavailable, why}}});
  };
  while ((ended_ & ~reaped_) != 0 && !ending_) {
    const auto id = static_cast<ProcessId>(random_member(ended_ & ~reaped_, random_));
    reaped_ |= mask_of(id);
    if ((members & ~withdrawn_ & ~killed_ & mask_of(id)) != 0) {
      end(fmt::format("process {} has exited by itself", id));
    } else if ((members & ~reaped_) == 0) {
      end(fmt::format("process {} has ended, and no process is left", id));
    } else {
      replace();
      record_.note_gone(id, "was killed");
      if (plant_ == MembershipPlant::launcher_invents_death)
        record_.note_gone(random_.pick(latest_.members), "was killed");
    }
  }
  if (ending_) ends_all_at_ = std::min(ends_all_at_, now_ + rules_.peer_timeout);
  const Mask unwanted = now_ >= ends_all_at_ ? ~Mask{0}
                        : ending_            ? ~members
                                             : left_out_ & ~withdrawn_;
  for (Mask left = unwanted & ~ended_ & (mask_of(processes_.size()) - 1); left != 0;
       left &= left - 1) {
    Process& process = processes_[std::countr_zero(left)];
    kill(process);
    reaped_ |= process.mask();
    replace();
  }
}

void ModelledJob::replace() {
  if (replacements_left_ == 0) return;
  --replacements_left_;
  start_newcomer();
}

void check_membership(std::uint64_t seed, Coverage& coverage, MembershipPlant plant) {
  const std::optional<Violation> violation = ModelledJob(seed, coverage, plant, false).play();
  if (!violation) return;
  Coverage uncounted;
  ModelledJob again(seed, uncounted, plant, true);
  std::ignore = again.play();
  throw with_story(*violation, again.story());
}

}  // namespace rondo::stress
