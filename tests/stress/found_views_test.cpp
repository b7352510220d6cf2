// Changes of view that the harness has found to go wrong, each cut down to its core.

#include "cluster/job/memory_store.hpp"
#include "cluster/membership/view_change.hpp"
#include "support/catch.hpp"

namespace rondo::stress {
namespace {

using Ids = std::vector<ProcessId>;

constexpr MembershipRules view_rules{.peer_timeout = std::chrono::seconds(8)};
constexpr Duration time_to_answer = view_rules.peer_timeout / 4;

Setback some_loss(bool has_started_here = true) {
  return {{Code::unavailable, "a process was lost"}, has_started_here};
}

std::vector<PeerNews> news_without(std::size_t processes, const Ids& silent) {
  std::vector<PeerNews> news(processes, {.has_answered = true});
  for (const ProcessId id : silent) news[id] = {};
  return news;
}

TEST_CASE("half of the members give way to a larger side that overlaps them") {
  const JobRecord record(std::make_shared<MemoryStore>(), "job");
  const JobView view = JobView::first(4);
  ViewChange poorly_linked(record, view, 1, view_rules, some_loss());
  const std::vector<PeerNews> news = news_without(4, {0, 2});
  record.put_report(0, 3, {});
  CHECK_FALSE(poorly_linked.step(time_to_answer, news));
  record.put_report(0, 2, {1});
  record.put_report(0, 0, {1});
  CHECK_FALSE(poorly_linked.step(time_to_answer, news));

  SECTION("which then goes on") {
    ViewChange other(record, view, 0, view_rules, some_loss());
    CHECK(other.step(time_to_answer, news_without(4, {1})).value().members == Ids{0, 2, 3});
  }
  SECTION("unless that never decides") {
    CHECK(poorly_linked.step(2 * view_rules.peer_timeout, news).value().members == Ids{1, 3});
  }
}

TEST_CASE("a process that wakes between two reports does not push out the one that missed it") {
  const JobRecord record(std::make_shared<MemoryStore>(), "job");
  const JobView view = JobView::first(3);
  record.put_report(0, 2, {0});
  record.put_report(0, 1, {});
  ViewChange woken(record, view, 0, view_rules, some_loss());
  CHECK_FALSE(woken.step({}, news_without(3, {})));
  ViewChange witness(record, view, 1, view_rules, some_loss());
  CHECK(witness.step({}, news_without(3, {})).value().members == Ids{1, 2});
}

TEST_CASE("a newcomer stays on trial if a loss has kept the job from starting with it") {
  const JobRecord record(std::make_shared<MemoryStore>(), "job");
  const JobView view{.members = {0, 1, 2}, .newcomers = 1, .founders = 2, .admitted = {2}};
  record.note_gone(1, "was killed");
  record.put_report(0, 2, {});
  const bool has_started = GENERATE(false, true);
  const JobView next =
      ViewChange(record, view, 0, view_rules, some_loss(has_started)).step({}, {}).value();
  CHECK(next.members == Ids{0, 2});
  CHECK(next.newcomers == (has_started ? 0U : 1U));
}

}  // namespace
}  // namespace rondo::stress
