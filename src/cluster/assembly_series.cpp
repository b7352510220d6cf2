// Processes cannot forget a series at the same moment, so they share no count of its topics. A
// message gives a topic's distance from the first that the sender has not voted on. Messages keep
// their order, so the receiver knows which topic that is, even if it has forgotten the series: it
// had all the sender's votes by then.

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

}  // namespace

Series& Assembly::open_series(std::uint64_t scope, std::uint64_t owner) {
  std::unique_ptr<Series>& series = series_[scope];
  if (series) return *series;
  series = spare_series_.take();
  if (!series) series = std::make_unique<Series>();
  series->scope = scope;
  series->owner = owner;
  series->joined = series->known = 0;
  series->due.assign(spread_.processes(), 0);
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
  return next != nullptr && next->votes[process].is_cast;
}

// A topic that was joined and is gone has had every vote.
void Assembly::pass_votes(Series& series, std::size_t process) const noexcept {
  std::uint64_t& due = series.due[process];
  while (++due < series.known) {
    const Topic* const next = find({series.scope, due});
    if (next != nullptr ? !next->votes[process].is_cast : due >= series.joined) return;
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
Assembly::Address Assembly::address_of(const Topic& topic) const noexcept {
  if (topic.series == nullptr) return {topic.id};
  return {{topic.id.scope, topic.id.number - topic.series->due[spread_.process()]},
          topic.series->owner,
          true};
}

Topic* Assembly::find(std::size_t from, const Address& address) const noexcept {
  if (!address.is_in_series) return find(address.id);
  const auto series = series_.find(address.id.scope);
  if (series == series_.end()) return nullptr;
  return find({address.id.scope, series->second->due[from] + address.id.number});
}

Topic& Assembly::open(std::size_t from, const Address& address) {
  if (!address.is_in_series) return open(address.id);
  Series& series = open_series(address.id.scope, address.owner);
  return open_in(series, series.due[from] + address.id.number);
}

}  // namespace rondo
