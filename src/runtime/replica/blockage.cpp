#include "runtime/replica/blockage.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "graph/wait_for.hpp"

namespace rondo {
namespace {

constexpr std::size_t most_described = 16;

using Blockages = std::map<std::size_t, const Blockage*>;

struct StuckWait {
  std::size_t process = 0;
  const Blockage::Wait* wait = nullptr;
};

void find_stuck_members(const Blockages& blockages, Deadlock& deadlock) {
  WaitForGraph graph;
  const std::size_t live = graph.add_all_of();
  std::map<Device, std::size_t> vertices;
  for (const auto& [process, blockage] : blockages) {
    for (const Blockage::Blocked& member : blockage->members)
      vertices[member.device] = graph.add_any_of();
  }
  const auto vertex_of = [&](Device device) {
    const auto found = vertices.find(device);
    return found != vertices.end() ? found->second : live;
  };
  for (const auto& [process, blockage] : blockages) {
    for (const Blockage::Wait& wait : blockage->waits) {
      const std::size_t instance = graph.add_all_of();
      for (const std::vector<std::size_t>& participants : wait.lacks) {
        const std::size_t need = graph.add_any_of();
        graph.add_wait(instance, need);
        for (const std::size_t participant : participants)
          graph.add_wait(need, vertex_of(wait.meeting.device(participant)));
      }
      for (const auto& [participant, words] : wait.callers) {
        const std::size_t caller = vertex_of(wait.meeting.device(participant));
        if (caller != live) graph.add_wait(caller, instance);
      }
    }
  }
  graph.solve();
  for (const auto& [process, blockage] : blockages) {
    const std::size_t before = deadlock.members.size();
    for (const Blockage::Blocked& member : blockage->members) {
      if (!graph.ends(vertices[member.device])) deadlock.members[member.device] = member.turn;
    }
    if (deadlock.members.size() > before) deadlock.processes.push_back(process);
  }
}

// By key, in the order of first mention. Queued receives are left out, having spent no use.
std::vector<std::vector<StuckWait>> group_by_key(const std::vector<StuckWait>& stuck) {
  std::vector<std::vector<StuckWait>> keys;
  std::unordered_map<Meeting, std::size_t, Meeting::Hash> places;
  for (const StuckWait& each : stuck) {
    if (each.wait->is_queued) continue;
    const auto [place, is_new] = places.try_emplace(each.wait->meeting, keys.size());
    if (is_new) keys.emplace_back();
    keys[place->second].push_back(each);
  }
  return keys;
}

bool has_live_party_to_several(const std::vector<std::vector<StuckWait>>& keys,
                               const Deadlock& deadlock) {
  std::set<Device> parties;
  for (const std::vector<StuckWait>& uses : keys) {
    const Meeting& meeting = uses[0].wait->meeting;
    for (std::size_t participant = 0; participant < meeting.participants(); ++participant) {
      const Device party = meeting.device(participant);
      if (!deadlock.members.contains(party) && !parties.insert(party).second) return true;
    }
  }
  return false;
}

// Another process lacks a participant also in the uses which that participant has made, but which
// its own process has yet to offer.
void add_debts(const std::vector<StuckWait>& uses, const std::map<Device, std::size_t>& homes,
               Deadlock& deadlock) {
  const Meeting& meeting = uses[0].wait->meeting;
  std::vector<std::size_t> unoffered(meeting.participants());
  // By participant, and then by the process that lacks it.
  std::vector<std::map<std::size_t, std::size_t>> lacked(meeting.participants());
  for (const auto& [process, wait] : uses) {
    for (const auto& [participant, words] : wait->callers)
      unoffered[participant] += wait->is_offered ? 0 : 1;
    for (const std::vector<std::size_t>& participants : wait->lacks) {
      for (const std::size_t participant : participants) ++lacked[participant][process];
    }
  }
  for (std::size_t participant = 0; participant < meeting.participants(); ++participant) {
    if (!deadlock.members.contains(meeting.device(participant))) continue;
    std::size_t missed = 0;
    for (const auto& [process, count] : lacked[participant]) {
      const std::size_t made =
          process == homes.at(meeting.device(participant)) ? 0 : unoffered[participant];
      missed = std::max(missed, count - std::min(count, made));
    }
    if (missed > 0) deadlock.debts.push_back({meeting, participant, missed});
  }
}

// All that the processes know of one instance.
struct Attendance {
  const Meeting* meeting = nullptr;
  std::set<std::size_t> there;
  /// The participants that gave each site and description.
  std::map<std::string, std::vector<std::size_t>> sites;

  void add(const Blockage::Wait& wait) {
    meeting = &wait.meeting;
    std::vector<bool> is_lacked(meeting->participants(), wait.is_queued);
    for (const std::vector<std::size_t>& participants : wait.lacks) {
      for (const std::size_t participant : participants) is_lacked[participant] = true;
    }
    for (const auto& [participant, words] : wait.callers) {
      is_lacked[participant] = false;
      if (!words.empty()) sites[words].push_back(participant);
    }
    for (std::size_t participant = 0; participant < is_lacked.size(); ++participant) {
      if (!is_lacked[participant]) there.insert(participant);
    }
  }

  [[nodiscard]] std::vector<std::size_t> missing() const {
    std::vector<std::size_t> participants;
    for (std::size_t participant = 0; participant < meeting->participants(); ++participant) {
      if (!there.contains(participant)) participants.push_back(participant);
    }
    return participants;
  }

  [[nodiscard]] std::string text() const {
    std::string places;
    for (const auto& [words, participants] : sites) {
      places += places.empty() ? " (" : "; ";
      places += sites.size() == 1 ? words : devices_are(*meeting, participants) + " at " + words;
    }
    return fmt::format("{} there{}{}; {} missing",
                       devices_are(*meeting, std::vector(there.begin(), there.end())), places,
                       places.empty() ? "" : ")", devices_are(*meeting, missing()));
  }
};

Status cause_of(const Blockages& blockages, const std::vector<StuckWait>& stuck) {
  std::map<Device, std::string_view> returned;
  for (const auto& [process, blockage] : blockages) {
    for (const Blockage::Blocked& member : blockage->members) {
      if (!member.returned_as.empty()) returned[member.device] = member.returned_as;
    }
  }
  // Groups may have one name, and differ in their members.
  std::map<std::pair<std::string_view, std::uint64_t>, Attendance> instances;
  for (const auto& [process, wait] : stuck)
    instances[{wait->name, digest_of(wait->meeting)}].add(*wait);
  std::vector<std::string> lines;
  for (const auto& [identity, instance] : instances) {
    const std::string_view name = identity.first;
    for (const std::size_t participant : instance.missing()) {
      const auto gone = returned.find(instance.meeting->device(participant));
      if (gone != returned.end() && !instance.meeting->is_from_any)
        return never_came(name, gone->second);
    }
    lines.push_back(fmt::format("{}: {}", name, instance.text()));
  }
  return crossed_waits(lines.size(), [&](std::size_t index) { return lines[index]; });
}

}  // namespace

Deadlock find_deadlock(const Blockages& blockages) {
  Deadlock deadlock;
  find_stuck_members(blockages, deadlock);
  std::vector<StuckWait> stuck;
  std::map<Device, std::size_t> homes;
  for (const auto& [process, blockage] : blockages) {
    for (const Blockage::Blocked& member : blockage->members) homes[member.device] = process;
    for (const Blockage::Wait& wait : blockage->waits) {
      const auto is_stuck = [&](const auto& caller) {
        return deadlock.members.contains(wait.meeting.device(caller.first));
      };
      if (std::ranges::any_of(wait.callers, is_stuck)) stuck.push_back({process, &wait});
    }
  }
  const std::vector<std::vector<StuckWait>> keys = group_by_key(stuck);
  if (stuck.empty() || has_live_party_to_several(keys, deadlock)) return {};
  for (const std::vector<StuckWait>& uses : keys) add_debts(uses, homes, deadlock);
  deadlock.cause = cause_of(blockages, stuck);
  return deadlock;
}

Status crossed_waits(std::size_t count, FunctionRef<std::string(std::size_t)> describe) {
  std::string text =
      "the replicas would wait for ever; they must wait for their calls in one order";
  for (std::size_t index = 0; index < std::min(count, most_described); ++index)
    text += "\n  " + describe(index);
  if (count > most_described) text += fmt::format("\n  and {} more", count - most_described);
  return {Code::deadlock, text};
}

Status never_came(std::string_view use, std::string_view replica) {
  return {
      Code::failed_precondition,
      fmt::format("{}: {} has returned without making this call; every member must", use, replica)};
}

}  // namespace rondo
