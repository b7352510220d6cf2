// Writes the eager function of each op from its schema: the runtime if no input names it, the
// variable, the inputs, the attributes that are needed, those that are not, and the site.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <sstream>

#include "reference.hpp"
#include "rondo/graph.hpp"
#include "rondo/status.hpp"

namespace rondo::command {
namespace {

using Names = std::vector<std::string>;

// ops.hpp declares these, since their parameters are not those of the schema.
constexpr auto written_by_hand = std::to_array<std::string_view>(
    {"AllReduce", "Assign", "Concat", "Constant", "Gemm", "RandomNormal", "RandomUniform", "Range",
     "Recv", "ReduceScatter", "SoftmaxCrossEntropy"});

// Only gradient rules have a use for these.
constexpr auto without_functions = std::to_array<std::string_view>({"AttentionGrad"});

// The site follows the last parameter, so offering these would break calls that give a site.
constexpr auto left_to_call_op = std::to_array<std::string_view>(
    {"key", "timeout", "use_locking", "ArgMax.select_last_index", "ReduceSum.noop_with_empty_axes",
     "Reshape.allowzero", "Send.capacity", "Shape.end", "Shape.start"});

struct FunctionName {
  std::string_view op;
  std::string_view name;
};
// Any other function has its op's name, in snake case.
constexpr auto function_names =
    std::to_array<FunctionName>({{"And", "logical_and"},
                                 {"Assert", "assert_true"},
                                 {"MatMul", "matmul"},
                                 {"Max", "maximum"},
                                 {"Min", "minimum"},
                                 {"Not", "logical_not"},
                                 {"Or", "logical_or"},
                                 {"RMSNormalization", "rms_normalization"},
                                 {"Shape", "shape_of"},
                                 {"Size", "element_count"}});

struct InputNames {
  std::string_view op;
  std::array<std::string_view, 3> names;
};
// The inputs of any other op are x, or a, b and so on.
constexpr auto input_names =
    std::to_array<InputNames>({{"AllToAll", {"x", "lengths"}},
                               {"Conv", {"x", "weights", "bias"}},
                               {"ConvTranspose", {"x", "weights", "bias"}},
                               {"ExpandLike", {"x", "like"}},
                               {"Gather", {"x", "indices"}},
                               {"GatherElements", {"x", "indices"}},
                               {"GatherND", {"x", "indices"}},
                               {"LayerNormalization", {"x", "scale", "bias"}},
                               {"RMSNormalization", {"x", "scale"}},
                               {"ReluGrad", {"gradient", "x"}},
                               {"ReshapeLike", {"x", "like"}},
                               {"ScatterElements", {"x", "indices", "updates"}},
                               {"ScatterND", {"x", "indices", "updates"}},
                               {"SumLike", {"x", "like"}},
                               {"Where", {"condition", "a", "b"}}});

// The ops that need operands of one shape or of bool, which a plain number is not.
constexpr auto without_plain_numbers =
    std::to_array<std::string_view>({"And", "Or", "ParAdd", "ReluGrad"});

// C++'s keywords, and the names that a function's body uses.
constexpr std::string_view reserved_words =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t"
    " char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr"
    " constinit continue decltype default delete do double dynamic_cast else enum explicit export"
    " extern false float for friend goto if inline int long mutable namespace new noexcept not"
    " not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires"
    " return short signed sizeof static static_assert static_cast struct switch template this"
    " thread_local throw true try typedef typeid typename union unsigned using virtual void"
    " volatile wchar_t while xor xor_eq attributes call_op detail inputs site std ";

bool is_listed(std::span<const std::string_view> list, std::string_view name) {
  return std::ranges::find(list, name) != list.end();
}

std::string identifier_for(std::string_view name) {
  std::string text;
  for (std::size_t at = 0; at < name.size(); ++at) {
    const bool follows_word = at > 0 && (std::islower(name[at - 1]) || std::isdigit(name[at - 1]));
    if (follows_word && std::isupper(name[at])) text += '_';
    text += name[at] == '.' ? '_' : static_cast<char>(std::tolower(name[at]));
  }
  return reserved_words.find(' ' + text + ' ') == std::string_view::npos ? text : text + '_';
}

// Empty for a value that has no plain spelling in C++.
std::string literal_of(const Attribute& attribute) {
  const auto is_plain = [](std::int64_t value) {
    return value != std::numeric_limits<std::int64_t>::min();
  };
  return std::visit(
      [&]<class T>(const T& value) -> std::string {
        if constexpr (std::is_same_v<T, bool>) {
          return value ? "true" : "false";
        } else if constexpr (std::is_same_v<T, std::int64_t>) {
          return is_plain(value) ? std::to_string(value) : "";
        } else if constexpr (std::is_same_v<T, double>) {
          return std::isfinite(value) ? nlohmann::json(value).dump() : "";
        } else if constexpr (std::is_same_v<T, std::string>) {
          return nlohmann::json(value).dump(-1, ' ', false,
                                            nlohmann::json::error_handler_t::replace);
        } else if constexpr (std::is_same_v<T, DType>) {
          return fmt::format("DType::{}", value == DType::boolean ? "boolean" : name_of(value));
        } else if constexpr (std::is_same_v<T, Integers>) {
          const bool are_plain = std::ranges::all_of(value, is_plain);
          return are_plain ? fmt::format("{{{}}}", fmt::join(value, ", ")) : "";
        } else {
          return "";
        }
      },
      attribute);
}

enum class Passed { by_value, moved, by_reference };

struct KindInCpp {
  const char* type;
  Passed passed;
  /// One that a dtype rule is likely to accept.
  Attribute example;
};

KindInCpp in_cpp(AttributeKind kind, DType dtype = DType::f32) {
  const auto scalar = [dtype] {
    return visit_dtype(dtype, []<class T>(std::type_identity<T>) { return Tensor::scalar(T{}); });
  };
  switch (kind) {
    case AttributeKind::flag:
      return {"bool", Passed::by_value, false};
    case AttributeKind::integer:
      return {"std::int64_t", Passed::by_value, std::int64_t{2}};
    case AttributeKind::number:
      return {"double", Passed::by_value, 1.0};
    case AttributeKind::text:
      return {"std::string", Passed::moved, std::string("text")};
    case AttributeKind::dtype:
      return {"DType", Passed::by_value, dtype};
    case AttributeKind::integers:
      return {"Integers", Passed::moved, Integers{1, 2}};
    case AttributeKind::tensor:
      return {"Tensor", Passed::by_reference, scalar()};
    case AttributeKind::tensors:
      return {"Tensors", Passed::moved, Tensors{scalar()}};
    case AttributeKind::device:
      return {"Device", Passed::by_value, cpu(0)};
    case AttributeKind::group:
      return {"Group", Passed::by_reference, Group::of_cpus(1)};
    case AttributeKind::variable:
      return {"Variable", Passed::by_reference,
              Variable({.name = "v", .dtype = dtype, .shapes = {Shape{}}})};
    case AttributeKind::graph:
      return {"Graph", Passed::by_reference, GraphBuilder(Group::of_cpus(1)).build()};
  }
  throw Error(Code::internal, "an attribute's kind is not an AttributeKind");
}

bool is_needed(const AttributeSchema& schema) { return !schema.fallback && !schema.is_optional; }

// The number of results of a made-up node, if the op's dtype rule accepts that node. Every list
// that the node has is two long, so that one result for each entry shows.
std::optional<std::size_t> count_results(const OpDefinition& op, DType first, DType others) try {
  Attributes attributes;
  for (const AttributeSchema& schema : op.attributes) {
    const Attribute example =
        schema.choices.empty() ? in_cpp(schema.kind, first).example : schema.choices[0];
    if (schema.fallback) attributes.set(schema.name, *schema.fallback);
    if (is_needed(schema)) attributes.set(schema.name, example);
  }
  const TensorType variable{first, Shape::unranked()};
  std::vector inputs(std::min(op.max_inputs, op.min_inputs + 1),
                     TensorType{others, Shape::unranked()});
  if (!inputs.empty()) inputs[0].dtype = first;
  return op.dtype_rule({.attributes = attributes, .inputs = inputs, .variable = &variable}).size();
} catch (const Error&) {
  return std::nullopt;
}

// Only the dtype rule knows. If it accepts no node, the function gives all the results there are.
bool has_one_result(const OpDefinition& op) {
  if (!op.dtype_rule) return true;
  for (const DType first : all_dtypes) {
    for (const DType others : all_dtypes) {
      if (const auto count = count_results(op, first, others)) return *count == 1;
    }
  }
  return false;
}

// Joins the words into lines of 100 columns, of which all but the first begin with `margin`.
std::string wrapped(std::string text, const Names& words, const std::string& margin) {
  std::size_t line_start = 0;
  for (const std::string& word : words) {
    if (text.size() - line_start + 1 + word.size() > 100) {
      line_start = text.size() + 1;
      text += '\n' + margin;
    } else if (text.back() != '(') {
      text += ' ';
    }
    text += word;
  }
  return text + '\n';
}

class FunctionWriter {
 public:
  explicit FunctionWriter(const OpDefinition& op) : op_(op) {
    if (op.min_inputs == 0) add_parameter("Runtime&", "runtime");
    const auto is_variable = [](const AttributeSchema& schema) {
      return schema.kind == AttributeKind::variable && is_needed(schema);
    };
    add_attributes(is_variable);
    add_inputs();
    add_attributes([&](const auto& schema) { return is_needed(schema) && !is_variable(schema); });
    add_attributes([&](const auto& schema) {
      const bool is_members = schema.name == "group" && schema.kind == AttributeKind::group;
      return !is_needed(schema) && !is_members && !is_listed(left_to_call_op, schema.name) &&
             !is_listed(left_to_call_op, op.name + '.' + schema.name);
    });
  }

  [[nodiscard]] std::string text() const {
    const bool gives_one = has_one_result(op_);
    return comment() + signature(gives_one) + body(gives_one) + "}\n\n";
  }

 private:
  struct Parameter {
    std::string type;
    std::string name;
    std::string fallback;
  };

  // Gives the name that it gets, which no earlier parameter has.
  std::string add_parameter(std::string type, std::string name, std::string fallback = "") {
    while (std::ranges::count(parameters_, name, &Parameter::name) > 0) name += '_';
    if (fallback.empty()) {
      for (Parameter& earlier : parameters_) earlier.fallback.clear();
    }
    parameters_.push_back({std::move(type), name, std::move(fallback)});
    return name;
  }

  [[nodiscard]] std::string input_name(std::size_t index, std::size_t count) const {
    for (const auto& [op, names] : input_names) {
      const bool is_named = op == op_.name && index < names.size() && !names[index].empty();
      if (is_named) return std::string(names[index]);
    }
    if (count > 26) return fmt::format("x{}", index);
    return count == 1 ? "x" : std::string(1, static_cast<char>('a' + index));
  }

  void add_inputs() {
    const std::size_t spare = op_.max_inputs - op_.min_inputs;
    // The list of an op that takes any number has at least one input in it.
    const bool lists_one = op_.max_inputs == OpDefinition::any_number && op_.min_inputs > 0;
    const std::size_t fixed = op_.min_inputs - (lists_one ? 1 : 0);
    const std::size_t named = fixed + (spare == 1 ? 1 : 0);
    const bool takes_numbers = op_.is_elementwise && fixed >= 2 && spare == 0 &&
                               !is_listed(without_plain_numbers, op_.name);
    for (std::size_t index = 0; index < fixed; ++index) {
      const bool is_operand = takes_numbers && index + 2 >= fixed;
      inputs_.push_back(
          add_parameter(is_operand ? "const Operand&" : "const Value&", input_name(index, named)));
    }
    if (takes_numbers) {
      const std::string left = inputs_[fixed - 2];
      const std::string right = inputs_[fixed - 1];
      const auto beside = [&](const std::string& one, const std::string& other) {
        return fmt::format("detail::value_of({}, {}, \"{}\", site)", one, other, op_.name);
      };
      inputs_[fixed - 2] = beside(left, right);
      inputs_[fixed - 1] = beside(right, left);
    }
    if (spare == 1) {
      const std::string last =
          add_parameter("const std::optional<Value>&", input_name(fixed, named), "{}");
      more_inputs_ = fmt::format("  if ({0}) inputs.push_back(*{0});\n", last);
    } else if (spare > 1) {
      const std::string rest = add_parameter("const Values&", "rest", lists_one ? "" : "{}");
      more_inputs_ = fmt::format("  inputs.insert(inputs.end(), {0}.begin(), {0}.end());\n", rest);
    }
  }

  void add_attributes(FunctionRef<bool(const AttributeSchema&)> is_wanted) {
    for (const AttributeSchema& schema : op_.attributes) {
      if (is_wanted(schema)) add_attribute(schema);
    }
  }

  void add_attribute(const AttributeSchema& schema) {
    const KindInCpp kind = in_cpp(schema.kind);
    const std::string literal = schema.fallback ? literal_of(*schema.fallback) : "";
    const bool may_be_absent = !is_needed(schema) && literal.empty();
    const bool is_list = schema.kind == AttributeKind::integers;
    std::string name = identifier_for(schema.name);
    if (may_be_absent && !is_list) {
      name = add_parameter(fmt::format("const std::optional<{}>&", kind.type), name, "{}");
      settings_ += fmt::format("  if ({1}) attributes.set(\"{0}\", *{1});\n", schema.name, name);
      return;
    }
    name = add_parameter(
        kind.passed == Passed::by_reference ? fmt::format("const {}&", kind.type) : kind.type, name,
        may_be_absent ? "{}" : literal);
    settings_ += fmt::format("  {}attributes.set(\"{}\", {});\n",
                             may_be_absent ? "if (!" + name + ".empty()) " : "", schema.name,
                             kind.passed == Passed::moved ? "std::move(" + name + ')' : name);
  }

  [[nodiscard]] std::string comment() const {
    Names words;
    std::istringstream summary(op_.summary);
    for (std::string word; summary >> word;) {
      // A backslash at the end of a line would make the next one a comment too.
      words.push_back(word.ends_with('\\') ? '`' + word + '`' : word);
    }
    return words.empty() ? "" : wrapped("///", words, "/// ");
  }

  [[nodiscard]] std::string signature(bool gives_one) const {
    const auto named = std::ranges::find(function_names, op_.name, &FunctionName::op);
    const std::string start = fmt::format(
        "inline {} {}(", gives_one ? "Value" : "Values",
        named == function_names.end() ? identifier_for(op_.name) : std::string(named->name));
    Names words;
    for (const auto& [type, name, fallback] : parameters_) {
      words.push_back(
          fmt::format("{} {}{}{},", type, name, fallback.empty() ? "" : " = ", fallback));
    }
    words.emplace_back("const Site& site = {}) {");
    return wrapped(start, words, std::string(start.size(), ' '));
  }

  [[nodiscard]] std::string body(bool gives_one) const {
    Names listed;
    for (const std::string& input : inputs_) listed.push_back(input + ',');
    if (listed.empty()) listed.emplace_back(",");
    listed.front().insert(0, "{");
    listed.back().insert(listed.back().size() - 1, "}");

    std::string text;
    if (!more_inputs_.empty()) {
      listed.back().back() = ';';
      text += wrapped("  Values inputs =", listed, "      ") + more_inputs_;
      listed = {"std::move(inputs),"};
    }
    if (!settings_.empty()) text += "  Attributes attributes;\n" + settings_;

    Names words{'"' + op_.name + "\","};
    if (op_.min_inputs == 0) words.insert(words.begin(), "runtime,");
    words.insert(words.end(), listed.begin(), listed.end());
    words.insert(words.end(), {settings_.empty() ? "{}," : "std::move(attributes),", "site);"});
    const std::string start = gives_one ? "  return detail::first_result(" : "  return call_op(";
    return text + wrapped(start, words, std::string(start.size(), ' '));
  }

  const OpDefinition& op_;
  std::vector<Parameter> parameters_;
  // The expression for each input that every call has.
  Names inputs_;
  // Statements that add to `inputs` and to `attributes`.
  std::string more_inputs_;
  std::string settings_;
};

}  // namespace

std::string eager_header(std::span<const std::shared_ptr<const OpDefinition>> ops) {
  std::string functions;
  for (const auto& op : ops) {
    // Runtime::value and ParallelDevice::pack stand for the first two kinds.
    if (op->is_feed || op->has_input_a_member || is_listed(written_by_hand, op->name)) continue;
    if (is_listed(without_functions, op->name)) continue;
    // An op with bodies is left to `call_op`.
    if (std::ranges::count(op->attributes, AttributeKind::graph, &AttributeSchema::kind) > 0)
      continue;
    functions += FunctionWriter(*op).text();
  }
  return fmt::format(
      R"(// Ops as eager calls. `rondo ops --header` generates this file from their schemas: do not edit it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "rondo/operand.hpp"

// clang-format off
namespace rondo {{

{}}}  // namespace rondo
// clang-format on
)",
      functions);
}

}  // namespace rondo::command
