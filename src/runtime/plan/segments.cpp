// Cutting each device's jobs into segments. A job joins a segment only if neither it nor any other
// job is then held up: by a wait that it does not tolerate, which could be a deadlock, or for more
// than a *grain* of time, which would keep branches from running side by side.

#include <algorithm>
#include <set>

#include "gpu/replay.hpp"
#include "runtime/plan/binding.hpp"

namespace rondo {
namespace {

class SegmentCutter {
 public:
  SegmentCutter(const Plan& plan, float grain, Binding& binding)
      : plan_(plan),
        grain_(grain),
        binding_(binding),
        places_(plan.jobs.size()),
        newest_(plan.partitions.size()) {
    for (const auto& [earlier, later] : plan.edges) {
      places_[later].earlier.push_back(earlier);
      places_[earlier].later.push_back(later);
      places_[later].soonest = std::max(
          places_[later].soonest, places_[earlier].soonest + binding.jobs[earlier].nanoseconds);
    }
    for (const CopyUse& use : plan.copy_uses) ++places_[use.first_job].turns;
  }

  void cut() && {
    // A segment waits only for those begun before it, so the jobs that need none go first. Of
    // those, the reads of variables lead, so that the cuts do not depend on where a graph has them.
    const auto round_of = [](const Place& place) {
      return !place.earlier.empty() ? 2 : place.turns == 0 ? 1 : 0;
    };
    for (const int round : {0, 1, 2}) {
      for (Index job = 0; job < places_.size(); ++job) {
        if (round_of(places_[job]) == round && plan_.jobs[job].device->is_local()) add(job);
      }
    }
    write_out();
  }

 private:
  // Times are in nanoseconds from the run's start, with threads enough for everything.
  struct Place {
    std::vector<Index> earlier;
    std::vector<Index> later;
    Index turns = 0;
    /// When it could start if each job were a segment, and when it ends in its own.
    double soonest = 0;
    double end = 0;
  };
  struct Draft {
    std::vector<Index> jobs;
    std::vector<Index> awaited;
    /// The jobs outside it that need it, by their `soonest`.
    std::set<std::pair<double, Index>> followers;
    WaitSets::Set needs;
    WaitSets::Set tolerates;
    double begin = 0;
    /// Whether other segments wait for this one, and so have counted on its needs as they are.
    bool is_awaited = false;
  };

  [[nodiscard]] Index segment_of(Index job) const { return binding_.jobs[job].segment; }
  [[nodiscard]] double end_of(Index segment) const {
    return places_[drafts_[segment].jobs.back()].end;
  }

  [[nodiscard]] bool adds_no_wait(Index job, const WaitSets::Set& needs, Index segment) const {
    const Draft& draft = drafts_[segment];
    const Place& place = places_[job];
    // Adding the job would save nothing, and keep out the jobs after it that need more than the
    // segment does.
    if (binding_.jobs[job].nanoseconds > grain_ && end_of(segment) - draft.begin < grain_ &&
        !WaitSets::is_within(plan_.waits.tolerates(job), draft.tolerates)) {
      return false;
    }
    const auto is_inside = [&](Index earlier) { return segment_of(earlier) == segment; };
    if (place.turns == 0 && !place.earlier.empty() && std::ranges::all_of(place.earlier, is_inside))
      return true;
    return WaitSets::is_within(needs, draft.is_awaited ? draft.needs : draft.tolerates) &&
           WaitSets::is_within(draft.needs, plan_.waits.tolerates(job));
  }

  [[nodiscard]] bool adds_no_delay(Index job, Index segment) const {
    const Draft& draft = drafts_[segment];
    const double cost = binding_.jobs[job].nanoseconds;
    double ready = 0;
    for (const Index earlier : places_[job].earlier) {
      const Index other = segment_of(earlier);
      if (other > segment || (other != segment && end_of(other) > draft.begin + grain_ / 4))
        return false;
      ready = std::max(ready, other == segment ? places_[earlier].end : end_of(other));
    }
    const double queued = end_of(segment) - ready;
    if (queued > grain_ / 4 && queued + cost > grain_) return false;
    auto follower = draft.followers.begin();
    if (follower != draft.followers.end() && follower->second == job) ++follower;
    return follower == draft.followers.end() ||
           end_of(segment) + cost - draft.begin <=
               follower->first - places_[draft.jobs[0]].soonest + grain_;
  }

  // A job follows on from the latest segment that it needs, or else goes beside its siblings.
  [[nodiscard]] std::optional<Index> segment_for(Index job, const WaitSets::Set& needs) const {
    if (grain_ == 0 || binding_.jobs[job].pauses) return std::nullopt;
    std::optional<Index> latest;
    for (const Index earlier : places_[job].earlier)
      latest = std::max(latest.value_or(0), segment_of(earlier));
    for (const std::optional<Index>& segment : {latest, newest_[plan_.jobs[job].partition]}) {
      if (!segment) continue;
      const Index last = drafts_[*segment].jobs.back();
      if (plan_.jobs[last].device == plan_.jobs[job].device && !binding_.jobs[last].pauses &&
          !binding_.jobs[last].ends_segment && adds_no_wait(job, needs, *segment) &&
          adds_no_delay(job, *segment)) {
        return segment;
      }
    }
    return std::nullopt;
  }

  void add(Index job) {
    Place& place = places_[job];
    WaitSets::Set needs = plan_.waits.needs(job);
    double ready = 0;
    for (const Index earlier : place.earlier) {
      ready = std::max(ready, end_of(segment_of(earlier)));
      if (plan_.jobs[earlier].device == plan_.jobs[job].device)
        needs |= drafts_[segment_of(earlier)].needs;
    }
    const std::optional<Index> joined = segment_for(job, needs);
    const Index segment = binding_.jobs[job].segment = joined.value_or(Index(drafts_.size()));
    place.end = (joined ? end_of(segment) : ready) + binding_.jobs[job].nanoseconds;
    if (!joined) {
      drafts_.push_back({.tolerates = plan_.waits.tolerates(job), .begin = ready});
      if (!binding_.jobs[job].pauses) newest_[plan_.jobs[job].partition] = segment;
    }
    Draft& draft = drafts_[segment];
    draft.jobs.push_back(job);
    draft.needs |= needs;
    draft.tolerates &= plan_.waits.tolerates(job);
    draft.followers.erase({place.soonest, job});
    for (const Index later : place.later) draft.followers.emplace(places_[later].soonest, later);
    for (const Index earlier : place.earlier) {
      if (segment_of(earlier) == segment) continue;
      draft.awaited.push_back(segment_of(earlier));
      drafts_[segment_of(earlier)].is_awaited = true;
    }
  }

  void write_out() {
    std::vector<Edge> edges;
    binding_.roots.resize(plan_.partitions.size());
    for (Draft& draft : drafts_) {
      const auto index = static_cast<Index>(binding_.segments.size());
      const Job& first = plan_.jobs[draft.jobs[0]];
      Segment segment{.jobs = {Index(binding_.order.size()), Index(draft.jobs.size())},
                      .device = first.device};
      for (const Index job : draft.jobs) {
        binding_.order.push_back(job);
        segment.dependencies += places_[job].turns;
        segment.tasks += plan_.jobs[job].task != nullptr ? 1 : 0;
        segment.nanoseconds += binding_.jobs[job].nanoseconds;
        segment.least_nanoseconds += binding_.jobs[job].least_nanoseconds;
      }
      const auto is_hosts = [&](Index job) { return plan_.jobs[job].is_hosts; };
      if (first.is_on_gpu() && grain_ > 0 && std::ranges::none_of(draft.jobs, is_hosts))
        segment.replay = std::make_shared<Replay>();
      std::ranges::sort(draft.awaited);
      draft.awaited.erase(std::ranges::unique(draft.awaited).begin(), draft.awaited.end());
      for (const Index earlier : draft.awaited) edges.emplace_back(earlier, index);
      segment.dependencies += static_cast<Index>(draft.awaited.size());
      if (segment.dependencies == 0) binding_.roots[first.partition].push_back(index);
      if (!draft.is_awaited) ++binding_.last_segments;
      binding_.segments.push_back(segment);
    }
    // The last successor runs first, and a collective on a GPU must be queued before later kernels.
    std::ranges::sort(edges, {}, [&](const Edge& edge) {
      const Job& first = plan_.jobs[drafts_[edge.second].jobs[0]];
      return std::tuple(edge.first, first.kind == Job::Kind::collective && first.is_on_gpu(),
                        edge.second);
    });
    for (const auto& [earlier, later] : edges) {
      Stretch& successors = binding_.segments[earlier].successors;
      if (successors.count++ == 0) successors.first = Index(binding_.successors.size());
      binding_.successors.push_back(later);
    }
  }

  const Plan& plan_;
  double grain_;
  Binding& binding_;
  /// By job.
  std::vector<Place> places_;
  std::vector<Draft> drafts_;
  /// By partition.
  std::vector<std::optional<Index>> newest_;
};

}  // namespace

void cut_segments(const Plan& plan, float grain_nanoseconds, Binding& binding) {
  SegmentCutter(plan, grain_nanoseconds, binding).cut();
}

}  // namespace rondo
