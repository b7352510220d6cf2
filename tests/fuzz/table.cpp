// Any bytes are either a table, or are refused with an Error that is not `internal`.

#include <sys/mman.h>

#include <fstream>

#include "rondo/program.hpp"
#include "rondo/runtime.hpp"

constexpr std::string_view reads_table = R"(
params: {file: none}
devices: {cpu: 1}
datasets:
  rows:
    file: $file
    batch: 4
    missing: mean
    fields: {x: {except: [y], one_hot: [kind], standardize: true}, y: {column: y}}
dataset: rows
nodes: [{name: x, op: Batch, field: x}]
outputs: [x]
)";

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer calls it by this name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const std::string path = "/proc/self/fd/" + std::to_string(memfd_create("table", 0));
  static rondo::Runtime runtime({.cpus = 1, .threads = 1});
  std::ofstream(path) << std::string_view(reinterpret_cast<const char*>(data), size);
  try {
    const auto program =
        rondo::Program::parse(reads_table, "program", {.params = {{"file", path}}});
    std::ignore = program.run(runtime).get();
  } catch (const rondo::Error& error) {
    if (error.code() == rondo::Code::internal) throw;
  }
  return 0;
}
