#include "programs.hpp"

namespace rondo::test {
namespace {

const std::string model = R"(devices: {cpu: 2}
nodes:
  - {name: x, op: Constant, device: all, dtype: f32, values: [[1, 2], [3, 4]]}
  - {name: w, op: Constant, dtype: f32, value: 10}
  - {name: n, op: Constant, dtype: i32, value: 1}
  - {name: y, op: Mul, inputs: [x, w]}
)";

TEST_CASE("a Gradient node has one result for each value, placed as that is") {
  const ProgramResult result = run(model + R"(
  - {name: g, op: gradient, of: y, by: [x, w]}
  - {name: weighted, op: Gradient, of: y@cpu:1, by: [w], weight: x}
  - {name: second, op: Gradient, of: g:1, by: [x@cpu:0]}
  - {name: twice, op: Add, inputs: [g:1, g@cpu:1], after: [g]}
outputs: [g, g:1, weighted, second, twice]
)");
  CHECK(numbers(result, "g") == Numbers{10, 10, 10, 10});
  CHECK(numbers(result, "g:1") == Numbers{10});
  CHECK(numbers(result, "weighted") == Numbers{25});
  CHECK(numbers(result, "second") == Numbers{1, 1});
  CHECK(numbers(result, "twice") == Numbers{20, 20});
}

TEST_CASE("a Gradient node that is wrong is refused with its line") {
  const auto check = [](const std::string& keys, Code code, std::string_view word) {
    check_error(load_status(model + "  - {name: g, op: Gradient, " + keys + "}\n"), code,
                {"test.yaml:7:", "Gradient \"g\"", word});
  };
  check("by: [x]", Code::invalid_argument, "\"of\"");
  check("of: y", Code::invalid_argument, "\"by\"");
  check("of: y, by: []", Code::invalid_argument, "empty");
  check("of: y, by: x", Code::invalid_argument, "list");
  check("of: y, by: [x], wieght: w", Code::invalid_argument, "\"weight\"");
  check("of: y, by: [x], device: all", Code::invalid_argument, "\"device\"");
  check("of: y, by: [ww]", Code::not_found, "\"ww\"");
  check("of: g, by: [x]", Code::not_found, "\"g\"");
  check("of: y, by: [n]", Code::invalid_argument, "i32");
  check_error(load_status(model + "  - {name: g, op: Gradient, of: y, by: [x]}\noutputs: [g:1]"),
              Code::invalid_argument, {"test.yaml:8:", "\"g:1\"", "1 result"});
  check_error(load_status(model + "  - {name: g, op: Gradeint, of: y, by: [x]}"), Code::not_found,
              {"\"Gradient\""});
}

}  // namespace
}  // namespace rondo::test
