// Taking a member to its job's next view, for a caller that has a clock of its own and cannot
// block.
#pragma once

#include <span>

#include "cluster/membership/job_member.hpp"
#include "cluster/membership/view_change.hpp"

namespace rondo {

class JobMember::Change {
 public:
  /// The member must outlive it, and its link must have been given up.
  Change(JobMember& member, const MembershipRules& rules, Setback setback, Instant now);

  /// Gives true once the member has its next view. Throws if the store fails. `news` is as for
  /// `ViewChange::step`.
  [[nodiscard]] bool step(Instant now, std::span<const PeerNews> news);

 private:
  JobMember& member_;
  Status cause_;
  Instant stepped_at_;
  std::optional<ViewChange> change_;
};

}  // namespace rondo
