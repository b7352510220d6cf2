// Writing a graph as a program. The schema of each op drives it, so no attribute can be lost.
#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/text.hpp"
#include "files/atomic_file.hpp"
#include "graph/graph_data.hpp"
#include "program/reader/graph_reader.hpp"
#include "program/reader/labels.hpp"
#include "program/yaml/document.hpp"
#include "program/yaml/spelling.hpp"
#include "rondo/graph_file.hpp"

namespace rondo {
namespace {

// Gives each thing of one kind a name that a file allows: its own, or else a new one and a label.
class Namer {
 public:
  Namer(std::string_view noun, std::string_view forbidden) : noun_(noun), forbidden_(forbidden) {}

  std::string add(const std::string& own) {
    // As a key, `<<` would merge, and YAML allows only short text.
    const bool is_allowed = !own.empty() && own != "<<" && own.size() <= 128 &&
                            own.find_first_of(forbidden_) == std::string::npos;
    std::string name = is_allowed ? own : "";
    while (name.empty() || !taken_.insert(name).second) name = fmt::format("{}_{}", noun_, ++made_);
    label(name, own);
    return name;
  }

  /// For a name that the file has whatever the thing is called.
  void add_as(const std::string& name, const std::string& own) {
    taken_.insert(name);
    label(name, own);
  }

  [[nodiscard]] const std::string& labels() const noexcept { return labels_; }

 private:
  void label(const std::string& name, const std::string& own) {
    if (name != own) labels_ += fmt::format("    {}: {}\n", name, spell_text(own));
  }

  std::string_view noun_;
  std::string_view forbidden_;
  std::unordered_set<std::string> taken_;
  std::size_t made_ = 0;
  std::string labels_;
};

std::string section(std::string_view key, const std::string& lines) {
  return lines.empty() ? "" : fmt::format("{}:\n{}", key, lines);
}

// Counts more values than the reader will, but never fewer.
void check_limits(const std::string& text) {
  check_file_size(text.size());
  const auto is_mark = [](char letter) {
    return letter == ',' || letter == ':' || letter == '[' || letter == '{' || letter == '\n';
  };
  const auto marks = static_cast<std::size_t>(std::ranges::count_if(text, is_mark));
  if (marks + text.size() / 16 > max_values) {
    fail(Code::resource_exhausted, "its file would be past the limit of {} values", max_values);
  }
}

class GraphWriter {
 public:
  explicit GraphWriter(const GraphData& graph) : graph_(graph) {
    namer(Labels::Kind::group).add_as("all", graph.devices.name());
    groups_.emplace_back(graph.devices, "all");
  }

  std::string write() && {
    // The nodes come first, since they show what must be declared.
    const std::string body = write_body();
    std::string labels;
    for (std::size_t kind = 0; kind < namers_.size(); ++kind) {
      labels += section(fmt::format("  {}", Labels::keys[kind]), namers_[kind].labels());
    }
    std::string text =
        fmt::format("version: 1\n{}devices: {}\n{}{}{}{}", section("op_versions", version_lines_),
                    write_devices(graph_.devices), section("groups", group_lines_),
                    section("variables", variable_lines_), body, section("labels", labels));
    check_limits(text);
    return text;
  }

 private:
  Namer& namer(Labels::Kind kind) { return namers_[static_cast<std::size_t>(kind)]; }

  std::string write_body() {
    std::string body;
    std::string indent;
    if (!graph_.name.empty()) {
      body =
          fmt::format("graphs:\n  {}:\n", spell_text(namer(Labels::Kind::graph).add(graph_.name)));
      indent = "    ";
    }
    body += indent + (graph_.nodes.empty() ? "nodes: []\n" : "nodes:\n");
    for (const Node& node : graph_.nodes) {
      body += fmt::format("{}  - {}\n", indent, write_node(node));
      check_file_size(body.size() + variable_lines_.size());
    }
    // An output's text is its name, which must be unique. So `x` goes on as `x:0`, `x:00`...
    std::map<ValueRef, std::size_t> uses;
    const auto write_output = [&](const ValueRef& value) {
      return write_reference(value, uses[value]++);
    };
    return body + fmt::format("{}outputs: {}\n", indent, spell_list(graph_.outputs, write_output));
  }

  std::string write_node(const Node& node) try {
    if (node.task) refuse("a task is code, which a file cannot hold; make it an op");
    declare(*node.op);
    node_names_.push_back(namer(Labels::Kind::node).add(node.name));
    std::string text = fmt::format("{{name: {}, op: {}", spell_text(node_names_.back()),
                                   spell_text(node.op->name));
    if (depth_ == 0) text += ", device: " + write_placement(node.placement);
    const auto write_value = [&](const ValueRef& value) { return write_reference(value, 0); };
    if (!node.inputs.empty()) text += ", inputs: " + spell_list(node.inputs, write_value);
    if (!node.after.empty()) text += ", after: " + spell_list(node.after, write_value);

    const auto* dtype = node.attributes.find<DType>("dtype");
    for (const auto& [name, value] : node.attributes) {
      implied_ = dtype != nullptr ? std::optional(*dtype) : std::nullopt;
      text +=
          fmt::format(", {}: {}", spell_text(name),
                      std::visit([this](const auto& held) { return this->write(held); }, value));
    }
    return text + '}';
  } catch (const Error& error) {
    throw Error(with_context(describe(node), error.status()));
  }

  [[nodiscard]] std::string write_reference(const ValueRef& value, std::size_t zeros) const {
    std::string text = node_names_[value.node];
    if (value.result != 0 || zeros != 0) text += ':' + std::string(zeros, '0');
    if (value.result != 0) text += std::to_string(value.result);
    if (value.component && depth_ == 0) text += '@' + to_string(*value.component);
    return spell_text(text);
  }

  // The file's own version covers the built-in ops.
  void declare(const OpDefinition& op) {
    const auto [known, is_new] = versions_.try_emplace(lower_case(op.name), op.version);
    if (known->second != op.version) {
      fail(Code::failed_precondition,
           "its op is of version {}, but an earlier node's is of version {}; a file has only one",
           op.version, known->second);
    }
    if (!is_new) return;
    const auto has_its_name = [&](const auto& other) {
      return equal_in_any_case(other->name, op.name);
    };
    if (std::ranges::any_of(reserved_.ops(), has_its_name)) {
      refuse("program files have an op of that name; give this one another");
    }
    if (op.version != 1 || std::ranges::none_of(builtin_.ops(), has_its_name)) {
      version_lines_ += fmt::format("  {}: {}\n", spell_text(op.name), op.version);
    }
  }

  [[nodiscard]] std::string write_devices(const Group& group) const {
    return spell_list(group.devices(), [&](Device device) { return write(device); });
  }

  static std::string write(bool flag) { return flag ? "true" : "false"; }
  static std::string write(std::int64_t integer) { return std::to_string(integer); }
  static std::string write(double number) { return spell_number(number); }
  static std::string write(const std::string& text) { return spell_text(text); }
  static std::string write(DType dtype) { return std::string(name_of(dtype)); }
  static std::string write(const Integers& integers) { return spell_integers(integers); }
  [[nodiscard]] std::string write(const Tensor& tensor) const {
    return spell_tensor(tensor, implied_);
  }
  [[nodiscard]] std::string write(const Tensors& tensors) const {
    return spell_list(tensors, [&](const Tensor& tensor) { return write(tensor); });
  }

  [[nodiscard]] std::string write(Device device) const {
    if (!graph_.devices.rank_of(device) || device.index < 0) {
      fail(Code::not_found, "{} is not one of the graph's devices", to_string(device));
    }
    return to_string(device);
  }

  std::string write(const Group& group) {
    const auto known = std::ranges::find(groups_, group, &NamedGroup::first);
    if (known != groups_.end()) return known->second;
    groups_.emplace_back(group, spell_text(namer(Labels::Kind::group).add(group.name())));
    group_lines_ += fmt::format("  {}: {}\n", groups_.back().second, write_devices(group));
    return groups_.back().second;
  }

  std::string write_placement(const Placement& placement) {
    return placement.group() != nullptr ? write(*placement.group()) : write(placement.devices()[0]);
  }

  std::string write(const Variable& variable) {
    const VariableOptions& options = variable.options();
    const auto [known, is_new] = variables_.try_emplace(&options);
    if (!is_new) return known->second;
    known->second = spell_text(namer(Labels::Kind::variable).add(options.name));
    variable_lines_ += fmt::format(
        "  - {{name: {}, device: {}, dtype: {}, reshapable: {}{}{}{}}}\n", known->second,
        write_placement(options.placement), name_of(options.dtype), options.is_reshapable,
        spell_copies(options.copies), one_or_each("shape", options.shapes, spell_integers),
        one_or_each("value", options.values,
                    [&](const Tensor& value) { return spell_tensor(value, options.dtype); }));
    return known->second;
  }

  // A node a line. A body's nodes name only one another, and have no device.
  std::string write(const Graph& graph) {
    const GraphData& body = *GraphData::of(graph);
    std::vector<std::string> outer_names = std::exchange(node_names_, {});
    const std::string margin = '\n' + std::string(8 + 2 * ++depth_, ' ');
    std::string text = "{nodes: [";
    for (const Node& node : body.nodes) {
      text += (node_names_.empty() ? "" : ",") + margin;
      text += write_node(node);
      check_file_size(text.size());
    }
    const auto write_output = [&](const ValueRef& value) { return write_reference(value, 0); };
    text += fmt::format("],{}outputs: {}}}", margin, spell_list(body.outputs, write_output));
    --depth_;
    node_names_ = std::move(outer_names);
    return text;
  }

  static std::string_view spell_copies(VariableCopies copies) noexcept {
    if (copies == VariableCopies::undeclared) return "";
    return copies == VariableCopies::replicated ? ", copies: replicated" : ", copies: per_rank";
  }

  // As `, value: 1` for all the members, or `, values: [1, 2]` with one each.
  template <class Item, class Spell>
  static std::string one_or_each(std::string_view key, const std::vector<Item>& items,
                                 const Spell& spell) {
    if (items.empty()) return "";
    return items.size() == 1 ? fmt::format(", {}: {}", key, spell(items[0]))
                             : fmt::format(", {}s: {}", key, spell_list(items, spell));
  }

  using NamedGroup = std::pair<Group, std::string>;

  const GraphData& graph_;
  const OpRegistry builtin_ = OpRegistry::builtin();
  const OpRegistry reserved_ = detail::with_program_ops({});
  /// In the order of Labels::Kind. A group's name must not pass for a device's.
  std::array<Namer, 4> namers_{Namer("graph", "/"), Namer("group", ":"), Namer("variable", ""),
                               Namer("node", ":@")};
  /// The names of the graph or body that is being written, and how many bodies deep that is.
  std::vector<std::string> node_names_;
  std::size_t depth_ = 0;
  /// `groups_` and `variables_` hold names as they are spelt.
  std::vector<NamedGroup> groups_;
  std::unordered_map<const VariableOptions*, std::string> variables_;
  std::unordered_map<std::string, int> versions_;
  std::string group_lines_;
  std::string variable_lines_;
  std::string version_lines_;
  /// The dtype of the current node's plain literals.
  std::optional<DType> implied_;
};

}  // namespace

std::string format_graph(const Graph& graph) try {
  return GraphWriter(*GraphData::of(graph)).write();
} catch (...) {
  const std::string name = graph.name().empty() ? "" : fmt::format(" \"{}\"", graph.name());
  throw Error(with_context(fmt::format("cannot save the graph{}", name), caught_status()));
}

void save_graph(const Graph& graph, const std::filesystem::path& file) {
  const std::string text = format_graph(graph);
  AtomicFile out(file);
  out.write(text);
  out.commit();
}

}  // namespace rondo
