#include <algorithm>
#include <numeric>

#include "random.hpp"
#include "replicas/moves.hpp"
#include "replicas/plot.hpp"

namespace rondo::stress {
namespace {

bool has(const Members& members, int device) { return std::ranges::count(members, device) > 0; }

class StepGenerator {
 public:
  StepGenerator(const Plot& plot, Random& random)
      : groups_(plot.stage.groups), random_(random), is_threaded_(plot.threads > 0) {}

  Step generate(bool may_fail) && {
    step_.team = random_.one_in(3) ? random_.below(groups_.size()) : 0;
    step_.is_on_fibers = is_threaded_ && !random_.one_in(3);
    if (may_fail && team().size() > 1 && !random_.one_in(4)) choose_fault();

    const std::size_t count = 1 + random_.below(random_.pick<std::size_t>({2, 6, 12}));
    if (has_victim(step_.fault)) step_.victim = random_.below(count);
    while (step_.collectives.size() < count)
      step_.collectives.size() == step_.victim ? add_victim() : add_bystander();
    if (step_.fault == Fault::deadlock) add_crossed_pair();
    const bool aborts = step_.fault == Fault::abort || step_.fault == Fault::raise;
    if (aborts && !step_.is_on_fibers && random_.one_in(2)) {
      step_.abort_barrier = count;
      add(Op::barrier, step_.team).key = "roll call";
      step_.fresh_start = count + 1;
      add(Op::all_reduce, step_.team);
    }
    choose_moves(step_, random_, is_threaded_);
    return std::move(step_);
  }

 private:
  [[nodiscard]] const Members& team() const { return groups_[step_.team]; }

  void choose_fault() {
    const Fault last = step_.is_on_fibers ? Fault::drop_replicate : Fault::shutdown;
    step_.fault = static_cast<Fault>(1 + random_.below(static_cast<std::size_t>(last)));
    step_.culprit = random_.pick(team());
  }

  Op any_op() {
    return random_.pick({Op::all_reduce, Op::all_reduce, Op::all_reduce, Op::broadcast,
                         Op::all_gather, Op::reduce_scatter, Op::all_to_all, Op::shift, Op::barrier,
                         Op::send, Op::send});
  }

  void choose_terms(Operation& node, std::int64_t ranks) {
    const DType dtype = node.type.dtype;
    if (node.op == Op::all_reduce || node.op == Op::reduce_scatter)
      node.terms.reduce =
          random_.pick({"sum", "sum", "min", "max", is_float(dtype) ? "mean" : "prod"});
    if (node.op == Op::all_reduce) node.terms.algorithm = random_.pick({"auto", "ring", "direct"});
    if (node.op == Op::broadcast) node.terms.root = random_.between(0, ranks - 1);
    if (node.op != Op::shift) return;
    node.terms.offset = random_.between(-ranks, ranks);
    node.terms.wrap = random_.one_in(2);
  }

  // `party` is among its members. Its inputs have at least `least` rows and columns.
  Collective& add(Op op, std::size_t group, std::optional<int> party = {}, std::int64_t least = 0) {
    Members members = groups_[group];
    if (op == Op::send) {
      do {
        random_.shuffle(members);
      } while (party && members[0] != party && members[1] != party);
      members.resize(2);
    }
    Collective& added = step_.collectives.emplace_back();
    added.key = random_.pick({"a", "b", "c"});
    added.group = group;
    Operation& node = added.node;
    node.id = step_.collectives.size() - 1;
    node.op = op;
    node.type.dtype =
        op == Op::barrier
            ? DType::f32
            : random_.pick({DType::u8, DType::i32, DType::f16, DType::f32, DType::f32, DType::f64});
    node.type.width = std::max(least, random_.between(1, 3));
    choose_terms(node, std::ssize(members));

    // A long message is copied outside the rendezvous.
    const std::int64_t most =
        op == Op::send && random_.one_in(8) ? 4000 : random_.pick({0, 3, 9, 9, 40, 40});
    const bool is_ragged = (op == Op::all_gather || op == Op::all_to_all) && random_.one_in(2);
    const bool fits_in_place = op == Op::all_reduce || op == Op::all_gather;
    for (const int device : members) {
      node.rows.push_back(is_ragged || node.rows.empty() ? least + random_.between(0, most)
                                                         : node.rows[0]);
      const bool is_in_place = op == Op::broadcast || (fits_in_place && random_.one_in(2));
      added.parts.push_back({.device = device,
                             .form = is_in_place ? Form::in_place : Form::separate,
                             .is_watched = random_.one_in(2)});
    }
    return added;
  }

  void cut_into_pieces(Collective& collective) {
    std::int64_t left = collective.node.rows[0] * collective.node.type.width;
    for (std::size_t cuts = random_.below(5); cuts > 0; --cuts)
      left -= collective.pieces.emplace_back(random_.between(0, left));
    collective.pieces.push_back(left);
    random_.shuffle(collective.pieces);
    for (Part& part : collective.parts) part.form = Form::in_place;
  }

  // The keys among fibers are their own, and a graph is not told that a team has stopped.
  void choose_graphs(Collective& collective) {
    const bool insiders_may = !step_.is_on_fibers && !spoils_step(step_.fault) && random_.one_in(4);
    const bool is_victim = collective.node.id == step_.victim;
    for (Part& part : collective.parts) {
      const bool is_guilty = is_victim && part.device == step_.culprit;
      if (!has(team(), part.device) || (insiders_may && !is_guilty && random_.one_in(2)))
        part.form = Form::graph;
    }
  }

  // An error skips a callback, and so a use of its key. That is safe only if every key is then
  // done.
  void choose_callbacks(Collective& collective) {
    const std::size_t index = collective.node.id;
    if (index == 0 || step_.fault == Fault::early_return || step_.fault == Fault::deadlock) return;
    collective.key = "link" + std::to_string(index);
    for (Part& part : collective.parts) {
      const Collective& earlier = step_.collectives[random_.below(index)];
      const auto participant = earlier.participant_of(part.device);
      if (participant && earlier.node.id != step_.victim &&
          earlier.parts[*participant].form != Form::graph && part.form != Form::graph)
        part.after = earlier.node.id;
    }
  }

  // Graphs and calls share only the plain forms.
  void choose_forms(Collective& collective) {
    choose_graphs(collective);
    if (std::ranges::count(collective.parts, Form::graph, &Part::form) > 0) return;
    if (collective.node.op == Op::all_reduce && random_.one_in(3)) cut_into_pieces(collective);
    collective.is_uneven = collective.node.op == Op::all_to_all && random_.one_in(2);
  }

  void add_bystander() {
    std::size_t group = random_.one_in(2) ? step_.team : random_.below(groups_.size());
    const auto is_inside = [&](int device) { return has(team(), device); };
    if (spoils_step(step_.fault) && !std::ranges::all_of(groups_[group], is_inside))
      group = step_.team;
    const Op op = any_op();
    Collective& added = add(op == Op::send && groups_[group].size() == 1 ? Op::shift : op, group);
    choose_forms(added);
    if (random_.one_in(4)) choose_callbacks(added);
  }

  [[nodiscard]] bool suits_fault(Op op) const {
    switch (step_.fault) {
      case Fault::other_call:
        return op != Op::barrier && op != Op::send;
      case Fault::overlap:
        return op == Op::all_reduce || op == Op::shift;
      case Fault::wrong_size:
        return op != Op::barrier && op != Op::send && op != Op::broadcast;
      default:
        return op != Op::barrier || step_.fault >= Fault::drop;
    }
  }

  void add_victim() {
    Op op = any_op();
    while (!suits_fault(op)) op = any_op();
    const bool is_misuse = step_.fault < Fault::drop;
    Collective& victim = add(op, step_.team, step_.culprit, is_misuse ? 2 : 0);
    const std::size_t participant = *victim.participant_of(step_.culprit);
    if (is_misuse) {
      choose_graphs(victim);
      if (op != Op::broadcast) victim.parts[participant].form = Form::separate;
      return;
    }
    choose_forms(victim);
    if (step_.fault != Fault::timeout && random_.one_in(2)) return;
    const std::size_t participants = victim.parts.size();
    step_.straggler =
        victim.parts[(participant + 1 + random_.below(participants - 1)) % participants].device;
  }

  void add_crossed_pair() {
    step_.victim = step_.collectives.size();
    Collective second = add(any_op(), step_.team, step_.culprit);
    step_.collectives.back().key = "first";
    second.key = "second";
    ++second.node.id;
    step_.collectives.push_back(std::move(second));
  }

  const std::vector<Members>& groups_;
  Random& random_;
  bool is_threaded_;
  Step step_;
};

}  // namespace

Plot generate_plot(std::uint64_t seed, bool is_threaded) {
  Random random(mix(seed, is_threaded ? 3 : 2));
  Plot plot{.threads = is_threaded ? random.pick<std::size_t>({1, 2, 2, 4}) : 0,
            .keeps_poison = random.one_in(2)};
  plot.stage.segment_bytes = random.pick<std::size_t>({1, 8, 24, 64, 4096});
  plot.stage.least_slice_bytes = random.pick<std::size_t>({1, 8, 64, 4096});

  Members all(random.pick<std::size_t>({1, 2, 2, 3, 3, 4, 5, most_devices}));
  std::iota(all.begin(), all.end(), 0);
  plot.stage.groups.assign(1 + random.below(4), all);
  for (std::size_t group = 1; group < plot.stage.groups.size(); ++group) {
    random.shuffle(plot.stage.groups[group]);
    plot.stage.groups[group].resize(1 + random.below(all.size()));
  }

  // The last step has no fault, to show that those before it have left no trace.
  for (std::size_t left = 2 + random.below(3); left > 0; --left) {
    plot.steps.push_back(StepGenerator(plot, random).generate(left > 1));
    if (plot.steps.back().fault == Fault::shutdown) break;
  }
  return plot;
}

}  // namespace rondo::stress
