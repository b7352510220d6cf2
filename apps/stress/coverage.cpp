#include "coverage.hpp"

#include <fmt/core.h>

#include <array>

namespace rondo::stress {

void Coverage::count_operations(const Ledger& ledger) {
  for (const RunEntry& run : ledger.runs()) {
    if (run.has_failed()) continue;
    for (const Operation& node : ledger.scenario().graphs[run.submission.graph]) {
      if (meets_others(node.op) || is_state(node.op)) count(Section::operations, op_name(node.op));
      if (meets_others(node.op)) count_meeting(ledger.scenario(), node);
    }
  }
}

void Coverage::count_meeting(const Scenario& scenario, const Operation& node) {
  const auto count_if = [&](bool holds, std::string_view name) {
    if (holds) count(Section::circumstances, name);
  };
  count_if(node.op == Op::send && node.capacity == 0, "synchronous send");
  if (node.op == Op::send || node.op == Op::receive) return;

  const std::int64_t elements = node.type.rows * node.type.width;
  const std::int64_t ranks = std::ssize(scenario.groups[scenario.group_of(node)]);
  count(Section::circumstances, node.key ? "keyed" : "private");
  count_if(node.terms.algorithm == "ring", "ring");
  count_if(ranks == 1, "group of one");
  count_if(elements == 0, "empty");
  count_if(elements > 0 && elements < ranks, "fewer elements than ranks");
  count_if(node.type.rows == any_rows, "ragged or gathered");
  count_if(node.op == Op::broadcast && elements * std::int64_t(size_of(node.type.dtype)) >
                                           std::int64_t(scenario.segment_bytes),
           "several segments");
}

std::uint64_t Coverage::times(Section section, std::string_view name) const {
  const auto found = counts_.find({section, name});
  return found != counts_.end() ? found->second : 0;
}

std::string Coverage::table() const {
  constexpr std::array headings{"injected",
                                "how runs ended",
                                "nodes in runs that succeeded",
                                "of those collectives and sends",
                                "scenarios also run as programs",
                                "steps of replicas, by their fault",
                                "how replicas' calls ended",
                                "replicas' calls that succeeded",
                                "hosts in several processes that",
                                "optimized programs that",
                                "calls on a warm channel, by their fault",
                                "faults in modelled jobs",
                                "modelled jobs that went on from",
                                "how modelled jobs' processes ended",
                                "faults in jobs that heal",
                                "jobs that went on from",
                                "how jobs that heal ended"};
  std::string text;
  std::optional<Section> shown;
  for (const auto& [key, times] : counts_) {
    if (key.first != shown)
      text += fmt::format("{}\n", headings[static_cast<std::size_t>(key.first)]);
    shown = key.first;
    text += fmt::format("  {:<28}{:>12}\n", key.second, times);
  }
  return text;
}

}  // namespace rondo::stress
