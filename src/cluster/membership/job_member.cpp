#include "cluster/membership/job_member.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "cluster/job/polling.hpp"
#include "cluster/link.hpp"
#include "cluster/membership/member_change.hpp"
#include "core/fail.hpp"

namespace rondo {
namespace {

using namespace std::chrono_literals;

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
    if (!value && is_time_to_look() && is_outdated(record_, view_))
      throw Error(loss_of({Code::unavailable, "a process was lost while the others were meeting"}));
    return value;
  }

 private:
  [[nodiscard]] bool is_time_to_look() {
    const Instant now = std::chrono::steady_clock::now();
    if (now < next_look_) return false;
    next_look_ = now + 10ms + view_.members.size() * 1ms;
    return true;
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

}  // namespace

JobMember::JobMember(const Membership& first, std::string job)
    : JobMember({first.store, std::move(job)}, JobView::first(first.processes),
                static_cast<ProcessId>(first.process), first.secret) {}

Membership JobMember::membership() const {
  return {std::make_shared<ViewStore>(record_, view_), place(), view_.members.size(), secret_};
}

void JobMember::change_view(const MembershipRules& rules, Setback setback, Link* link) {
  if (link != nullptr) link->lose(setback.cause);
  Change change(*this, rules, std::move(setback), std::chrono::steady_clock::now());
  const Polling polling(1e9);
  while (!change.step(std::chrono::steady_clock::now(), news_from(link)))
    std::this_thread::sleep_for(polling.interval());
}

void JobMember::await_admission(Duration timeout, const std::stop_token& stop) {
  record_.note_ready(id_);
  const Polling polling(to_seconds(timeout));
  while (!look_for_admission()) {
    if (stop.stop_requested()) fail(Code::cancelled, "stopped while waiting to join the job");
    if (polling.pause()) continue;
    fail(Code::unavailable,
         "the job has not let this process in after {} s; if it is running, and a step takes "
         "that long, raise --peer-timeout",
         to_seconds(timeout));
  }
}

bool JobMember::look_for_admission() {
  while (!view_.ending && !view_.place_of(id_)) {
    std::optional<JobView> next = record_.view(view_.number + 1);
    if (!next) return false;
    view_ = *std::move(next);
  }
  return true;
}

void JobMember::end_job(const JobEnding& ending) const noexcept try {
  record_.propose({.number = view_.number + 1, .ending = ending});
} catch (...) {
  // The failure is ignored: without the store, nobody can be changing the view.
}

bool is_outdated(const JobRecord& record, const JobView& view) {
  return record.is_changing(view.number) || record.view(view.number + 1) ||
         std::ranges::any_of(view.members,
                             [&](ProcessId id) { return record.gone(id).has_value(); });
}

JobView latest_view(const JobRecord& record, JobView view) {
  while (std::optional<JobView> next = record.view(view.number + 1)) view = *std::move(next);
  return view;
}

}  // namespace rondo
