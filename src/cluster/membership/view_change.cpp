#include "cluster/membership/view_change.hpp"

#include <algorithm>
#include <utility>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace rondo {
namespace {

// A process answers a loss at once, from its clock's thread, so it gets a part of the timeout.
constexpr int answers_a_timeout = 4;
// A process that has let go of its link is dead, has left, or is about to report.
constexpr Duration time_after_link = std::chrono::milliseconds(250);

}  // namespace

ViewChange::ViewChange(const JobRecord& record, JobView view, ProcessId own, MembershipRules rules,
                       Setback setback)
    : record_(record),
      view_(std::move(view)),
      own_(view_.place_of(own).value()),
      rules_(rules),
      setback_(std::move(setback)),
      peers_(view_.members.size()) {}

std::optional<JobView> ViewChange::step(Duration passed, std::span<const PeerNews> news) {
  if (std::optional<JobView> next = record_.view(view_.number + 1)) return next;
  if (!std::exchange(has_begun_, true)) record_.begin_change(view_.number);
  waited_ += passed;
  learn(news);
  if (!report()) return std::nullopt;
  Side reporters;
  std::size_t voters = 0;
  for (std::size_t place = 0; place < peers_.size(); ++place) {
    if (is_awaited(place)) return std::nullopt;
    if (peers_[place].report && !peers_[place].gone) reporters.push_back(place);
    voters += is_voter(place) ? 1 : 0;
  }

  const Side best = find_side(reporters);
  std::erase_if(reporters, [this](std::size_t place) { return !hear_each_other(own_, place); });
  Side side = find_side(std::move(reporters));
  if (best.size() >= side.size() && std::ranges::binary_search(best, own_)) side = best;
  const auto votes = std::ranges::count_if(side, [&](std::size_t each) { return is_voter(each); });
  const bool is_minority = std::cmp_less(2 * votes, voters);
  // The better side may itself wait for a whole timeout, and a proposal from here would undo it.
  const bool is_outdone = best.size() >= side.size() && best != side;
  if (is_outdone && (!is_minority || rules_.has_launcher) && waited_ / 2 < rules_.peer_timeout)
    return std::nullopt;
  return is_minority ? stop_in_minority(side, voters) : go_on_with(std::move(side));
}

void ViewChange::learn(std::span<const PeerNews> news) {
  for (std::size_t place = 0; place < peers_.size(); ++place) {
    Peer& peer = peers_[place];
    if (place == own_ || peer.gone) continue;
    if (!news.empty()) peer.news = news[place];
    peer.gone = record_.gone(view_.members[place]);
    // A launcher ends the job if a process has exited by itself, and only it can tell.
    if (!peer.gone && peer.news.has_exited && !rules_.has_launcher)
      peer.gone = peer.news.has_departed ? "has ended its runtime" : "has exited or been killed";
    if (peer.gone || peer.report) continue;
    peer.report = record_.report(view_.number, view_.members[place]);
    if (peer.report) std::ranges::sort(*peer.report);
  }
}

// Gives whether this process has reported.
bool ViewChange::report() {
  if (peers_[own_].report) return true;
  const auto is_silent = [](const Peer& peer) { return !peer.gone && peer.news.is_silent(); };
  if (waited_ < rules_.peer_timeout / answers_a_timeout && std::ranges::any_of(peers_, is_silent))
    return false;
  std::vector<ProcessId> unheard;
  for (std::size_t place = 0; place < peers_.size(); ++place) {
    const PeerNews& news = peers_[place].news;
    if (!news.has_answered && !news.has_departed) unheard.push_back(view_.members[place]);
  }
  std::ranges::sort(unheard);
  record_.put_report(view_.number, view_.members[own_], unheard);
  peers_[own_].report = std::move(unheard);
  waited_ = {};
  return true;
}

bool ViewChange::is_awaited(std::size_t place) const {
  const Peer& peer = peers_[place];
  if (peer.gone) return false;
  // A member that this one hears may be on a larger side with one that this one does not.
  if (peer.news.is_silent()) {
    if (peer.report || waited_ >= rules_.peer_timeout) return false;
    for (std::size_t other = 0; other < peers_.size(); ++other) {
      const Peer& witness = peers_[other];
      if (witness.report && !witness.gone && hears(other, place)) return true;
    }
    return false;
  }
  // The launcher has yet to say whether the job goes on.
  if (peer.news.has_exited) return waited_ < rules_.peer_timeout;
  if (peer.report) return false;
  const bool has_let_go = peer.news.has_departed || peer.news.is_disconnected;
  return waited_ < (has_let_go && !rules_.has_launcher
                        ? std::min(time_after_link, rules_.peer_timeout)
                        : rules_.peer_timeout);
}

bool ViewChange::hears(std::size_t listener, std::size_t speaker) const {
  return !std::ranges::binary_search(*peers_[listener].report, view_.members[speaker]);
}

bool ViewChange::hear_each_other(std::size_t one, std::size_t other) const {
  return hears(one, other) && hears(other, one);
}

// The candidate with most broken ways goes, and so on. Among equals it is the one that most have
// not heard, which may have been frozen, and then the youngest. So all who have the same reports
// find the same side.
ViewChange::Side ViewChange::find_side(Side candidates) const {
  // By place: its broken ways, and how many do not hear it.
  std::vector<std::pair<int, int>> faults(peers_.size());
  const auto count_ways_of = [&](std::size_t place, int each) {
    for (const std::size_t other : candidates) {
      if (!hear_each_other(place, other)) faults[other].first += each;
      if (!hears(place, other)) faults[other].second += each;
    }
  };
  for (const std::size_t place : candidates) count_ways_of(place, 1);
  while (true) {
    const std::size_t worst = std::ranges::max(
        candidates, {}, [&](std::size_t place) { return std::pair(faults[place], place); });
    if (faults[worst].first == 0) return candidates;
    std::erase(candidates, worst);
    count_ways_of(worst, -1);
  }
}

bool ViewChange::is_voter(std::size_t place) const {
  const Peer& peer = peers_[place];
  const bool has_left = peer.news.has_departed && !peer.report;
  return !peer.gone && !has_left && (setback_.has_started_here || !view_.is_newcomer(place));
}

std::optional<JobView> ViewChange::go_on_with(Side side) {
  // If nobody is missing, the newcomers may be why the work did not start.
  if (side.size() == peers_.size() && !setback_.has_started_here)
    side.resize(side.size() - view_.newcomers);
  JobView next{.number = view_.number + 1, .founders = view_.founders, .admitted = view_.admitted};
  next.losses = losses_outside(side);
  for (const std::size_t place : side) next.members.push_back(view_.members[place]);
  // Newcomers that have not had their trial stay on it, unless nobody else is left.
  if (!setback_.has_started_here && !side.empty() && !view_.is_newcomer(side[0])) {
    next.newcomers =
        std::ranges::count_if(side, [this](std::size_t place) { return view_.is_newcomer(place); });
  }
  const std::vector<ProcessId> applicants = record_.applicants(view_);
  for (const ProcessId id : applicants) {
    if (!record_.is_ready(id)) continue;
    next.members.push_back(id);
    next.admitted.push_back(id);
    ++next.newcomers;
  }
  if (next.members.size() < std::max<std::size_t>(rules_.min_processes, 1)) {
    if (side.size() + applicants.size() >= rules_.min_processes && waited_ < rules_.peer_timeout)
      return std::nullopt;
    return record_.propose(
        ending(side, fmt::format("that leaves {} of the {} processes that --min-processes asks for",
                                 next.members.size(), rules_.min_processes)));
  }
  if (setback_.is_last_try && next.members == view_.members)
    return record_.propose(ending(side, "all the processes are there, but it keeps happening"));
  return record_.propose(next);
}

// The other side may yet decide, and then the message can say that the job has gone on.
std::optional<JobView> ViewChange::stop_in_minority(const Side& side, std::size_t voters) {
  if (waited_ < rules_.peer_timeout) return std::nullopt;
  const JobView last =
      ending(side, fmt::format("process {} is in touch with only {} of the job's {} "
                               "processes, so it stops",
                               view_.members[own_], side.size(), voters));
  // On one host, the rest are frozen, and the launcher would wait for them for ever.
  return rules_.has_launcher ? record_.propose(last) : last;
}

std::vector<LostProcess> ViewChange::losses_outside(const Side& side) const {
  std::vector<LostProcess> losses;
  for (std::size_t place = 0; place < peers_.size(); ++place) {
    if (std::ranges::binary_search(side, place)) continue;
    const ProcessId id = view_.members[place];
    const std::string name =
        setback_.names.empty() ? fmt::format("process {}", id) : setback_.names[place];
    losses.push_back({id, name + ' ' + fate_of(place)});
  }
  return losses;
}

std::string ViewChange::fate_of(std::size_t place) const {
  const Peer& peer = peers_[place];
  if (peer.gone) return *peer.gone;
  if (view_.is_newcomer(place) && !setback_.has_started_here)
    return "could not join: " + setback_.cause.message();
  if (peer.report) return "is cut off";
  if (peer.news.has_departed) return "has ended its runtime";
  if (peer.news.is_disconnected) return "has exited or is cut off";
  return fmt::format("has not answered for {} s; it is frozen or gone",
                     to_seconds(rules_.peer_timeout));
}

JobView ViewChange::ending(const Side& side, const std::string& consequence) const {
  const std::vector<LostProcess> losses = losses_outside(side);
  const Status cause(
      Code::unavailable,
      (losses.empty() ? setback_.cause.message() : to_string(losses)) + "; " + consequence);
  return {.number = view_.number + 1, .ending = JobEnding{cause, setback_.has_started}};
}

std::string to_string(std::span<const LostProcess> losses) {
  constexpr std::size_t most_named = 8;
  std::string text;
  for (const LostProcess& loss : losses.first(std::min(losses.size(), most_named)))
    text += (text.empty() ? "" : "; ") + loss.account;
  if (losses.size() > most_named)
    text += fmt::format("; {} more are lost", losses.size() - most_named);
  return text;
}

}  // namespace rondo
