#include "programs.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace rondo::test {

Program parse(std::string_view text, const Params& params) {
  static const OpRegistry registry = OpRegistry::builtin();
  return Program::parse(text, "test.yaml", {.params = params, .registry = registry});
}

Status load_status(std::string_view text, const Params& params) {
  return status_of([&] { parse(text, params); });
}

ProgramResult run(const Program& program, ProgramRunOptions options, std::size_t threads) {
  Runtime runtime({.devices = program.devices(), .threads = threads});
  return program.run(runtime, std::move(options)).get();
}

ProgramResult run(std::string_view text, const Params& params) { return run(parse(text, params)); }

Status run_status(std::string_view text) {
  const Program program = parse(text);
  Runtime runtime({.devices = program.devices(), .threads = 2});
  return program.run(runtime).wait();
}

const std::vector<Component>& output(const ProgramResult& result, std::string_view name) {
  const auto found = std::ranges::find(result.outputs, name, &NamedOutput::name);
  if (found == result.outputs.end()) fail(Code::not_found, "no output {}", name);
  return found->components;
}

Numbers numbers(const ProgramResult& result, std::string_view name) {
  Numbers all;
  for (const Component& part : output(result, name)) {
    visit_dtype(part.tensor.dtype(), [&]<class T>(std::type_identity<T>) {
      using Plain = std::conditional_t<std::is_arithmetic_v<T>, T, float>;
      for (const T element : part.tensor.elements<T>()) {
        all.push_back(static_cast<double>(static_cast<Plain>(element)));
      }
    });
  }
  return all;
}

double metric(const ProgramResult& result, std::string_view name) {
  const auto found = std::ranges::find(result.metrics, name, &Metric::name);
  if (found == result.metrics.end()) fail(Code::not_found, "no metric {}", name);
  return found->value;
}

}  // namespace rondo::test
