#include "cluster/membership/job_member.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "cluster/job/polling.hpp"
#include "cluster/link.hpp"
#include "core/fail.hpp"

namespace rondo {
namespace {

using namespace std::chrono_literals;

constexpr int most_futile_changes = 3;
// A process that was stopped itself must not count that time against the others.
constexpr Duration longest_counted_pause = 200ms;

// The keys of one view. A wait for one of them ends when the view is no longer worth starting in.
class ViewStore final : public Store {
 public:
  ViewStore(JobRecord record, JobView view)
      : record_(std::move(record)),
        view_(std::move(view)),
        prefix_(record_.prefix_of(view_.number)) {}

  void set(const std::string& key, const std::string& value) override {
    record_.store().set(prefix_ + key, value);
  }

  std::optional<std::string> get(const std::string& key,
                                 std::chrono::duration<double> timeout) override {
    std::optional<std::string> value = record_.store().get(prefix_ + key, timeout);
    if (!value && is_outdated())
      throw Error(loss_of({Code::unavailable, "a process was lost while the others were meeting"}));
    return value;
  }

 private:
  [[nodiscard]] bool is_outdated() {
    const Instant now = std::chrono::steady_clock::now();
    if (now < next_look_) return false;
    next_look_ = now + 10ms + view_.members.size() * 1ms;
    return record_.is_changing(view_.number) || record_.view(view_.number + 1) ||
           std::ranges::any_of(view_.members,
                               [&](ProcessId id) { return record_.gone(id).has_value(); });
  }

  JobRecord record_;
  JobView view_;
  std::string prefix_;
  Instant next_look_;
};

std::vector<PeerNews> news_from(Link* link) {
  if (link == nullptr) return {};
  while (true) {
    if (std::optional<std::vector<PeerNews>> news = link->poll_for_news()) return *std::move(news);
    std::this_thread::sleep_for(100us);
  }
}

JobView ending_for(ProcessId id, const JobView& next) {
  const auto loss = std::ranges::find(next.losses, id, &LostProcess::id);
  const Status cause(Code::unavailable,
                     fmt::format("the job has gone on without this process, since to the others {}",
                                 loss->account));
  return {.number = next.number, .ending = JobEnding{cause, true}};
}

}  // namespace

JobMember::JobMember(const Membership& first, std::string job)
    : JobMember({first.store, std::move(job)}, JobView::first(first.processes),
                static_cast<ProcessId>(first.process), first.secret) {}

Membership JobMember::membership() const {
  return {std::make_shared<ViewStore>(record_, view_), place(), view_.members.size(), secret_};
}

void JobMember::change_view(const MembershipRules& rules, Setback setback, Link* link) {
  const Status cause = setback.cause;
  if (link != nullptr) link->lose(cause);
  Instant before = std::chrono::steady_clock::now();
  if (setback.has_started_here && (before - changed_at_) / 4 > rules.peer_timeout)
    futile_changes_ = 0;
  setback.is_last_try = futile_changes_ >= most_futile_changes;
  ViewChange change(record_, view_, id_, rules, std::move(setback));
  std::optional<JobView> next;
  try {
    const Polling polling(1e9);
    do {
      const Instant now = std::chrono::steady_clock::now();
      next = change.step(std::min(now - std::exchange(before, now), longest_counted_pause),
                         news_from(link));
    } while (!next && polling.pause());
  } catch (const Error& error) {
    throw Error(reworded(cause, fmt::format("{}; the job cannot go on without its store: {}",
                                            cause.message(), error.what())));
  }
  futile_changes_ = next->members == view_.members ? futile_changes_ + 1 : 0;
  changed_at_ = before;
  view_ = next->ending || next->place_of(id_) ? *std::move(next) : ending_for(id_, *next);
}

void JobMember::await_admission(Duration timeout, const std::stop_token& stop) {
  record_.note_ready(id_);
  const Polling polling(to_seconds(timeout));
  while (!view_.ending && !view_.place_of(id_)) {
    if (std::optional<JobView> next = record_.view(view_.number + 1)) {
      view_ = *std::move(next);
    } else if (stop.stop_requested()) {
      fail(Code::cancelled, "stopped while waiting to join the job");
    } else if (!polling.pause()) {
      fail(Code::unavailable,
           "the job has not let this process in after {} s; if it is running, and a step takes "
           "that long, raise --peer-timeout",
           to_seconds(timeout));
    }
  }
}

void JobMember::end_job(const JobEnding& ending) const noexcept try {
  record_.propose({.number = view_.number + 1, .ending = ending});
} catch (...) {
  // The failure is ignored: without the store, nobody can be changing the view.
}

JobView latest_view(const JobRecord& record, JobView view) {
  while (std::optional<JobView> next = record.view(view.number + 1)) view = *std::move(next);
  return view;
}

}  // namespace rondo
