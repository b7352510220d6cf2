#include "cluster/membership/member_change.hpp"

#include <algorithm>
#include <utility>

#include "core/fail.hpp"

namespace rondo {
namespace {

constexpr int most_futile_changes = 3;
// A process that was stopped itself must not count that time against the others.
constexpr Duration longest_counted_pause = std::chrono::milliseconds(200);

JobView ending_for(ProcessId id, const JobView& next) {
  const auto loss = std::ranges::find(next.losses, id, &LostProcess::id);
  const Status cause(Code::unavailable,
                     fmt::format("the job has gone on without this process, since to the others {}",
                                 loss->account));
  return {.number = next.number, .ending = JobEnding{cause, true}};
}

}  // namespace

JobMember::Change::Change(JobMember& member, const MembershipRules& rules, Setback setback,
                          Instant now)
    : member_(member), cause_(setback.cause), stepped_at_(now) {
  if (setback.has_started_here && (now - member.changed_at_) / 4 > rules.peer_timeout)
    member.futile_changes_ = 0;
  setback.is_last_try = member.futile_changes_ >= most_futile_changes;
  change_.emplace(member.record_, member.view_, member.id_, rules, std::move(setback));
}

bool JobMember::Change::step(Instant now, std::span<const PeerNews> news) try {
  const Duration passed = std::min(now - std::exchange(stepped_at_, now), longest_counted_pause);
  std::optional<JobView> next = change_->step(passed, news);
  if (!next) return false;
  member_.futile_changes_ =
      next->members == member_.view_.members ? member_.futile_changes_ + 1 : 0;
  member_.changed_at_ = now;
  member_.view_ = next->ending || next->place_of(member_.id_) ? *std::move(next)
                                                              : ending_for(member_.id_, *next);
  return true;
} catch (const Error& error) {
  throw Error(reworded(cause_, fmt::format("{}; the job cannot go on without its store: {}",
                                           cause_.message(), error.what())));
}

}  // namespace rondo
