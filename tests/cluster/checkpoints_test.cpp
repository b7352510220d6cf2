// Hosts' checkpoints, when the variables are spread over processes.

#include "rondo/checkpoint.hpp"
#include "rondo/ops.hpp"
#include "runtime/engine.hpp"
#include "support/catch.hpp"
#include "support/graphs.hpp"
#include "support/op_harness.hpp"
#include "support/scratch.hpp"
#include "threads.hpp"
#include "worlds.hpp"

namespace rondo::test {
namespace {

Variable numbered(const std::string& name) {
  return Variable({.name = name,
                   .placement = Group::of_cpus(2),
                   .dtype = DType::i64,
                   .shapes = {{}},
                   .values = {integer(3), integer(4)}});
}

TEST_CASE("each process gets its copies and its random numbers back") {
  const Scratch scratch;
  const std::string file = scratch.path("saved");
  const World first = world_of(2, {.cpus = 2});
  Engine::of(first[1]).eager().draws() = 7;
  REQUIRE(in_each_process(first, [&](Runtime& runtime) {
            save_checkpoint(runtime, file, {numbered("w")}, 5);
          }).ok());

  const Variable blank(
      {.name = "w", .placement = Group::of_cpus(2), .dtype = DType::i64, .shapes = {{}}});
  const auto restore = [&](Runtime& runtime) { restore_checkpoint(runtime, file, {blank}); };
  const World second = world_of(2, {.cpus = 2});
  REQUIRE(in_each_process(second, restore).ok());
  CHECK(Engine::of(second[0]).eager().draws() == 0);
  CHECK(Engine::of(second[1]).eager().draws() == 7);
  Sketch sketch(second[0].devices());
  const Graph read = sketch.finish({sketch.state("Read", blank)});
  const auto runs = everywhere(second, [&](Runtime& runtime) { return runtime.run(read); });
  CHECK(runs[0].get()[0][0].tensor.elements<std::int64_t>()[0] == 3);
  CHECK(runs[1].get()[0][1].tensor.elements<std::int64_t>()[0] == 4);

  Runtime single({.cpus = 2});
  restore(single);
  CHECK(Engine::of(single).eager().draws() == 7);
}

TEST_CASE("processes that save or restore different things are refused") {
  const Scratch scratch;
  const World world = world_of(2, {.cpus = 2});
  const Variable w = numbered("w");
  const auto own_file = [&](const Runtime& runtime) {
    return scratch.path(std::to_string(runtime.process()));
  };
  const auto restore = [&](Runtime& runtime) {
    restore_checkpoint(runtime, own_file(runtime), {w});
  };
  const auto save_unlike = [&](Runtime& runtime) {
    save_checkpoint(runtime, scratch.path("0"), {runtime.process() == 0 ? w : numbered("u")});
  };
  check_error(in_each_process(world, save_unlike), Code::failed_precondition, {"process 1 saves"});
  check_error(in_each_process(world, restore), Code::not_found);

  Runtime single({.cpus = 2});
  save_checkpoint(single, scratch.path("0"), {w}, 1);
  check_error(in_each_process(world, restore), Code::failed_precondition,
              {"process 1 does not find"});
  save_checkpoint(single, scratch.path("1"), {w}, 2);
  check_error(in_each_process(world, restore), Code::failed_precondition,
              {"process 1 restores", "checksum"});
}

TEST_CASE("a call that only one process makes is reported") {
  Promise<std::string> said;
  const Future<std::string> warning = said.future();
  std::once_flag once;
  RuntimeOptions options{.cpus = 2, .stall_after = std::chrono::milliseconds(200)};
  options.log = [&](LogLevel, std::string_view message) {
    if (message.find("another call") != std::string_view::npos)
      std::call_once(once, [&] { said.set_value(message); });
  };
  const World world = world_of(2, options);
  const Future<void> lonely = world[0].agree({});
  CHECK(warning.get().find("for process 1 (cpu:1)") != std::string::npos);
  world[1].agree({}).get();
  lonely.get();
}

}  // namespace
}  // namespace rondo::test
