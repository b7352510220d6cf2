// Runs a collective, and catches an error that the library throws.
#include <cstdint>
#include <cstdio>
#include <rondo/rondo.hpp>

// NOLINTNEXTLINE(bugprone-exception-escape): that fails the check, as it should.
int main() {
  rondo::Runtime runtime({.cpus = 4});
  rondo::GraphBuilder builder(runtime.devices());
  const auto rank =
      builder.add({.name = "rank", .op = "ReplicaId", .placement = runtime.devices()});
  builder.output(builder.add({.name = "sum", .op = "AllReduce", .inputs = {rank}}));
  try {
    builder.add({.name = "wrong", .op = "NoSuchOp"});
    return 1;
  } catch (const rondo::Error& error) {
    std::puts(error.what());
  }
  const rondo::Outputs outputs = runtime.run(std::move(builder).build()).get();
  return outputs[0][3].tensor.elements<std::int64_t>()[0] == 0 + 1 + 2 + 3 ? 0 : 1;
}
