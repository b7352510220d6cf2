// Loading a program: from the file to its text, its tree, and its definition or its one graph.
#include "rondo/program.hpp"

#include <map>

#include "compiler/passes.hpp"
#include "core/hash.hpp"
#include "core/text.hpp"
#include "graph/drawing.hpp"
#include "graph/schedule.hpp"
#include "program/checks/replication_proof.hpp"
#include "program/checks/row_scaling.hpp"
#include "program/reader/literal.hpp"
#include "program/reader/mesh.hpp"
#include "program/reader/monitor_reader.hpp"
#include "program/reader/schedule_reader.hpp"
#include "program/yaml/includes.hpp"
#include "rondo/graph_file.hpp"

namespace rondo {
namespace {

using Kind = YamlValue::Kind;

constexpr int format_version = 1;

void check_version(const YamlValue& root) {
  if (root.find("version") == nullptr) return;
  const YamlValue& version = root.at("version");
  const double number = version.about("key", "version", [&] { return read_number(version); });
  if (number > format_version) {
    version.fail(Code::unimplemented, "the file is of version {}, and this Rondo reads version {}",
                 version.text(), format_version);
  }
  if (number != format_version) version.refuse("there is no version {}", version.text());
}

// Before any node is read, since another version is likely to have other attributes too.
void check_op_versions(const YamlValue& root, const OpRegistry& registry) {
  for (const KeyedValue& entry : root.mapping_at("op_versions")) {
    const std::string_view name = entry.key.text();
    const std::int64_t wanted =
        entry.value.about("op", name, [&] { return read_at_least(entry.value, 1); });
    const auto has_name = [&](const auto& op) { return equal_in_any_case(op->name, name); };
    const auto found = std::ranges::find_if(registry.ops(), has_name);
    if (found == registry.ops().end()) {
      entry.key.fail(Code::not_found,
                     "the file needs version {} of op \"{}\", and there is no such op; load its "
                     "plug-in, or add it to the registry",
                     wanted, name);
    }
    if ((*found)->version != wanted) {
      entry.value.fail(Code::failed_precondition,
                       "the file needs version {} of op \"{}\", but the one here is version {}; "
                       "load that version, or bring the file up to date",
                       wanted, name, (*found)->version);
    }
  }
}

OpRegistry registry_for(const YamlValue& root, const OpRegistry& given) {
  check_op_versions(root, given);
  try {
    return detail::with_program_ops(given);
  } catch (const Error& error) {
    throw Error(with_context("program files have ops of their own", error.status()));
  }
}

void check_node_labels(const Labels& labels, std::span<const GraphText> graphs) {
  Names names("node");
  for (const GraphText& graph : graphs) {
    for (const YamlValue* node : graph.long_nodes()) names.add(node->at("name").text());
  }
  labels.check(Labels::Kind::node, names);
}

std::vector<GraphText> find_graphs(const YamlValue& root, Names& names) {
  if (root.find("graphs") == nullptr) {
    if (root.find("nodes") == nullptr) root.refuse("a program needs \"nodes\" or \"graphs\"");
    names.add("main");
    return {GraphText(nullptr, root)};
  }
  for (const std::string_view key : {"nodes", "outputs", "dataset", "metrics", "predictions"}) {
    if (const YamlValue* stray = root.find(key)) {
      stray->refuse("a program with \"graphs\" has its \"{}\" inside each graph", key);
    }
  }
  std::vector<GraphText> graphs;
  for (const KeyedValue& graph : root.mapping_at("graphs")) {
    if (graph.key.text().find('/') != std::string_view::npos) {
      graph.key.refuse("the graph name {} cannot hold \"/\"", graph.key.describe());
    }
    names.add(graph.key);
    graph.value.about("graph", graph.key.text(), [&] {
      graph.value.allow_keys({"nodes", "outputs", "dataset", "metrics", "predictions"});
      graphs.emplace_back(&graph.key, graph.value);
    });
  }
  return graphs;
}

// The variables of the nodes whose `key` passes the test. What is malformed is passed over here,
// and reported when its node is read.
std::unordered_set<std::string_view> variables_where(std::span<const GraphText> graphs,
                                                     std::string_view key,
                                                     FunctionRef<bool(std::string_view)> passes) {
  std::unordered_set<std::string_view> names;
  const auto is_text = [](const YamlValue* value) {
    return value != nullptr && value->is(Kind::scalar);
  };
  for (const GraphText& graph : graphs) {
    for (const YamlValue* node : graph.nodes) {
      const YamlValue* name = node->find("variable");
      if (is_text(name) && is_text(node->find(key)) && passes(node->at(key).text()))
        names.insert(name->text());
    }
  }
  return names;
}

// Every reader of a variable must know whether its shape can change, even one above the Assign.
auto find_reshapable(std::span<const GraphText> graphs) {
  return variables_where(graphs, "validate_shape",
                         [](std::string_view flag) { return !parse_flag(flag).value_or(true); });
}

auto find_written(std::span<const GraphText> graphs, const OpRegistry& registry) {
  return variables_where(graphs, "op", [&](std::string_view name) {
    return std::ranges::none_of(registry.ops(), [&](const auto& op) {
      return op->variable_access == VariableAccess::reads && equal_in_any_case(op->name, name);
    });
  });
}

// A metric is reported as graph_metric, which two graphs could spell alike.
void check_metric_names(const ProgramGraph& graph, const YamlValue& place,
                        std::unordered_set<std::string>& taken) {
  for (const std::string& metric : graph.metrics) {
    if (!taken.insert(metric).second) place.refuse("the metric name \"{}\" is taken", metric);
  }
}

// The rows of a batch are an unknown extent, since the last may be short. A full one shows more.
void check_full_batch(const ProgramGraph& graph, const Dataset& dataset) try {
  types_for_batch(*GraphData::of(graph.graph), graph.feeds, dataset.batch);
} catch (const Error& error) {
  // A batch that is too large to exist is a way to ask for all the rows.
  if (error.code() == Code::resource_exhausted) return;
  fail(error.code(), "{} (in a batch of {} rows)", error.what(), dataset.batch);
}

void classify_means(ProgramGraph& graph, const RowScaling& scaling) {
  const GraphData& data = *GraphData::of(graph.graph);
  for (std::size_t metric = 0; metric < graph.metrics.size(); ++metric) {
    graph.metric_kinds.push_back(
        graph.metric_forms[metric].is_of_batch
            ? MetricKind::batch_mean
            : scaling.kind_of(data.outputs[graph.outputs.size() + metric]));
  }
  if (const Node* const mean = scaling.mean_of_share(graph.outputs.size())) {
    graph.mean_of_share = describe(*mean);
    graph.shares = mean->placement.size();
  }
}

// A graph may receive what a later one sends, so it goes round until it learns of no more keys.
void follow_rows(ProgramDefinition& program) {
  if (program.datasets.empty()) return;
  RowScaling::Sent sent;
  const auto scaling_of = [&](const ProgramGraph& graph) {
    const std::int64_t batch = graph.dataset ? program.datasets[*graph.dataset].batch : 0;
    return RowScaling(*GraphData::of(graph.graph), graph.feeds, batch, sent);
  };
  constexpr int most_rounds = 16;
  for (int round = 0; round < most_rounds; ++round) {
    const std::size_t known = sent.size();
    for (const ProgramGraph& graph : program.graphs) scaling_of(graph);
    if (sent.size() == known) break;
  }
  for (ProgramGraph& graph : program.graphs) {
    if (graph.dataset) classify_means(graph, scaling_of(graph));
  }
}

std::vector<Stage> stages_of(const ProgramDefinition& program) {
  std::vector<Stage> stages;
  for (const RunEntry& entry : program.schedule) {
    Stage& stage = stages.emplace_back(Stage{.origin = entry.origin});
    for (const ScheduleStrand& strand : entry.strands) {
      Sequence sequence{.rounds = strand.is_skipped() ? 0 : strand.rounds,
                        .is_open_ended = strand.by_epoch || strand.until};
      for (const std::size_t graph : strand.graphs)
        sequence.graphs.push_back(GraphData::of(program.graphs[graph].graph).get());
      stage.sequences.push_back(std::move(sequence));
    }
  }
  return stages;
}

YamlValue read_root(Document& document, Includes& includes, std::string_view text,
                    const std::filesystem::path& file, const LoadOptions& options) {
  document.attachments() = {file.parent_path(), options.stop};
  YamlValue root = parse_yaml(document, text, {.name = file.string()}, options.stop);
  if (root.is(Kind::null)) root.refuse("the file is empty; a program needs devices and nodes");
  if (!root.is(Kind::mapping)) {
    root.refuse("a program is a mapping with keys such as devices and nodes, not {}",
                root.describe());
  }
  expand(document, root, includes, options.params);
  // A newer file is likely to have newer keys too, and its version is the better thing to report.
  check_version(root);
  root.allow_keys({"version", "op_versions", "params", "devices", "groups", "variables", "datasets",
                   "nodes", "outputs", "dataset", "metrics", "graphs", "run", "labels", "include",
                   "seed", "weights", "mesh", "predictions"});
  return root;
}

// A file, read up to its `run` list. Each member refers to those above it.
struct Reading {
  // Only a Program may map: nothing would watch the files of a Graph, or keep the host off them.
  Reading(std::string_view text, const std::filesystem::path& file, const LoadOptions& options,
          bool may_map)
      : includes(document, file, options.stop),
        root(read_root(document, includes, text, file, options)),
        texts(find_graphs(root, graph_names)),
        mapped_files(may_map
                         ? document.attachments().map_all_but(find_written(texts, options.registry))
                         : nullptr),
        declarations(document, root, file.parent_path(), find_reshapable(texts),
                     std::ranges::any_of(texts, &GraphText::may_train)),
        registry(registry_for(root, options.registry)) {
    first_values = document.attachments().take_contents("variable");
    readers.reserve(texts.size());
    for (const GraphText& graph : texts) {
      readers.emplace_back(graph, declarations, registry, options.stop);
      constants.push_back(document.attachments().take_contents("node"));
    }
    if (root.find("labels") == nullptr) return;
    declarations.labels().check(Labels::Kind::graph, graph_names);
    check_node_labels(declarations.labels(), texts);
  }

  Document document;
  Includes includes;
  YamlValue root;
  Names graph_names{"graph"};
  std::vector<GraphText> texts;
  std::shared_ptr<const MappedFiles> mapped_files;
  Declarations declarations;
  OpRegistry registry;
  std::vector<GraphReader> readers;
  /// What is taken from other files: for the variables, and by graph.
  LazyContents first_values;
  std::vector<LazyContents> constants;
};

ProgramDefinition read_definition(Reading& reading) {
  auto& [document, includes, root, graph_names, texts, mapped_files, declarations, registry,
         readers, first_values, constants] = reading;
  ProgramDefinition definition{.devices = declarations.devices(),
                               .variables = declarations.named_variables(),
                               .datasets = declarations.datasets(),
                               .schedule = read_schedule(root, graph_names, readers),
                               .contents = first_values,
                               .files = document.attachments().files(),
                               .mapped_files = mapped_files,
                               .optimizer_state = declarations.optimizer_state()};
  definition.files.insert(definition.files.end(), includes.files().begin(), includes.files().end());
  for (const Dataset& dataset : definition.datasets) {
    for (const Field& field : dataset.fields) definition.files.push_back(field.source.file);
  }
  std::unordered_set<std::string> metrics{"samples_per_second"};
  for (std::size_t index = 0; index < readers.size(); ++index) {
    definition.graphs.push_back(std::move(readers[index]).finish());
    ProgramGraph& graph = definition.graphs.back();
    check_metric_names(graph, *texts[index].body, metrics);
    graph.contents = constants[index];
    if (!graph.dataset) continue;
    check_full_batch(graph, definition.datasets[*graph.dataset]);
  }
  declarations.check_layers(definition, texts);
  follow_rows(definition);
  if (declarations.mesh()) shard_program(definition, declarations, registry);
  check_schedule(stages_of(definition));
  read_monitors(root, definition);
  ReplicationProof::check(definition);
  return definition;
}

std::string describe_settings(const LoadOptions& options) {
  std::map<std::string, std::string> last;
  for (const auto& [name, value] : options.params) last[name] = value;
  std::string text;
  for (const auto& [name, value] : last)
    text += fmt::format("{}{}={}", text.empty() ? "" : ", ", name, value);
  return text.empty() ? "none set" : text;
}

Graph read_only_graph(Reading& reading) {
  if (reading.readers.size() != 1) {
    reading.root.refuse("the file has {}, not one; load it as a Program",
                        counted(reading.readers.size(), "graph"));
  }
  if (reading.declarations.mesh())
    reading.root.refuse("a Graph is not split; load the file as a Program, or use a Partitioner");
  const ProgramGraph read = std::move(reading.readers[0]).finish();
  if (read.dataset) {
    reading.texts[0].body->at("dataset").refuse(
        "a Graph has no data set; load the file as a Program, or use Input nodes");
  }
  const GraphData& graph = *GraphData::of(read.graph);
  for (std::size_t index = 0; index < read.feeds.size(); ++index) {
    if (read.feeds[index].kind == Feed::Kind::input) continue;
    const Node& node = graph.nodes[graph.feeds[index]];
    refuse(
        "{}: only a schedule gives \"{}\" its value; load the file as a Program, or use an Input",
        node.origin, node.name);
  }
  return read.graph;
}

}  // namespace

Program Program::load(const std::filesystem::path& file, const LoadOptions& options) {
  return parse(read_program_text(file, options.stop), file, options);
}

Program Program::parse(std::string_view text, const std::filesystem::path& file,
                       const LoadOptions& options) try {
  Reading reading(text, file, options, true);
  auto definition = std::make_shared<ProgramDefinition>(read_definition(reading));
  definition->text_hash = reading.includes.mixed_into(hash_text(text));
  definition->files.push_back(file);
  definition->settings = describe_settings(options);
  return Program(std::move(definition));
} catch (...) {
  throw Error(caught_status());
}

const Group& Program::devices() const noexcept { return definition_->devices; }

std::vector<std::string> Program::output_names() const {
  std::vector<std::string> names;
  for (const ProgramGraph& graph : definition_->graphs)
    names.insert(names.end(), graph.outputs.begin(), graph.outputs.end());
  for (const std::vector<std::string>& predictions : prediction_names())
    names.insert(names.end(), predictions.begin(), predictions.end());
  return names;
}

std::string to_dot(const Program& program, GraphForm form) {
  std::vector<Graph> graphs;
  for (const ProgramGraph& each : ProgramDefinition::of(program)->graphs)
    graphs.push_back(form == GraphForm::optimized ? optimize(each.graph, {}) : each.graph);
  return draw(graphs);
}

Graph load_graph(const std::filesystem::path& file, const LoadOptions& options) {
  return parse_graph(read_program_text(file, options.stop), file, options);
}

Graph parse_graph(std::string_view text, const std::filesystem::path& file,
                  const LoadOptions& options) try {
  Reading reading(text, file, options, false);
  return read_only_graph(reading);
} catch (...) {
  throw Error(caught_status());
}

}  // namespace rondo
