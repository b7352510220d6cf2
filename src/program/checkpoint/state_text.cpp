#include "program/checkpoint/state_text.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/fail.hpp"

namespace rondo {
namespace {

using Json = nlohmann::json;

Json contents_to_json(const Contents& contents) {
  Json json = Json::object();
  for (const auto& [name, content] : contents) json[name] = content.digest;
  return json;
}

// As bits, since JSON has no NaN.
Json sums_to_json(std::span<const double> sums) {
  Json json = Json::array();
  for (const double sum : sums) json.push_back(std::bit_cast<std::uint64_t>(sum));
  return json;
}

Json outputs_to_json(std::span<const SavedOutput> outputs) {
  Json json = Json::array();
  for (const SavedOutput& output : outputs) {
    Json devices = Json::array();
    for (const Device device : output.devices) devices.push_back(to_string(device));
    json.push_back(
        {{"name", output.name}, {"devices", std::move(devices)}, {"copies", output.copies.size()}});
  }
  return json;
}

Json graph_to_json(const SavedGraph& graph) {
  Json json{{"fingerprint", graph.fingerprint},
            {"runs", graph.runs},
            {"epoch", {graph.epoch.samples, graph.epoch.nanoseconds}},
            {"total", {graph.total.samples, graph.total.nanoseconds}},
            {"sums", sums_to_json(graph.sums)},
            {"outputs", outputs_to_json(graph.outputs)},
            {"contents", contents_to_json(graph.contents)}};
  // The absence of "contents" tells a reader how the sums were made.
  if (graph.has_plain_sums) json.erase("contents");
  if (graph.data) {
    json["data"] = {{"rows", graph.data->rows}, {"batch", graph.data->batch}};
    if (graph.data->shuffle_seed) json["data"]["shuffle_seed"] = *graph.data->shuffle_seed;
  }
  for (const SavedPrediction& each : graph.predictions) json["predictions"].push_back(each.name);
  if (!graph.best) return json;
  json["best"] = {{"sums", sums_to_json(graph.best->sums)},
                  {"samples", graph.best->samples},
                  {"outputs", outputs_to_json(graph.best->outputs)}};
  for (const SavedPrediction& each : graph.best->predictions)
    json["best"]["predictions"].push_back(each.name);
  return json;
}

Json program_to_json(const SavedProgram& program) {
  Json json{{"graphs", Json::object()},
            {"run", Json::array()},
            {"sent", Json::array()},
            {"contents", contents_to_json(program.contents)}};
  if (program.metrics_mark) json["metrics_row"] = *program.metrics_mark;
  for (const SavedBacklog& backlog : program.backlogs) {
    json["sent"].push_back({{"key", backlog.key},
                            {"from", to_string(backlog.from)},
                            {"to", to_string(backlog.to)},
                            {"count", backlog.sent},
                            {"unreceived", backlog.values.size()}});
  }
  for (const auto& [name, graph] : program.graphs) json["graphs"][name] = graph_to_json(graph);
  for (const std::vector<SavedStrand>& entry : program.entries) {
    Json& strands = json["run"].emplace_back(Json::array());
    for (const SavedStrand& strand : entry) {
      strands.push_back({{"graphs", strand.graphs},
                         {"by_epoch", strand.by_epoch},
                         {"runs", strand.runs},
                         {"met", strand.is_met}});
      if (!strand.monitor) continue;
      const auto& [rule, best, has_gone_back] = *strand.monitor;
      strands.back()["best"] = {{"rule", rule},
                                {"epoch", best.epoch},
                                {"value", std::bit_cast<std::uint64_t>(best.value)},
                                {"beaten_by_last", best.is_beaten_by_last},
                                {"gone_back", has_gone_back}};
    }
  }
  return json;
}

// A checksum does not vouch for the writer, so all that follows checks what it reads.
void expect_state(bool holds, std::string_view what) {
  if (!holds) refuse("its rondo.state has a malformed {}", what);
}

std::uint64_t bits_from(const Json& json) {
  expect_state(json.is_number_unsigned(), "number");
  return json.get<std::uint64_t>();
}

// The bound leaves room for sums.
std::int64_t count_from(const Json& json) {
  expect_state(bits_from(json) < std::uint64_t{1} << 61, "count");
  return json.get<std::int64_t>();
}

const Json::array_t& list_from(const Json& json) { return json.get_ref<const Json::array_t&>(); }
const Json::object_t& map_from(const Json& json) { return json.get_ref<const Json::object_t&>(); }

Device device_from(const Json& json) {
  const std::optional<Device> device = parse_device(json.get<std::string>());
  expect_state(device.has_value(), "device");
  return *device;
}

Contents contents_in(const Json& owner) {
  Contents contents;
  if (!owner.contains("contents")) return contents;
  for (const auto& [name, digest] : map_from(owner.at("contents")))
    contents[name] = {bits_from(digest)};
  return contents;
}

// `room` is how many more tensors there can be.
Copies places_from(const Json& number, std::size_t& room) {
  const std::uint64_t count = bits_from(number);
  if (count > room) refuse("it lacks some of the tensors that its rondo.state lists");
  room -= count;
  return Copies(count);
}

std::vector<std::int64_t> indices_from(const Json& json) {
  std::vector<std::int64_t> indices;
  for (const Json& index : list_from(json)) indices.push_back(count_from(index));
  expect_state(indices.size() <= Shape::max_rank, "share");
  return indices;
}

VariableShares shares_from_json(const Json& json, std::size_t copies) {
  VariableShares shares{Shape(indices_from(json.at("shape")))};
  for (const Json& starts : list_from(json.at("starts")))
    shares.starts.push_back(indices_from(starts));
  expect_state(shares.starts.size() == copies, "share");
  return shares;
}

SavedVariable variable_from_json(const Json& state, const std::string& name, std::size_t& room) {
  SavedVariable variable{places_from(state.at("variables").at(name), room)};
  if (state.contains("shares") && state.at("shares").contains(name))
    variable.shares = shares_from_json(state.at("shares").at(name), variable.copies.size());
  if (variable.copies.size() > 1) variable.is_replicated = false;
  if (variable.copies.size() != 1 || !state.contains("per_rank")) return variable;
  variable.is_replicated = !state.at("per_rank").contains(name);
  if (*variable.is_replicated) return variable;
  variable.equal_members = bits_from(state.at("per_rank").at(name));
  expect_state(variable.equal_members > 0 && variable.equal_members <= max_devices,
               "number of members");
  return variable;
}

SavedBacklog backlog_from_json(const Json& json, std::size_t& room) {
  return {json.at("key").get<std::string>(), device_from(json.at("from")),
          device_from(json.at("to")), bits_from(json.at("count")),
          places_from(json.at("unreceived"), room)};
}

SavedOutput output_from_json(const Json& json, std::size_t& room) {
  SavedOutput output{.name = json.at("name").get<std::string>()};
  for (const Json& name : list_from(json.at("devices")))
    output.devices.push_back(device_from(name));
  output.copies = places_from(json.at("copies"), room);
  expect_state(!output.devices.empty() &&
                   (output.copies.size() == 1 || output.copies.size() == output.devices.size()),
               "output");
  return output;
}

// For a SavedGraph, or its SavedBestResults.
template <class Results>
void results_from_json(const Json& json, Results& results, std::size_t& room) {
  for (const Json& sum : list_from(json.at("sums")))
    results.sums.push_back(std::bit_cast<double>(bits_from(sum)));
  for (const Json& output : list_from(json.at("outputs")))
    results.outputs.push_back(output_from_json(output, room));
  if (!json.contains("predictions")) return;
  for (const Json& name : list_from(json.at("predictions")))
    results.predictions.push_back({name.get<std::string>(), Tensor()});
}

SavedGraph graph_from_json(const Json& json, std::size_t& room) {
  const auto throughput = [&](const char* key) {
    return SavedThroughput{count_from(json.at(key).at(0)), count_from(json.at(key).at(1))};
  };
  SavedGraph graph{.fingerprint = bits_from(json.at("fingerprint")),
                   .runs = count_from(json.at("runs")),
                   .epoch = throughput("epoch"),
                   .total = throughput("total"),
                   .contents = contents_in(json),
                   .has_plain_sums = !json.contains("contents")};
  if (json.contains("data")) {
    const Json& data = json.at("data");
    graph.data = {count_from(data.at("rows")), count_from(data.at("batch"))};
    if (data.contains("shuffle_seed"))
      graph.data->shuffle_seed = bits_from(data.at("shuffle_seed"));
  }
  results_from_json(json, graph, room);
  if (!json.contains("best")) return graph;
  graph.best = SavedBestResults{.samples = count_from(json.at("best").at("samples"))};
  results_from_json(json.at("best"), *graph.best, room);
  return graph;
}

SavedStrand strand_from_json(const Json& json) {
  SavedStrand strand{.by_epoch = json.at("by_epoch").get<bool>(),
                     .is_met = json.at("met").get<bool>()};
  for (const Json& name : list_from(json.at("graphs")))
    strand.graphs.push_back(name.get<std::string>());
  for (const Json& runs : list_from(json.at("runs"))) strand.runs.push_back(count_from(runs));
  expect_state(strand.runs.size() == strand.graphs.size(), "entry of run");
  if (!json.contains("best")) return strand;
  const Json& best = json.at("best");
  strand.monitor = SavedMonitor{
      best.at("rule").get<std::string>(),
      {count_from(best.at("epoch")), std::bit_cast<double>(bits_from(best.at("value"))),
       best.at("beaten_by_last").get<bool>()},
      best.at("gone_back").get<bool>()};
  return strand;
}

SavedProgram program_from_json(const Json& json, std::size_t& room) {
  SavedProgram program{.contents = contents_in(json)};
  if (json.contains("metrics_row"))
    program.metrics_mark = json.at("metrics_row").get<std::string>();
  if (json.contains("sent")) {
    for (const Json& key : list_from(json.at("sent")))
      program.backlogs.push_back(backlog_from_json(key, room));
  }
  std::map<std::string, std::int64_t> unplaced_runs;
  for (const auto& [name, graph] : map_from(json.at("graphs"))) {
    program.graphs[name] = graph_from_json(graph, room);
    unplaced_runs[name] = program.graphs[name].runs;
  }
  for (const Json& entry : list_from(json.at("run"))) {
    std::vector<SavedStrand>& strands = program.entries.emplace_back();
    for (const Json& each : list_from(entry)) {
      const SavedStrand& strand = strands.emplace_back(strand_from_json(each));
      for (std::size_t index = 0; index < strand.graphs.size(); ++index) {
        std::int64_t& left = unplaced_runs[strand.graphs[index]];
        left -= strand.runs[index];
        expect_state(left >= 0, "count of runs");
      }
    }
  }
  for (const auto& [name, left] : unplaced_runs) expect_state(left == 0, "count of runs");
  return program;
}

}  // namespace

std::string state_text(const Checkpoint& checkpoint) {
  Json state{{"variables", Json::object()}, {"per_rank", Json::object()}};
  for (const auto& [name, variable] : checkpoint.variables) {
    const std::size_t stored = variable.copies.size();
    state["variables"][name] = stored;
    if (stored > 1 || (stored == 1 && !variable.is_replicated.value_or(false)))
      state["per_rank"][name] = std::max(stored, variable.equal_members);
    if (stored == 0 || !variable.shares) continue;
    const auto& [whole, starts] = *variable.shares;
    state["shares"][name] = {{"shape", std::vector(whole.begin(), whole.end())},
                             {"starts", starts}};
  }
  // The first release did not say which variables are replicated, and an export must not either.
  const auto is_unknown = [](const auto& entry) {
    return entry.second.copies.size() == 1 && !entry.second.is_replicated;
  };
  if (std::ranges::any_of(checkpoint.variables, is_unknown)) state.erase("per_rank");
  if (checkpoint.program) state["program"] = program_to_json(*checkpoint.program);
  if (const auto& host = checkpoint.host) {
    state["host"] = {{"step", host->step}, {"processes", Json::array()}};
    for (const auto& [runs, draws] : host->counts)
      state["host"]["processes"].push_back({{"runs", runs}, {"draws", draws}});
  }
  return state.dump();
}

Checkpoint state_from(std::string_view text, std::size_t most_tensors) try {
  const Json state = Json::parse(text);
  Checkpoint checkpoint;
  for (const auto& [name, copies] : map_from(state.at("variables")))
    checkpoint.variables[name] = variable_from_json(state, name, most_tensors);
  if (state.contains("program"))
    checkpoint.program = program_from_json(state.at("program"), most_tensors);
  if (state.contains("host")) {
    const Json& host = state.at("host");
    SavedHost& saved = checkpoint.host.emplace(SavedHost{bits_from(host.at("step"))});
    for (const Json& each : host.at("processes"))
      saved.counts.push_back({bits_from(each.at("runs")), bits_from(each.at("draws"))});
  }
  return checkpoint;
} catch (const Json::exception& error) {
  refuse("its rondo.state is malformed: {:.200}", error.what());
}

}  // namespace rondo
