#include "replicas/plot.hpp"

#include <fmt/ranges.h>

#include <array>

namespace rondo::stress {
namespace {

std::string describe(const Collective& collective) {
  const Operation& node = collective.node;
  const Terms& terms = node.terms;
  std::string text = fmt::format("{} \"{}\" in {}", op_name(node.op), collective.key,
                                 group_name(collective.group));
  if (node.op == Op::all_reduce) text += fmt::format(", {} by {}", terms.reduce, terms.algorithm);
  if (node.op == Op::reduce_scatter) text += fmt::format(", {}", terms.reduce);
  if (node.op == Op::broadcast) text += fmt::format(", from rank {}", terms.root);
  if (node.op == Op::shift) text += fmt::format(", by {}, wrap {}", terms.offset, terms.wrap);
  if (!collective.pieces.empty()) text += fmt::format(", in parts of {}", collective.pieces);
  if (collective.is_uneven) text += ", with lengths";
  for (std::size_t participant = 0; participant < collective.parts.size(); ++participant) {
    const Part& part = collective.parts[participant];
    text += fmt::format("\n    cpu:{} gives {}[{}, {}], {}{}", part.device,
                        rondo::name_of(node.type.dtype), node.rows[participant], node.type.width,
                        name_of(part.form), part.is_watched ? ", watched" : "");
    if (part.after) text += fmt::format(", from a callback on call {}", *part.after);
  }
  return text;
}

std::string describe(const Move& move, Fault fault) {
  switch (move.kind) {
    case Move::Kind::start:
      return fmt::format("starts call {}", *move.collective);
    case Move::Kind::wait:
      return fmt::format("waits for call {}", *move.collective);
    case Move::Kind::poll:
      return fmt::format("waits {} us for call {}", move.time.count(), *move.collective);
    case Move::Kind::pause:
      return fmt::format("pauses for {} us", move.time.count());
    case Move::Kind::yield:
      return "yields";
    case Move::Kind::linger:
      return "waits until the culprit's call has settled";
    case Move::Kind::detach:
      return "detaches";
    case Move::Kind::offend:
      break;
  }
  return fmt::format("commits the fault: {}", name_of(fault));
}

std::string describe(const Step& step) {
  std::string text =
      fmt::format("{} {}", step.is_on_fibers ? "replicate" : "attach", group_name(step.team));
  if (step.fault != Fault::none)
    text += fmt::format("; fault of cpu:{}: {}", step.culprit, name_of(step.fault));
  if (step.victim) text += fmt::format(", in call {}", *step.victim);
  for (std::size_t index = 0; index < step.collectives.size(); ++index) {
    if (!step.collectives[index].parts.empty())
      text += fmt::format("\n  call {}: {}", index, describe(step.collectives[index]));
  }
  for (const Move& move : step.moves)
    text += fmt::format("\n  cpu:{} {}", move.device, describe(move, step.fault));
  return text;
}

}  // namespace

std::optional<std::size_t> Collective::participant_of(int device) const noexcept {
  for (std::size_t participant = 0; participant < parts.size(); ++participant) {
    if (parts[participant].device == device) return participant;
  }
  return std::nullopt;
}

std::string_view name_of(Fault fault) noexcept {
  constexpr std::array names{"none",
                             "another dtype",
                             "another shape",
                             "another collective",
                             "strided",
                             "overlap",
                             "wrong size",
                             "dropped future",
                             "cancel",
                             "timeout",
                             "abort",
                             "throw",
                             "shutdown",
                             "early return",
                             "deadlock",
                             "cancelled replicate",
                             "dropped replicate"};
  return names[static_cast<std::size_t>(fault)];
}

std::string_view name_of(Form form) noexcept {
  constexpr std::array names{"out of place", "in place", "as a graph node"};
  return names[static_cast<std::size_t>(form)];
}

std::string describe(const Plot& plot) {
  std::string text = fmt::format("segments of {} bytes, slices of at least {}\n",
                                 plot.stage.segment_bytes, plot.stage.least_slice_bytes);
  if (plot.threads > 0) text += fmt::format("threads for fibers: {}\n", plot.threads);
  for (std::size_t group = 0; group < plot.stage.groups.size(); ++group)
    text += fmt::format("{} is cpus {}\n", group_name(group), plot.stage.groups[group]);
  for (std::size_t step = 0; step < plot.steps.size(); ++step)
    text += fmt::format("step {}: {}\n", step, describe(plot.steps[step]));
  return text;
}

}  // namespace rondo::stress
