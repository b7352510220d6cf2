// What the processes of one job, and their launcher, tell each other through the job's store.
// A key keeps its first value, so whoever reads a view reads the same one.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cluster/membership/job_view.hpp"
#include "rondo/store.hpp"

namespace rondo {

/// No call waits for another process. Each throws what the store does.
class JobRecord {
 public:
  /// `name` sets the job apart from all others in that store.
  JobRecord(std::shared_ptr<Store> store, std::string name)
      : store_(std::move(store)), name_(std::move(name)) {}

  /// The job that was published last in that store. Throws `failed_precondition` if it is of
  /// another build.
  [[nodiscard]] static std::optional<JobRecord> find(const std::shared_ptr<Store>& store);
  /// Lets newcomers find the job, and its first view.
  void publish(const JobView& first) const;

  /// Gives the text of the first call, in any process.
  std::string share_options(const std::string& own) const;

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] Store& store() const noexcept { return *store_; }
  /// What the keys of that view start with.
  [[nodiscard]] std::string prefix_of(std::uint64_t view) const;

  [[nodiscard]] std::optional<JobView> view(std::uint64_t number) const;
  /// Gives the view of that number, which is another if somebody has proposed one before.
  JobView propose(const JobView& proposal) const;

  /// Says that a process has left that view behind, so that nobody waits for it there.
  void begin_change(std::uint64_t view) const;
  [[nodiscard]] bool is_changing(std::uint64_t view) const;
  /// A member's *report* says that it wants to go on, and which members it cannot hear.
  void put_report(std::uint64_t view, ProcessId id, const std::vector<ProcessId>& unheard) const;
  [[nodiscard]] std::optional<std::vector<ProcessId>> report(std::uint64_t view,
                                                             ProcessId id) const;

  /// Says for certain that the process will take no further part. `how` is as in "was killed".
  void note_gone(ProcessId id, const std::string& how) const;
  [[nodiscard]] std::optional<std::string> gone(ProcessId id) const;

  /// Gives a newcomer its id. `claimant` must be a text that no other call gives.
  [[nodiscard]] ProcessId claim_id(const JobView& view, const std::string& claimant) const;
  /// Says that the newcomer would hold nobody up if it were let in.
  void note_ready(ProcessId id) const;
  [[nodiscard]] bool is_ready(ProcessId id) const;
  /// The newcomers that have an id, are not gone, and are yet to be let in.
  [[nodiscard]] std::vector<ProcessId> applicants(const JobView& view) const;

 private:
  [[nodiscard]] std::string key_of(ProcessId id, const char* what) const;
  [[nodiscard]] std::optional<std::string> peek(const std::string& key) const;

  std::shared_ptr<Store> store_;
  std::string name_;
};

}  // namespace rondo
