// One process's part in agreeing on a job's next view.
//
// Each member that is left reports which others it cannot hear, and waits for the reports of those
// that it or they can. From these it works out its *side*: members that all hear each other. A side
// with at least half of the members proposes itself, unless a better one is about to, and the store
// keeps the first proposal. So there is never more than one next view, whatever the timing. Members
// that are known to be gone do not count, and nor do newcomers until the job has started with them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cluster/membership/job_record.hpp"
#include "cluster/peer_news.hpp"
#include "core/time.hpp"

namespace rondo {

/// Alike in all of a job's processes.
struct MembershipRules {
  Duration peer_timeout = std::chrono::seconds(60);
  /// With fewer, the job ends.
  std::size_t min_processes = 1;
  /// Whether a launcher notes each death, or else ends the job.
  bool has_launcher = false;
};

/// How one process's work in a view has ended.
struct Setback {
  Status cause;
  /// Whether the work had started in this view, and whether it had in any.
  bool has_started_here = true;
  bool has_started = true;
  /// Whether another try with the same members would be one too many.
  bool is_last_try = false;
  /// By place in the view, as `process 1 (cpu:1)`. Without them, processes are named by their ids.
  std::vector<std::string> names{};
};

class ViewChange {
 public:
  /// The record must outlive it.
  ViewChange(const JobRecord& record, JobView view, ProcessId own, MembershipRules rules,
             Setback setback);

  /// Call it until it gives a view, which may lack this process or be an ending. A process in the
  /// minority gets an ending that is its alone. `passed` is the time since the last call. `news` is
  /// by place, and is empty for a process that was not connected.
  [[nodiscard]] std::optional<JobView> step(Duration passed, std::span<const PeerNews> news);

 private:
  struct Peer {
    PeerNews news{.has_answered = true};
    /// How it has gone, if that is certain.
    std::optional<std::string> gone;
    /// In ascending order.
    std::optional<std::vector<ProcessId>> report;
  };
  /// Places in the view, in ascending order.
  using Side = std::vector<std::size_t>;

  void learn(std::span<const PeerNews> news);
  [[nodiscard]] bool report();
  [[nodiscard]] bool is_awaited(std::size_t place) const;
  [[nodiscard]] bool hears(std::size_t listener, std::size_t speaker) const;
  [[nodiscard]] bool hear_each_other(std::size_t one, std::size_t other) const;
  [[nodiscard]] Side find_side(Side candidates) const;
  [[nodiscard]] bool is_voter(std::size_t place) const;
  [[nodiscard]] std::optional<JobView> go_on_with(Side side);
  [[nodiscard]] std::optional<JobView> stop_in_minority(const Side& side, std::size_t voters);
  [[nodiscard]] std::vector<LostProcess> losses_outside(const Side& side) const;
  [[nodiscard]] std::string fate_of(std::size_t place) const;
  [[nodiscard]] JobView ending(const Side& side, const std::string& consequence) const;

  const JobRecord& record_;
  JobView view_;
  std::size_t own_;
  MembershipRules rules_;
  Setback setback_;
  /// By place.
  std::vector<Peer> peers_;
  bool has_begun_ = false;
  /// Since the change began, and after this process has reported, since then.
  Duration waited_{};
};

/// As `process 1 was killed; process 2 has exited`, with the first few of many.
std::string to_string(std::span<const LostProcess> losses);

}  // namespace rondo
