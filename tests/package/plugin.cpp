// A host's plug-in that uses Rondo, and has it run the plug-in's own code on its threads.
#include <atomic>
#include <cstdint>
#include <rondo/rondo.hpp>

/// The sum of the ranks, as the last of `devices` has it.
extern "C" std::int64_t plugin_sum_ranks(std::size_t devices) {
  rondo::Runtime runtime({.cpus = devices});
  rondo::GraphBuilder builder(runtime.devices());
  const auto rank =
      builder.add({.name = "rank", .op = "ReplicaId", .placement = runtime.devices()});
  builder.output(builder.add({.name = "sum", .op = "AllReduce", .inputs = {rank}}));

  // Nobody waits inside Rondo, so one of its threads does the work.
  std::atomic<std::int64_t> sum = -1;
  const rondo::Future<rondo::Outputs> run = runtime.run(std::move(builder).build());
  const auto done = run.then([&](const rondo::Outputs& outputs) {
    sum = outputs[0].back().tensor.elements<std::int64_t>()[0];
    sum.notify_one();
  });
  sum.wait(-1);
  done.get();
  return sum;
}
