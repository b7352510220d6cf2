// What the members of a team are blocked on, and which of them can never go on.
//
// A member is *blocked* if only the end of one of its calls can make it do anything. It is *live*
// if it is not blocked, or if one of its calls may end, since a callback on that could make more.
// A call may end if each party that it lacks is live. The other members are *stuck*.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "cluster/wire.hpp"
#include "core/meeting.hpp"
#include "rondo/function_ref.hpp"
#include "rondo/status.hpp"

namespace rondo {

/// The blocked members of one process, and the instances in which they wait.
struct Blockage {
  struct Blocked {
    Device device;
    /// The turn tells this wait from the member's later ones.
    std::uint64_t turn = 0;
    /// For a replica that has returned, its label.
    std::string returned_as;
  };
  struct Wait {
    Meeting meeting;
    std::string name;
    /// By participant, for the calls in this process: the host's own words for each, if it gave
    /// any.
    std::map<std::size_t, std::string> callers;
    /// The wait needs one participant of each list. Of another process it is known only that some
    /// participant is missing.
    std::vector<std::vector<std::size_t>> lacks;
    /// Whether the other processes have been told that all its members here have come.
    bool is_offered = false;
    /// Whether the wait is a queued receive, which has spent no use of its key.
    bool is_queued = false;
  };

  std::vector<Blocked> members;
  std::vector<Wait> waits;

  void write(WireWriter& writer) const;
  static Blockage read(WireReader& reader);
};

struct Deadlock {
  /// Uses of a key that a stuck member has missed. It spends them, so that its next call with that
  /// key meets the others' next.
  struct Debt {
    Meeting meeting;
    std::size_t participant = 0;
    std::size_t uses = 0;
  };

  /// Ok if there is no deadlock.
  Status cause;
  /// The stuck members, and their turns.
  std::map<Device, std::uint64_t> members;
  std::vector<Debt> debts;
  /// The processes that have a stuck member. This list is not written.
  std::vector<std::size_t> processes;

  void write(WireWriter& writer) const;
  static Deadlock read(WireReader& reader);
};

/// From the blockages by process; members that are in none are live. It finds nothing while a live
/// member is a party to several of the stuck keys: that one would get the error from one of them,
/// and then be a use behind with the others.
Deadlock find_deadlock(const std::map<std::size_t, const Blockage*>& blockages);

/// The `deadlock` of replicas that wait for that many instances, each of which `describe` tells of.
Status crossed_waits(std::size_t count, FunctionRef<std::string(std::size_t)> describe);
/// The error for a use of a key that needs a replica which has returned.
Status never_came(std::string_view use, std::string_view replica);

}  // namespace rondo
