#include "shrinker.hpp"

#include <algorithm>
#include <set>

namespace rondo::stress {
namespace {

// What reads a dropped node goes with it. What only waits for one stays.
void drop_nodes(Operations& graph, FunctionRef<bool(const Operation&)> unwanted) {
  std::set<std::size_t> dropped;
  const auto is_dropped = [&](std::size_t id) { return dropped.contains(id); };
  for (Operation& node : graph) {
    if (unwanted(node) || std::ranges::any_of(node.inputs, is_dropped, &Operand::node))
      dropped.insert(node.id);
    std::erase_if(node.after, is_dropped);
  }
  std::erase_if(graph, [&](const Operation& node) { return is_dropped(node.id); });
}

// Gives whether any value had more.
bool limit_rows(Scenario& scenario, std::int64_t most) {
  bool changed = false;
  const auto limit = [&](std::int64_t& rows) {
    changed = changed || rows > most;
    rows = std::min(rows, most);
  };
  for (StateVariable& variable : scenario.variables) limit(variable.type.rows);
  for (Operations& graph : scenario.graphs) {
    for (Operation& node : graph) {
      limit(node.type.rows);
      std::ranges::for_each(node.rows, limit);
    }
  }
  return changed;
}

class Shrinker {
 public:
  Shrinker(Scenario scenario, FunctionRef<bool(const Scenario&)> fails)
      : best_(std::move(scenario)), fails_(fails) {}

  Scenario shrink() && {
    do {
      has_shrunk_ = false;
      attempt([](Scenario& scenario) { return std::exchange(scenario.program.repeat, 1) > 1; });
      shrink_rows();
      shrink_script();
      shrink_keys();
      for (std::size_t graph = 0; graph < best_.graphs.size(); ++graph) shrink_graph(graph);
    } while (has_shrunk_);
    return std::move(best_);
  }

 private:
  // `change` gives whether it found anything to take away.
  void attempt(FunctionRef<bool(Scenario&)> change) {
    Scenario candidate = best_;
    if (!change(candidate) || !fails_(candidate)) return;
    best_ = std::move(candidate);
    has_shrunk_ = true;
  }

  void shrink_rows() {
    for (const std::int64_t most : {1, 2, 3, 5, 8, 16, 256})
      attempt([&](Scenario& scenario) { return limit_rows(scenario, most); });
  }

  // Whole steps first, since a run that loses its partners seldom fails as it did.
  void shrink_script() {
    for (std::int64_t step = 0; step < step_count; ++step) {
      const auto is_of_step = [&](const Action& action) {
        return action.submits() && action.step == step;
      };
      attempt([&](Scenario& scenario) { return std::erase_if(scenario.script, is_of_step) > 0; });
    }
    for (std::size_t place = best_.script.size(); place-- > 0;) {
      attempt([&](Scenario& scenario) {
        scenario.script.erase(scenario.script.begin() + static_cast<std::ptrdiff_t>(place));
        return true;
      });
    }
  }

  void shrink_keys() {
    for (std::size_t key = 0; key < best_.keys.size(); ++key) {
      attempt([&](Scenario& scenario) {
        bool is_used = false;
        for (Operations& graph : scenario.graphs) {
          is_used = is_used || std::ranges::count(graph, key, &Operation::key) > 0;
          drop_nodes(graph, [&](const Operation& node) { return node.key == key; });
        }
        return is_used;
      });
    }
  }

  // From the last node up, since dropping one takes only later ones with it.
  void shrink_graph(std::size_t graph) {
    const auto submits_it = [&](const Action& action) {
      return action.submits() && action.graph == graph;
    };
    if (std::ranges::none_of(best_.script, submits_it)) return;
    for (std::size_t place = best_.graphs[graph].size(); place-- > 0;) {
      attempt([&](Scenario& scenario) {
        return !std::exchange(scenario.graphs[graph][place].after, {}).empty();
      });
      attempt([&](Scenario& scenario) {
        const std::size_t id = scenario.graphs[graph][place].id;
        drop_nodes(scenario.graphs[graph], [&](const Operation& node) { return node.id == id; });
        return true;
      });
    }
  }

  Scenario best_;
  FunctionRef<bool(const Scenario&)> fails_;
  bool has_shrunk_ = false;
};

}  // namespace

Scenario shrink(Scenario scenario, FunctionRef<bool(const Scenario&)> fails) {
  return Shrinker(std::move(scenario), fails).shrink();
}

}  // namespace rondo::stress
