// What a process of a job that heals does when its attempt in a view has ended.
#pragma once

#include "cluster/membership/job_view.hpp"
#include "core/fail.hpp"

namespace rondo {

enum class NextMove { end_job, withdraw, change_view };

/// A loss may show as another failure first, such as that of a variable which it has spoilt. So
/// `is_link_lost` counts too.
inline NextMove next_move(const JobView& view, std::size_t place, const Status& outcome,
                          bool is_link_lost, bool has_started_here) noexcept {
  if (outcome.ok()) return NextMove::end_job;
  if (is_loss(outcome) || is_link_lost) return NextMove::change_view;
  if (has_started_here || view.newcomers == 0) return NextMove::end_job;
  // A newcomer with the wrong program or data must not end the job.
  return view.is_newcomer(place) ? NextMove::withdraw : NextMove::change_view;
}

}  // namespace rondo
