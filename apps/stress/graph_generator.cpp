// Events (a collective, a send, a state op) are made one after another, and each gives nodes to one
// or more graphs. A node waits only for those of earlier events, which is why a step always ends.

#include <algorithm>
#include <numeric>

#include "generator.hpp"

namespace rondo::stress {
namespace {

class GraphGenerator {
 public:
  GraphGenerator(Random& random, const GraphWishes& wishes) : random_(random), wishes_(wishes) {}

  Scenario generate() && {
    add_groups();
    scenario_.graphs.resize(1 + random_.below(std::min<std::size_t>(devices() + 1, 4)));
    scenario_.segment_bytes =
        random_.pick<std::size_t>({1, 8, 24, 100}) * (1 + wishes_.most_rows / 32);
    scenario_.least_slice_bytes = random_.pick<std::size_t>({1, 16, 64, 16384});
    for (std::size_t left = 1 + random_.below(2); left > 0; --left) types_.push_back(new_type());
    for (std::size_t left = random_.pick<std::size_t>({0, 0, 1, 1, 2}); left > 0; --left) {
      scenario_.variables.push_back({any_place(), random_.pick(types_)});
      owners_.push_back(any_graph());
    }

    std::vector<std::optional<std::int64_t>> events(1 + random_.below(6) + owners_.size());
    events.insert(events.end(), wishes_.failing_steps.begin(), wishes_.failing_steps.end());
    random_.shuffle(events);
    for (const auto& failing_step : events) {
      first_of_event_ = next_id_;
      failing_step ? add_trap(*failing_step) : add_event();
    }
    std::erase_if(scenario_.graphs, [](const Operations& graph) { return graph.empty(); });
    for (Operations& graph : scenario_.graphs) choose_outputs(graph);
    return std::move(scenario_);
  }

 private:
  /// A node that acts as one or all of an instance's participants.
  struct Participant {
    std::size_t graph = 0;
    Place place;
  };

  [[nodiscard]] std::size_t devices() const { return scenario_.groups[0].size(); }
  std::size_t any_graph() { return random_.below(scenario_.graphs.size()); }
  int any_device() { return random_.pick(scenario_.groups[0]); }
  Place any_place() {
    return random_.one_in(3) ? Place{.device = any_device()}
                             : Place{random_.below(scenario_.groups.size())};
  }
  Participant participant_for(int device) {
    return {random_.one_in(6) ? any_graph() : device % scenario_.graphs.size(), {.device = device}};
  }

  void add_groups() {
    Members all(random_.one_in(8) ? 1 + random_.below(most_devices) : 2 + random_.below(3));
    std::iota(all.begin(), all.end(), 0);
    scenario_.groups = {all};
    for (std::size_t left = random_.below(3); left > 0; --left) {
      Members& members = scenario_.groups.emplace_back(all);
      random_.shuffle(members);
      members.resize(std::min(all.size(), 1 + random_.below(all.size() + 1)));
    }
  }

  std::int64_t draw_rows() {
    return random_.between(0, random_.one_in(4) ? std::int64_t(devices()) : wishes_.most_rows);
  }

  Type new_type() {
    return {random_.pick({DType::i32, DType::i32, DType::u8, DType::f16, DType::f32, DType::f64}),
            draw_rows(), random_.one_in(32) ? 0 : random_.pick({1, 1, 2, 3})};
  }

  void add_event() {
    if (!owners_.empty() && random_.one_in(3)) return add_state_op(random_.below(owners_.size()));
    if (devices() > 1 && random_.one_in(4)) return add_message();
    if (random_.one_in(8)) return add_sum();
    add_collective();
  }

  std::size_t append(std::size_t graph, Operation node) {
    Operations& nodes = scenario_.graphs[graph];
    const auto earlier = std::ranges::count_if(
        nodes, [&](const Operation& each) { return each.id < first_of_event_; });
    if (earlier > 0 && random_.one_in(3))
      node.after.push_back(
          nodes[random_.one_in(2) ? earlier - 1 : random_.between(0, earlier - 1)].id);
    node.id = next_id_++;
    return nodes.emplace_back(std::move(node)).id;
  }

  Operand new_payload(const Participant& participant, const Type& type) {
    Operation node{.op = Op::payload, .place = participant.place, .type = type};
    for (std::size_t rank = 0; rank < scenario_.size_of(participant.place); ++rank)
      node.rows.push_back(type.rows == any_rows ? draw_rows() : type.rows);
    return {append(participant.graph, std::move(node))};
  }

  // A value of an earlier event if there is one that fits, and mostly then.
  Operand operand_for(const Participant& participant, const Type& type) {
    std::vector<const Operation*> fitting;
    for (const Operation& node : scenario_.graphs[participant.graph]) {
      Type given = node.type;
      if (type.rows == any_rows) given.rows = any_rows;
      if (node.id < first_of_event_ && node.op != Op::trap && given == type)
        fitting.push_back(&node);
    }
    if (fitting.empty() || random_.one_in(5)) return new_payload(participant, type);
    const Operation& source = random_.one_in(2) ? *fitting.back() : *random_.pick(fitting);
    bool is_at_hand = true;
    for (std::size_t rank = 0; rank < scenario_.size_of(participant.place); ++rank)
      is_at_hand = is_at_hand &&
                   scenario_.rank_in(source.place, scenario_.device_of(participant.place, rank));
    if (is_at_hand || !source.place.group) return {source.id};
    return {source.id, random_.pick(scenario_.groups[*source.place.group])};
  }

  void add_trap(std::int64_t step) {
    Operation trap{.op = Op::trap, .place = {.device = any_device()}, .failing_step = step};
    const std::size_t graph = any_graph();
    if (!scenario_.graphs[graph].empty() && random_.one_in(2))
      trap.after.push_back(scenario_.graphs[graph].back().id);
    append(graph, std::move(trap));
  }

  void add_sum() {
    const Participant participant{any_graph(), any_place()};
    const Type type = random_.pick(types_);
    append(participant.graph,
           {.op = Op::add,
            .place = participant.place,
            .inputs = {operand_for(participant, type), operand_for(participant, type)},
            .type = type});
  }

  void add_state_op(std::size_t variable) {
    const auto& [place, type] = scenario_.variables[variable];
    const Participant participant{owners_[variable], place};
    const bool is_written = std::ranges::any_of(
        scenario_.graphs[participant.graph],
        [&](const Operation& node) { return is_write(node.op) && node.variable == variable; });
    Operation node{.op = Op::read, .place = place, .type = type, .variable = variable};
    if (!is_written && !random_.one_in(4)) {
      node.op = random_.one_in(4) ? Op::assign : Op::assign_add;
      node.inputs = {operand_for(participant, type)};
    } else if (random_.one_in(3)) {
      node.place = {.device = scenario_.device_of(place, random_.below(scenario_.size_of(place)))};
    }
    append(participant.graph, std::move(node));
  }

  // A key that is used again has its participants in the same graphs, so that its uses stay in
  // order.
  std::optional<std::size_t> used_key(bool of_group) {
    if (scenario_.keys.empty() || random_.one_in(2)) return std::nullopt;
    const std::size_t key = random_.below(scenario_.keys.size());
    return scenario_.keys[key].group.has_value() == of_group ? std::optional(key) : std::nullopt;
  }

  std::size_t add_key(Key key, std::vector<Participant> participants) {
    scenario_.keys.push_back(std::move(key));
    participants_.push_back(std::move(participants));
    return participants_.size() - 1;
  }

  std::size_t new_message_key() {
    const int from = any_device();
    const auto to = static_cast<int>((from + 1 + random_.below(devices() - 1)) % devices());
    return add_key(
        {.name = "message" + std::to_string(participants_.size()), .from = from, .to = to},
        {participant_for(from), participant_for(to)});
  }

  // Groups have the same names for their keys, which must not make them meet.
  std::size_t new_group_key(std::size_t group) {
    std::vector<Participant> participants;
    if (random_.one_in(6)) {
      participants.push_back({any_graph(), {group}});
    } else {
      for (const int device : scenario_.groups[group])
        participants.push_back(participant_for(device));
    }
    const auto number = std::ranges::count(scenario_.keys, group, &Key::group);
    return add_key({"key" + std::to_string(number), group}, std::move(participants));
  }

  void add_message() {
    std::optional<std::size_t> key = used_key(false);
    if (!key) key = new_message_key();
    const Participant& sender = participants_[*key][0];
    const Participant& receiver = participants_[*key][1];
    Type type = random_.pick(types_);
    if (random_.one_in(4)) type.rows = any_rows;
    append(sender.graph, {.op = Op::send,
                          .place = sender.place,
                          .inputs = {operand_for(sender, type)},
                          .type = type,
                          .key = key,
                          .capacity = random_.pick({0, 0, 1, 1, 2, 64})});
    append(receiver.graph, {.op = Op::receive, .place = receiver.place, .type = type, .key = key});
  }

  Terms terms_for(Op op, DType dtype, std::int64_t ranks) {
    Terms terms;
    if (op == Op::all_reduce || op == Op::reduce_scatter)
      terms.reduce =
          random_.pick({"sum", "sum", "sum", "min", "max", is_float(dtype) ? "mean" : "prod"});
    if (op == Op::all_reduce) terms.algorithm = random_.pick({"auto", "ring", "ring", "direct"});
    if (op == Op::broadcast) terms.root = random_.between(0, ranks - 1);
    if (op == Op::shift) {
      terms.offset = random_.between(-ranks - 1, ranks + 1);
      terms.wrap = !random_.one_in(3);
    }
    return terms;
  }

  void add_collective() {
    std::optional<std::size_t> key = used_key(true);
    const std::size_t group =
        key ? *scenario_.keys[*key].group : random_.below(scenario_.groups.size());
    if (!key && !random_.one_in(4)) key = new_group_key(group);
    const Op op =
        random_.pick({Op::all_reduce, Op::all_reduce, Op::all_reduce, Op::broadcast, Op::broadcast,
                      Op::all_gather, Op::reduce_scatter, Op::all_to_all, Op::shift, Op::barrier});
    Type type = random_.pick(types_);
    const Terms terms = terms_for(op, type.dtype, std::ssize(scenario_.groups[group]));
    const bool joins_rows = op == Op::all_gather || op == Op::all_to_all;
    if ((joins_rows || op == Op::barrier) && random_.one_in(2)) type.rows = any_rows;
    const bool gives_lengths = op == Op::all_to_all && random_.one_in(2);
    // Only a sum of fresh floats is the same in every order, and a gather of gathers grows too
    // fast.
    const bool sums_in_any_order = (op == Op::all_reduce || op == Op::reduce_scatter) &&
                                   is_float(type.dtype) && terms.algorithm != "direct" &&
                                   (terms.reduce == "sum" || terms.reduce == "mean");
    const bool must_be_fresh =
        gives_lengths || sums_in_any_order || (op == Op::all_gather && type.rows == any_rows);

    for (const Participant& participant :
         key ? participants_[*key] : std::vector<Participant>{{any_graph(), {group}}}) {
      Operation node{.op = op,
                     .place = participant.place,
                     .inputs = {must_be_fresh ? new_payload(participant, type)
                                              : operand_for(participant, type)},
                     .type = type,
                     .key = key,
                     .terms = terms};
      if (gives_lengths) node.rows = scenario_.graphs[participant.graph].back().rows;
      if (joins_rows || op == Op::reduce_scatter) node.type.rows = any_rows;
      append(participant.graph, std::move(node));
    }
  }

  // A value that is no output may be written over, so most of those that are read are left out.
  void choose_outputs(Operations& graph) {
    std::vector<bool> is_read(next_id_);
    for (const Operation& node : graph) {
      for (const Operand& input : node.inputs) is_read[input.node] = true;
    }
    for (Operation& node : graph)
      node.is_output = node.op != Op::trap && (!is_read[node.id] || random_.one_in(4));
  }

  Random& random_;
  const GraphWishes& wishes_;
  Scenario scenario_;
  /// The types are so few that the result of one event often fits the next.
  std::vector<Type> types_;
  /// By variable: the graph that uses it.
  std::vector<std::size_t> owners_;
  /// By key.
  std::vector<std::vector<Participant>> participants_;
  std::size_t next_id_ = 0;
  std::size_t first_of_event_ = 0;
};

}  // namespace

Scenario generate_graphs(Random& random, const GraphWishes& wishes) {
  return GraphGenerator(random, wishes).generate();
}

}  // namespace rondo::stress
