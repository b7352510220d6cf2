// The schema errs toward allowing: a param or a loop's value may stand anywhere, numbers may be in
// quotes, and any scalar is a name. `rondo check` has the last word.

#include <array>
#include <cctype>
#include <nlohmann/json.hpp>

#include "reference.hpp"

namespace rondo::command {
namespace {

using Json = nlohmann::ordered_json;

Json defined(std::string_view name) { return {{"$ref", "#/definitions/" + std::string(name)}}; }

Json either(std::initializer_list<Json> choices) { return {{"anyOf", Json::array_t(choices)}}; }

Json or_param(const Json& schema) { return either({schema, defined("param")}); }

Json described(const char* text, const Json& schema) {
  return {{"description", text}, {"allOf", Json::array({schema})}};
}

Json list_of(const Json& item) {
  // With `if`, a mistake in an item is reported as that, and not as a loop that lacks its keys.
  const Json include{{"type", "object"}, {"required", {"include"}}, {"maxProperties", 1}};
  const Json each{{"if", {{"type", "object"}, {"required", {"for", "each"}}}},
                  {"then", defined("loop")},
                  {"else", {{"if", include}, {"else", item}}}};
  return or_param({{"type", {"array", "null"}}, {"items", each}});
}

Json map_of(const Json& value) {
  return or_param({{"type", {"object", "null"}}, {"additionalProperties", value}});
}

Json record(Json keys, const std::vector<std::string>& needed = {}) {
  keys["<<"] = true;
  Json schema{{"type", "object"}, {"properties", keys}, {"additionalProperties", false}};
  if (needed.empty()) return or_param(schema);
  schema["anyOf"] = Json::array({{{"required", needed}}, {{"required", {"<<"}}}});
  return or_param(schema);
}

// JSON Schema has no flag for this.
Json in_any_case(const std::vector<std::string>& words) {
  std::string pattern;
  for (const std::string& word : words) {
    pattern += pattern.empty() ? "" : "|";
    for (const unsigned char letter : word) {
      if (std::isalpha(letter) != 0) {
        pattern += {'[', static_cast<char>(std::toupper(letter)),
                    static_cast<char>(std::tolower(letter)), ']'};
      } else {
        if (std::string_view("\\^$.|?*+()[]{}").find(static_cast<char>(letter)) !=
            std::string_view::npos)
          pattern += '\\';
        pattern += static_cast<char>(letter);
      }
    }
  }
  return {{"type", "string"}, {"pattern", "^(" + pattern + ")$"}};
}

// The list is what an editor offers.
Json one_of(const std::vector<std::string>& words) {
  return either({{{"enum", words}}, in_any_case(words), defined("param")});
}

Json plain_values() {
  std::vector<std::string> dtypes;
  dtypes.reserve(all_dtypes.size());
  for (const DType dtype : all_dtypes) dtypes.emplace_back(name_of(dtype));
  const Json numpy =
      in_any_case({"float16", "bfloat16", "float32", "float64", "int8", "int16", "int32", "int64",
                   "uint8", "uint16", "uint32", "uint64", "bool_"});
  const Json decimal{{"type", {"number", "string"}},
                     {"pattern", "^[-+]?([0-9]+\\.?[0-9]*|\\.[0-9]+)([eE][-+]?[0-9]+)?$"}};
  const Json non_finite{
      {"type", "string"},
      {"pattern", "^[-+]?\\.?([Nn][Aa][Nn]|[Ii][Nn][Ff]([Ii][Nn][Ii][Tt][Yy])?)$"}};
  const Json name = defined("name");
  const Json long_form = record({{"file", described("A .npy, safetensors or IDX file.", name)},
                                 {"tensor", described("Which of a safetensors file's.", name)},
                                 {"dtype", defined("dtype")},
                                 {"shape", defined("integers")},
                                 {"value", defined("tensor")},
                                 {"bits", name}});
  return {{"param", {{"type", "string"}, {"pattern", "^\\$[^$]|<[^<>]+>"}}},
          {"loop", record({{"for", described("For each name, a list or a count.", map_of(true))},
                           {"each", described("Repeated, with each <name> filled in.", true)}})},
          {"name", {{"type", {"string", "number", "boolean"}}}},
          {"names", list_of(name)},
          {"flag", either({{{"type", "boolean"}},
                           {{"enum", {0, 1}}},
                           in_any_case({"true", "false", "0", "1"}),
                           defined("param")})},
          {"integer", or_param(decimal)},
          {"integers", list_of(defined("integer"))},
          {"number", either({decimal, non_finite, long_form})},
          {"dtype", either({one_of(dtypes), numpy})},
          {"tensor", either({defined("number"), defined("flag"), list_of(defined("tensor"))})},
          {"tensors", list_of(defined("tensor"))}};
}

Json attribute_schema(const OpDefinition& op, const AttributeSchema& attribute) {
  /// In the order of AttributeKind.
  constexpr std::array<std::string_view, 12> definitions{"flag",  "integer",  "number", "name",
                                                         "dtype", "integers", "tensor", "tensors",
                                                         "name",  "name",     "name",   "body"};
  if (is_list_of_values(op, attribute)) return defined("names");
  return attribute.choices.empty() ? defined(definitions[static_cast<std::size_t>(attribute.kind)])
                                   : one_of(attribute.choices);
}

Json node_schema(const OpRegistry& registry) {
  Json common{
      {"name", described("Unique in its graph.", defined("name"))},
      {"op", true},
      {"device", described("A device or a group.", defined("name"))},
      {"inputs", described("Values of nodes higher up: x, x:1 or x@cpu:0.", defined("names"))},
      {"after", described("Nodes to wait for without reading them.", defined("names"))}};
  std::vector<std::string> names;
  Json offered = Json::array();
  Json by_op = Json::array();
  for (const auto& op : registry.ops()) {
    names.push_back(op->name);
    offered.push_back({{"const", op->name}, {"description", op->summary}});
    Json keys{{"<<", true}};
    for (const auto& entry : common.items()) keys[entry.key()] = true;
    for (const AttributeSchema& attribute : op->attributes)
      keys[attribute.name] = attribute_schema(*op, attribute);
    by_op.push_back(
        {{"if", {{"properties", {{"op", in_any_case({op->name})}}}, {"required", {"op"}}}},
         {"then", {{"properties", keys}, {"additionalProperties", false}}}});
  }
  offered.push_back(in_any_case(names));
  offered.push_back(defined("param"));
  common["op"] = {{"anyOf", offered}};
  return {{"type", "object"},
          {"properties", common},
          {"anyOf", Json::array({{{"required", {"name", "op"}}}, {{"required", {"<<"}}}})},
          {"allOf", by_op}};
}

Json short_node_schema() {
  return {{"type", "object"},
          {"description", "name: expression"},
          {"maxProperties", 2},
          {"properties", {{"device", defined("name")}}},
          {"additionalProperties", either({defined("name"), defined("tensor")})}};
}

Json optimizer_schema() {
  Json keys{{"minimize", described("The loss, as a node or an expression.", defined("name"))},
            {"minimise", defined("name")},
            {"rate", described("A number or an expression.", defined("name"))},
            {"nesterov", defined("flag")},
            {"schedule", one_of({"constant", "cosine", "step"})},
            {"algorithm", one_of({"auto", "ring", "direct"})},
            {"variables", described("The only variables or layers to train.", defined("names"))},
            {"frozen", described("Variables or layers to leave as they are.", defined("names"))}};
  for (const char* key : {"optimizer", "optimiser"}) keys[key] = one_of({"sgd", "adam", "adamw"});
  for (const char* key : {"momentum", "beta1", "beta2", "epsilon", "weight_decay", "clip_norm",
                          "clip_value", "final_factor", "decay"})
    keys[key] = defined("number");
  for (const char* key : {"warmup_steps", "total_steps", "decay_every"})
    keys[key] = defined("integer");
  return record(keys);
}

Json with_any_key(std::initializer_list<const char*> keys) {
  Json choices = Json::array();
  for (const char* key : keys) choices.push_back({{"required", Json::array({key})}});
  return {{"anyOf", choices}};
}

Json item_of_nodes_schema() {
  return {{"if", {{"type", "object"}}},
          {"then",
           {{"if", with_any_key({"name", "op", "inputs", "<<"})},
            {"then", defined("node")},
            {"else",
             {{"if", with_any_key({"minimize", "minimise"})},
              {"then", optimizer_schema()},
              {"else", short_node_schema()}}}}},
          {"else", defined("nodes")}};
}

Json variable_schema() {
  const Json mark = record(
      {{"axis", defined("integer")}, {"block", defined("integer")}, {"over", defined("name")}},
      {"axis"});
  return record({{"name", defined("name")},
                 {"init", one_of({"zeros", "ones", "glorot", "he", "normal"})},
                 {"split", described("The axis that the devices share out.",
                                     either({defined("integer"), mark, list_of(mark)}))},
                 {"device", defined("name")},
                 {"dtype", defined("dtype")},
                 {"shape", defined("integers")},
                 {"shapes", list_of(defined("integers"))},
                 {"value", defined("tensor")},
                 {"values", defined("tensors")},
                 {"reshapable", defined("flag")},
                 {"copies", one_of({"replicated", "per_rank"})}},
                {"name", "dtype"});
}

Json dataset_schema() {
  const Json columns = either({defined("name"), defined("names")});
  const Json classes = either({defined("integer"), defined("names")});
  const Json missing = described("error, drop, mean or a number.", defined("name"));
  const Json field = record(
      {{"file", described("A .npy, .npz, safetensors or IDX file.", defined("name"))},
       {"tensor", defined("name")},
       {"dtype", defined("dtype")},
       {"shape", described("That of one row.", defined("integers"))},
       {"classes", classes},
       {"column", described("The column of a class label.", defined("name"))},
       {"text", described("A column to copy into predictions, such as an id.", defined("name"))},
       {"columns", described("Columns that make a row of f32.", columns)},
       {"except", described("All the columns but these.", columns)},
       {"one_hot", described("Those of its columns that hold categories.",
                             either({columns, map_of(classes)}))},
       {"standardize", defined("flag")},
       {"missing", missing}});
  const Json validation = record({{"share", defined("number")},
                                  {"name", defined("name")},
                                  {"seed", defined("integer")},
                                  {"batch", defined("integer")}},
                                 {"share"});
  const Json keys{
      {"unknown", one_of({"error", "zeros"})},
      {"folder", defined("name")},
      {"file", described("A CSV table, or the tensors of all the fields.", defined("name"))},
      {"like", described("The data set whose fields and statistics it takes.", defined("name"))},
      {"batch", described("Rows in a batch, over all ranks.", defined("integer"))},
      {"shuffle_seed", defined("integer")},
      {"drop_last", defined("flag")},
      {"validation",
       described("The share of rows to hold out.", either({defined("number"), validation}))},
      {"missing", missing},
      {"separator", defined("name")},
      {"decimal", defined("name")},
      {"header", defined("flag")},
      {"encoding", defined("name")},
      {"fields", map_of(either({field, {{"type", "null"}}}))}};
  return either({record(keys, {"batch", "fields"}), record(keys, {"like"})});
}

Json entry_schema() {
  const Json best{{"metric", described("As it is reported: valid_loss.", defined("name"))},
                  {"mode", one_of({"min", "max"})},
                  {"min_delta", defined("number")}};
  Json stopping = best;
  stopping["patience"] = described("Epochs without a better one.", defined("integer"));
  return either({defined("name"),
                 record({{"graph", defined("name")},
                         {"together", described("Graphs that run side by side.", defined("names"))},
                         {"in_turn", described("Graphs that take turns.", defined("names"))},
                         {"repeat", defined("integer")},
                         {"until", described("A bool scalar node.", defined("name"))},
                         {"epochs", defined("integer")},
                         {"early_stopping", record(stopping, {"metric", "patience"})},
                         {"keep_best", either({defined("name"), record(best, {"metric"})})},
                         {"steps", either({defined("integer"), one_of({"all"})})}})});
}

}  // namespace

std::string program_schema(const OpRegistry& registry) {
  Json definitions = plain_values();
  definitions["node"] = node_schema(registry);
  definitions["nodes"] = list_of(item_of_nodes_schema());
  definitions["body"] =
      record({{"nodes", defined("nodes")}, {"outputs", defined("names")}}, {"nodes"});
  const Json as_field = record({{"value", defined("name")}, {"as", defined("name")}}, {"value"});
  const Json graph{{"nodes", defined("nodes")},
                   {"predictions", list_of(either({defined("name"), as_field}))},
                   {"outputs", defined("names")},
                   {"dataset", defined("name")},
                   {"metrics", map_of(defined("name"))}};
  Json keys{
      {"version", defined("integer")},
      {"include", described("Program files whose keys this one takes in.",
                            either({defined("name"), defined("names")}))},
      {"seed", described("For layers' first values and random calls.", defined("integer"))},
      {"weights", described("A file that gives variables their first values by name.",
                            either({defined("name"), {{"type", "null"}}}))},
      {"mesh", described("Axes of devices, as {data: 2, model: 2}.", map_of(defined("integer")))},
      {"op_versions", map_of(defined("integer"))},
      {"params",
       described("Values that $name stands for, and that --set overrides.", map_of(true))},
      {"devices", described("Counts, as {cpu: 2}, or a list, as [cpu:0, gpu:0].",
                            either({map_of(defined("integer")), defined("names")}))},
      {"groups", described("Lists of devices, in rank order.", map_of(defined("names")))},
      {"variables", list_of(variable_schema())},
      {"datasets", map_of(dataset_schema())},
      {"graphs", map_of(record(graph, {"nodes"}))},
      {"run",
       described("The schedule. Without it, each graph runs once.", list_of(entry_schema()))},
      {"labels", map_of(map_of(defined("name")))}};
  keys.update(graph);
  Json schema{{"$schema", "http://json-schema.org/draft-07/schema#"}, {"title", "A Rondo program"}};
  schema.update(record(keys)["anyOf"][0]);
  schema.update(with_any_key({"devices", "include", "<<"}));
  schema["definitions"] = definitions;
  return schema.dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace rondo::command
