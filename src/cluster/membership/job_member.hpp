// One process's place in a job whose processes may be lost, and replaced.
#pragma once

#include <stop_token>
#include <string>

#include "cluster/membership/job_record.hpp"
#include "core/time.hpp"

namespace rondo {

class Link;
struct MembershipRules;
struct Setback;

/// One thread at a time may use it and its copies, which share the store.
class JobMember {
 public:
  /// `change_view` in steps that do not block; see member_change.hpp.
  class Change;

  /// For a process that has just met the job's others. `job` is their `JobRecord::name`.
  JobMember(const Membership& first, std::string job);
  /// For a job that has been published. A process that is not in `view` must `await_admission`.
  JobMember(JobRecord record, JobView view, ProcessId id, std::string secret)
      : record_(std::move(record)), view_(std::move(view)), id_(id), secret_(std::move(secret)) {}

  [[nodiscard]] const JobRecord& record() const noexcept { return record_; }
  [[nodiscard]] const JobView& view() const noexcept { return view_; }
  [[nodiscard]] ProcessId id() const noexcept { return id_; }
  [[nodiscard]] std::size_t place() const { return view_.place_of(id_).value(); }

  /// For starting a runtime in the view. The start throws a loss as soon as a member is gone, or
  /// has begun to change the view.
  [[nodiscard]] Membership membership() const;

  /// Gives up on `link`, if there is one, and blocks until the next view is known. That may be an
  /// ending, which for a process that is left out is its own.
  void change_view(const MembershipRules& rules, Setback setback, Link* link);
  /// Blocks until a view has this newcomer, or the job has ended. Throws after `timeout`, or on
  /// `stop`.
  void await_admission(Duration timeout, const std::stop_token& stop);
  /// For a newcomer that is ready: gives whether a view has it by now, or the job has ended.
  [[nodiscard]] bool look_for_admission();
  /// Tells those that may be changing the view that there is no need.
  void end_job(const JobEnding& ending) const noexcept;

 private:
  JobRecord record_;
  JobView view_;
  ProcessId id_;
  std::string secret_;
  /// The latest changes in a row that have kept the same members, each soon after the one before.
  int futile_changes_ = 0;
  Instant changed_at_;
};

/// Whether a member is gone or has begun to change the view, which is then not worth starting in.
bool is_outdated(const JobRecord& record, const JobView& view);

/// The view itself, or the latest of those that follow it.
JobView latest_view(const JobRecord& record, JobView view);

}  // namespace rondo
