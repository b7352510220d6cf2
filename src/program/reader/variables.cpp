// The variables of a program: those that it lists, and those that its layers and optimisers add.

#include <fmt/ranges.h>

#include <algorithm>

#include "core/buffer.hpp"
#include "core/text.hpp"
#include "graph/graph_data.hpp"
#include "graph/replication.hpp"
#include "program/reader/declarations.hpp"
#include "program/reader/literal.hpp"
#include "rondo/tensor_file.hpp"

namespace rondo {
namespace {

// Reads `value`, `values` and `shape` by the rules of Constant.
void read_initial_values(const YamlValue& variable, VariableOptions& options) {
  const bool has_values = variable.find("values") != nullptr;
  if (variable.find("value") != nullptr) {
    if (has_values) variable.refuse("it has both \"value\" and \"values\"; give one");
    options.values = {read_tensor(variable.at("value"), variable)};
  } else if (has_values) {
    options.values = read_tensors(variable.at("values"), variable);
    if (options.values.size() != options.placement.size()) {
      variable.at("values").refuse("\"values\" needs one entry a member, but has {} for {}",
                                   options.values.size(),
                                   counted(options.placement.size(), "member"));
    }
  }
  if (variable.find("shapes") != nullptr) {
    if (variable.find("shape") != nullptr)
      variable.refuse("it has both \"shape\" and \"shapes\"; give one");
    for (const YamlValue& shape : variable.list_at("shapes"))
      options.shapes.push_back(read_shape(shape));
    return;
  }
  if (variable.find("shape") == nullptr) {
    if (options.values.empty()) variable.refuse("it needs \"value\", \"values\" or \"shape\"");
    for (const Tensor& value : options.values) options.shapes.push_back(value.shape());
    return;
  }
  const Shape shape =
      variable.at("shape").about("key", "shape", [&] { return read_shape(variable.at("shape")); });
  options.shapes = {shape};
  check_size({options.dtype, shape});
  for (Tensor& value : options.values) {
    if (value.shape().rank() == 1) value = value.reshaped(shape);
  }
}

// A matrix is used as `x @ w`, and filters as in `Conv`.
Initializer initializer_for(const YamlValue& written, const Shape& shape) {
  Initializer initializer{read_initializer(written)};
  const std::int64_t count = std::max<std::int64_t>(shape.count(), 1);
  if (shape.rank() < 2) return {initializer.kind, count, count};
  const std::int64_t first = std::max<std::int64_t>(shape[0], 1);
  if (shape.rank() == 2) return {initializer.kind, first, count / first};
  return {initializer.kind, count / first, count / std::max<std::int64_t>(shape[1], 1)};
}

// By the graphs that the `run` list names, even for no rounds.
struct VariableUses {
  std::set<const VariableOptions*> read;
  std::set<const VariableOptions*> read_in_training;
  std::set<const VariableOptions*> written;
};

VariableUses uses_of_variables(const ProgramDefinition& program, std::span<const GraphText> texts) {
  std::set<std::size_t> listed;
  for (const RunEntry& entry : program.schedule) {
    for (const ScheduleStrand& strand : entry.strands)
      listed.insert(strand.graphs.begin(), strand.graphs.end());
  }
  VariableUses uses;
  for (const std::size_t graph : listed) {
    const bool is_training = texts[graph].has_optimizer();
    for (const Node& node : GraphData::of(program.graphs[graph].graph)->nodes) {
      if (!node.variable) continue;
      (node.writes_variable() ? uses.written : uses.read).insert(&node.variable->options());
      if (is_training) uses.read_in_training.insert(&node.variable->options());
    }
  }
  return uses;
}

void warn_of_fresh_fields(ProgramDefinition& program, const YamlValue& weights) {
  for (const Dataset& dataset : program.datasets) {
    for (const Field& field : dataset.fields) {
      if (dataset.like || dataset.held_out_of || !field.table) continue;
      const TableField& table = *field.table;
      const bool depends_on_rows = table.is_standardized || table.missing == MissingValues::mean ||
                                   std::ranges::any_of(table.columns, &TableColumn::has_classes);
      if (table.is_fitted || table.is_text || !depends_on_rows) continue;
      program.warnings.push_back(
          fmt::format("{}: {} has no classes or statistics for field \"{}\", as --save-weights "
                      "would give it, so "
                      "they come from the table as it is now",
                      weights.where(), weights.describe(), field.name));
    }
  }
}

}  // namespace

void Declarations::add_variable(const YamlValue& variable,
                                const std::unordered_set<std::string_view>& reshapable) {
  variable.allow_keys({"name", "device", "dtype", "value", "values", "shape", "shapes", "init",
                       "reshapable", "copies", "split"});
  const YamlValue& name = variable.at("name");
  VariableOptions options{.name = labels_.of(Labels::Kind::variable, name.text()),
                          .placement = devices()[0],
                          .is_reshapable = reshapable.contains(name.text())};
  Origin origin{variable};
  const auto read_if_there = [&](std::string_view key, auto& setting, const auto& read) {
    if (variable.find(key) == nullptr) return;
    const YamlValue& value = variable.at(key);
    setting = value.about("key", key, [&] { return read(value); });
  };
  if (may_train_) document_.attachments().note_written(name.text());
  variable.about("variable", name.text(), [&] {
    if (variable.find("device") != nullptr) options.placement = placement(variable.at("device"));
    options.dtype = read_dtype(variable.at("dtype"));
    read_initial_values(variable, options);
    read_if_there("reshapable", options.is_reshapable, read_flag);
    read_if_there("copies", options.copies, [](const YamlValue& value) {
      return static_cast<VariableCopies>(1 + read_choice(value, {"replicated", "per_rank"}));
    });
    read_if_there("split", origin.sharding, read_sharding);
    if (variable.find("init") != nullptr && (!options.values.empty() || options.shapes.size() != 1))
      variable.at("init").refuse("\"init\" goes with \"shape\", and with no other value");
    if (options.shapes.size() != 1 || options.values.size() > 1) return;
    const TensorType type{options.dtype, options.shapes[0]};
    if (std::optional<Tensor> saved = saved_weights(name, type)) {
      options.values = {*std::move(saved)};
    } else if (variable.find("init") != nullptr) {
      options.values = {
          initializer_for(variable.at("init"), type.shape).draw(type, seed_, name.text())};
    }
  });
  add(name, std::move(options), std::move(origin));
  const Variable& added = variables_.back();
  if (added.options().copies == VariableCopies::replicated && !starts_replicated(added)) {
    variable.refuse("variable {} is declared replicated, but its copies start different",
                    name.describe());
  }
}

void Declarations::add(const YamlValue& name, VariableOptions options, Origin origin) {
  variable_names_.add(name);
  origin.place.here([&] { variables_.emplace_back(std::move(options)); });
  origins_.push_back(std::move(origin));
}

std::optional<std::filesystem::path> Declarations::weights_path() const {
  const YamlValue* const file = root_.find("weights");
  if (file == nullptr || file->is(YamlValue::Kind::null)) return std::nullopt;
  return read_path(*file, document_.attachments().folder());
}

std::optional<Tensor> Declarations::saved_weights(const YamlValue& name, const TensorType& type) {
  const std::optional<std::filesystem::path> path = weights_path();
  if (!path) return std::nullopt;
  const YamlValue* const file = root_.find("weights");
  if (!saved_names_) saved_names_ = file->here([&] { return tensor_names(*path); });
  if (std::ranges::count(*saved_names_, name.text()) == 0) return std::nullopt;
  if (may_train_) document_.attachments().note_written(name.text());
  const auto mapping_of = [&](std::initializer_list<std::pair<std::string_view, YamlValue>> pairs) {
    std::vector<KeyedValue> entries;
    for (const auto& [key, value] : pairs)
      entries.push_back({document_.scalar_at(name, key), value});
    YamlValue mapping = *file;
    mapping.kind = YamlValue::Kind::mapping;
    document_.store<KeyedValue>(mapping, entries);
    return mapping;
  };
  Tensor saved = document_.attachments().read(mapping_of({{"file", *file}, {"tensor", name}}),
                                              mapping_of({{"name", name}}), type.dtype);
  if (saved.type() == type) return saved;
  name.refuse("{} is {} here, but {} in {}", name.describe(), to_string(type),
              to_string(saved.type()), file->describe());
}

Variable Declarations::layer_variable(const YamlValue& name, const TensorType& type,
                                      const Initializer& initializer, const Sharding& sharding) {
  if (!sharding.empty() && !mesh_)
    name.refuse("to split a layer, give the program a mesh, as in mesh: {{model: {}}}",
                devices().size());
  if (!has_variable(name.text())) {
    name.here([&] { check_size(type); });
    const std::optional<Tensor> saved = saved_weights(name, type);
    add(name,
        {.name = std::string(name.text()),
         .placement = home(),
         .dtype = type.dtype,
         .shapes = {type.shape},
         .values = {saved ? *saved : initializer.draw(type, seed_, name.text())},
         .copies = mesh_ ? VariableCopies::undeclared : VariableCopies::replicated},
        {name, sharding, !saved});
  }
  const std::size_t index = variable_names_.find(name);
  const Variable& variable = variables_[index];
  if (const TensorType had{variable.options().dtype, variable.shape(0)}; had != type) {
    name.refuse(
        "this layer needs variable {} as {}, but it is {} at {}; layers of one name share their "
        "variables, so give another layer another name",
        name.describe(), to_string(type), to_string(had), origins_[index].place.where());
  }
  return variable;
}

bool Declarations::is_statistic(const Variable& variable) {
  const std::string& name = variable.options().name;
  return name.ends_with(".running_mean") || name.ends_with(".running_var");
}

std::vector<Variable> Declarations::variables_under(const YamlValue& name) const {
  std::vector<Variable> found;
  for (const auto& [own_name, variable] : named_variables()) {
    if (own_name.starts_with(std::string(name.text()) + '.')) found.push_back(variable);
  }
  if (found.empty() || has_variable(name.text())) return {variable(name)};
  return found;
}

std::string Declarations::next_optimizer_name() const {
  return optimizers_ == 0 ? "optimizer" : fmt::format("optimizer.{}", optimizers_ + 1);
}

void Declarations::add_optimizer(const YamlValue& entry, const std::string& name,
                                 const std::vector<Variable>& trained,
                                 const std::vector<Variable>& state) {
  ++optimizers_;
  for (const Variable& added : state) {
    const std::string& own_name = added.options().name;
    Origin origin{entry};
    // What belongs to one variable is split as that is.
    for (const Variable& variable : trained) {
      if (own_name.substr(0, own_name.rfind('.')) != name + '.' + variable.options().name) continue;
      origin.sharding = origins_[static_cast<std::size_t>(std::ranges::find(variables_, variable) -
                                                          variables_.begin())]
                            .sharding;
    }
    variable_names_.add(document_.scalar_at(entry, own_name));
    variables_.push_back(added);
    origins_.push_back(std::move(origin));
    optimizer_state_.insert(own_name);
  }
}

void Declarations::check_layers(ProgramDefinition& program,
                                std::span<const GraphText> texts) const {
  if (!saved_names_ && optimizers_ == 0) return;
  if (saved_names_) warn_of_fresh_fields(program, root_.at("weights"));
  const VariableUses uses = uses_of_variables(program, texts);
  std::vector<std::string_view> fresh;
  for (std::size_t index = 0; index < origins_.size(); ++index) {
    const VariableOptions* const variable = &variables_[index].options();
    if (!origins_[index].is_drawn || !uses.read.contains(variable)) continue;
    const YamlValue& name = origins_[index].place;
    fresh.push_back(name.text());
    if (uses.written.contains(variable)) continue;
    if (saved_names_) {
      NearestName nearest(name.text());
      for (const std::string& saved : *saved_names_) nearest.offer(saved);
      name.fail(Code::not_found, "{} has no tensor {}, and nothing trains that layer{}",
                root_.at("weights").describe(), name.describe(), nearest.suggestion());
    }
    // A layer that is frozen at random in the training itself is meant.
    if (uses.read_in_training.contains(variable)) continue;
    name.refuse(
        "variable {} would keep its random first values, since no graph that runs trains it; give "
        "the layer the name that it has in training, or give the program saved \"weights\"",
        name.describe());
  }
  if (!saved_names_ || fresh.empty()) return;
  const YamlValue& file = root_.at("weights");
  if (std::ranges::none_of(*saved_names_, [&](auto& name) { return has_variable(name); }))
    file.refuse("no tensor of {} has the name of a variable, such as \"{}\"", file.describe(),
                fresh[0]);
  program.warnings.push_back(fmt::format("{}: {} lacks these, so they start afresh: {}",
                                         file.where(), file.describe(), fmt::join(fresh, ", ")));
}

std::vector<std::pair<std::string, Variable>> Declarations::named_variables() const {
  std::vector<std::pair<std::string, Variable>> named;
  for (const std::string_view name : variable_names_.all())
    named.emplace_back(name, variables_[named.size()]);
  return named;
}

}  // namespace rondo
