// Processes cannot forget a series at the same moment, so they share no count of its topics. A
// message gives a topic's distance from the first whose votes the sender has yet to send along that
// edge. Messages keep their order, so the receiver knows which topic that is, even if it has
// forgotten the series: it had all the votes from that edge by then. So only neighbours can name
// such a topic to each other.

#include <algorithm>
#include <utility>

#include "cluster/assembly.hpp"

namespace rondo {
namespace {

// Stands in for a voter that will never come.
struct NoVoter final : Voter {
  void on_trouble(Topic& /*topic*/) noexcept override {}
  void on_decided(Topic& /*topic*/) noexcept override {}
};

// News of a topic may come after that of its owner's end, but is not far behind.
constexpr std::size_t most_retired = 64;

Series::Due due_of(const Series& series, std::size_t process) noexcept {
  const auto found = std::ranges::find(series.due, process, &Series::Due::process);
  return found != series.due.end() ? *found : Series::Due{process};
}

}  // namespace

Series& Assembly::open_series(std::uint64_t scope, std::uint64_t owner) {
  std::unique_ptr<Series>& series = series_[scope];
  if (series) return *series;
  series = spare_series_.take();
  if (!series) series = std::make_unique<Series>();
  series->scope = scope;
  series->owner = owner;
  series->joined = series->known = 0;
  series->due.clear();
  return *series;
}

Topic& Assembly::open_in(Series& series, std::uint64_t number) {
  Topic& topic = open({series.scope, number});
  if (std::exchange(topic.series, &series) == nullptr) ++series.open;
  series.known = std::max(series.known, number + 1);
  return topic;
}

Topic& Assembly::join_next(std::uint64_t scope, std::uint64_t owner, const Processes& processes,
                           Voter& voter) {
  Series& series = open_series(scope, owner);
  return enter(open_in(series, series.joined++), processes, voter);
}

bool Assembly::has_voted_ahead(std::uint64_t scope, std::size_t process) const noexcept {
  const auto series = series_.find(scope);
  if (series == series_.end()) return false;
  const Topic* const next = find({scope, series->second->joined});
  return next != nullptr && next->votes.find(process) != nullptr;
}

// The topics of a series have the same edges. One that was joined and is gone has used them all.
void Assembly::move_due(const Topic& topic, const VoteEdge& edge, bool have_come) const noexcept {
  Series& series = *topic.series;
  const auto index = static_cast<std::size_t>(&edge - topic.edges.data());
  while (series.due.size() <= index) series.due.push_back({topic.edges[series.due.size()].process});
  std::uint64_t& due = have_come ? series.due[index].heard : series.due[index].told;
  if (due != topic.id.number) return;
  const auto is_used = have_come ? &VoteEdge::has_heard : &VoteEdge::has_told;
  while (++due < series.known) {
    const Topic* const next = find({series.scope, due});
    if (next != nullptr ? !(next->edges[index].*is_used) : due >= series.joined) return;
  }
}

void Assembly::leave_series(Topic& topic) noexcept {
  Series& series = *std::exchange(topic.series, nullptr);
  if (--series.open > 0) return;
  const auto entry = series_.find(series.scope);
  spare_series_.give(std::move(entry->second));
  series_.erase(entry);
}

void Assembly::retire(std::uint64_t owner) {
  if (retired_.size() == most_retired) retired_.pop_front();
  retired_.push_back(owner);
  refuse_unjoined(owner);
}

void Assembly::refuse_unjoined(std::uint64_t owner) {
  static NoVoter nobody;
  std::vector<Series> retired;
  for (const auto& [scope, series] : series_) {
    if (series->owner == owner && series->joined < series->known) retired.push_back(*series);
  }
  for (const Series& series : retired) {
    const Processes processes = find({series.scope, series.known - 1})->processes;
    for (std::uint64_t number = series.joined; number < series.known; ++number) {
      vote_and_review(join_next(series.scope, owner, processes, nobody),
                      {Code::cancelled, "the replicas have returned"});
    }
  }
}

// A distance below 0 wraps round, and the receiver's sum wraps back.
Assembly::Address Assembly::address_of(const Topic& topic, std::size_t to) noexcept {
  if (topic.series == nullptr) return {topic.id};
  return {{topic.id.scope, topic.id.number - due_of(*topic.series, to).told},
          topic.series->owner,
          true};
}

Topic* Assembly::find(std::size_t from, const Address& address) const noexcept {
  if (!address.is_in_series) return find(address.id);
  const auto series = series_.find(address.id.scope);
  if (series == series_.end()) return nullptr;
  return find({address.id.scope, due_of(*series->second, from).heard + address.id.number});
}

Topic& Assembly::open(std::size_t from, const Address& address) {
  if (!address.is_in_series) return open(address.id);
  Series& series = open_series(address.id.scope, address.owner);
  return open_in(series, due_of(series, from).heard + address.id.number);
}

}  // namespace rondo
