#include "runtime/plan_cache.hpp"

#include <algorithm>
#include <iterator>
#include <mutex>

namespace rondo {

std::shared_ptr<Executable> PlanCache::find(const GraphData& graph,
                                            FunctionRef<bool(const Plan&)> fits) {
  const std::lock_guard lock(lock_);
  const auto entry = entries_.find(&graph);
  if (entry == entries_.end()) return nullptr;
  auto& plans = entry->second.plans;
  const auto found =
      std::ranges::find_if(plans, [&](const auto& each) { return fits(each->plan); });
  if (found == plans.end()) return nullptr;
  entry->second.last_use = ++uses_;
  std::rotate(plans.begin(), found, found + 1);
  return plans.front();
}

// Each of these drops plans outside the lock, since a kernel may hold the last copy of a graph.

void PlanCache::insert(const GraphData& graph, std::shared_ptr<Executable> executable) {
  std::vector<std::shared_ptr<Executable>> evicted;
  const std::lock_guard lock(lock_);
  if (entries_.size() >= most_graphs && !entries_.contains(&graph)) {
    const std::uint64_t recent = uses_ - most_graphs / 2;
    boost::unordered::erase_if(entries_, [&](const auto& entry) {
      if (entry.second.last_use > recent) return false;
      std::ranges::copy(entry.second.plans, std::back_inserter(evicted));
      return true;
    });
  }
  Entry& entry = entries_[&graph];
  entry.last_use = ++uses_;
  if (entry.plans.size() == most_plans_a_graph) {
    evicted.push_back(std::move(entry.plans.back()));
    entry.plans.pop_back();
  }
  entry.plans.insert(entry.plans.begin(), std::move(executable));
}

void PlanCache::forget(const GraphData* graph) noexcept {
  Entry dropped;
  const std::lock_guard lock(lock_);
  if (const auto entry = entries_.find(graph); entry != entries_.end()) {
    dropped = std::move(entry->second);
    entries_.erase(entry);
  }
}

void PlanCache::clear() {
  decltype(entries_) dropped;
  const std::lock_guard lock(lock_);
  dropped.swap(entries_);
}

}  // namespace rondo
