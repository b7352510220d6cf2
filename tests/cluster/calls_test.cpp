// Hosts whose calls differ among the processes.

#include <array>
#include <atomic>
#include <latch>
#include <thread>

#include "core/trigger.hpp"
#include "rondo/function.hpp"
#include "rondo/ops.hpp"
#include "support/catch.hpp"
#include "support/graphs.hpp"
#include "worlds.hpp"

namespace rondo::test {
namespace {

Value on_all(Runtime& runtime, std::int64_t number) {
  return runtime.value(integer(number), runtime.devices());
}

std::int64_t own_number(const Value& value, std::size_t process) {
  return value.get(process).elements<std::int64_t>()[0];
}

// Gives each process's value, with all the calls started.
template <class Call>
Values from_each(const World& world, const Call& call) {
  Values values;
  for (std::size_t process = 0; process < world.size(); ++process)
    values.push_back(call(world[process], static_cast<std::int64_t>(process)));
  return values;
}

void check_all_fail(const Values& values, std::string_view words) {
  for (const Value& value : values)
    check_error(value.future().wait(), Code::failed_precondition, {words});
}

TEST_CASE("eager sums that are made in opposite orders meet by their lines") {
  const World world = world_of(2, {.cpus = 2});
  const auto loss = [&](std::size_t process) { return all_reduce(on_all(world[process], 1)); };
  const auto count = [&](std::size_t process) { return all_reduce(on_all(world[process], 100)); };
  const Values sums{loss(0), count(0), count(1), loss(1)};
  CHECK((own_number(sums[0], 0) == 2 && own_number(sums[3], 1) == 2));
  CHECK((own_number(sums[1], 0) == 200 && own_number(sums[2], 1) == 200));
}

TEST_CASE("one line that is given the results of different calls is refused") {
  const World world = world_of(2, {.cpus = 2});
  check_all_fail(from_each(world,
                           [](Runtime& runtime, std::int64_t process) {
                             const Value loss = -on_all(runtime, 1);
                             const Value count = -on_all(runtime, 100);
                             return all_reduce(process == 0 ? loss : count);
                           }),
                 "results of different calls");
}

TEST_CASE("named threads never mix their sums, and unnamed ones are refused") {
  const World world = world_of(2, {.cpus = 2});
  const bool are_named = GENERATE(true, false);
  std::atomic<int> right = 0;
  std::atomic<int> refused = 0;
  std::latch started(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (std::size_t index = 0; index < 4; ++index) {
      threads.emplace_back([&, process = index % 2, term = std::int64_t{index < 2 ? 1 : 100}] {
        started.arrive_and_wait();
        if (are_named) world[process].name_thread(std::to_string(term));
        const Status status = status_of([&] {
          for (int step = 0; step < 50; ++step)
            right +=
                own_number(all_reduce(on_all(world[process], term)), process) == 2 * term ? 1 : 0;
        });
        refused += status.message().find("name_thread") != std::string::npos ? 1 : 0;
      });
    }
  }
  CHECK(right == (are_named ? 200 : 0));
  CHECK(refused == (are_named ? 0 : 4));
}

Graph sum_of_feeds(const Group& group) {
  Sketch sketch(group);
  const Attributes type{{"dtype", DType::i64}, {"shape", Integers{}}};
  return sketch.finish({sketch.op("AllReduce", {sketch.op("Input", {}, type, group)})});
}

// NOLINTNEXTLINE(cppcoreguidelines-avoid-reference-coroutine-parameters): the test outlasts it
Future<Outputs> sum_after(Runtime& runtime, Graph sum, Future<void> gate, std::int64_t term) {
  const Future<Outputs> first = runtime.run(sum, {integer(0)});
  co_await first;
  co_await gate;
  const Future<Outputs> second = runtime.run(sum, {integer(term)});
  co_return co_await second;
}

TEST_CASE("callbacks of two runs are refused if they make one call in opposite orders") {
  const World world = world_of(2, {.cpus = 2});
  const Graph sum = sum_of_feeds(world[0].devices());
  const bool is_coroutine = GENERATE(false, true);
  const bool are_crossed = GENERATE(false, true);
  // The first two are process 0's.
  std::array<Promise<void>, 4> gates;
  const std::array opened{gates[0].future(), gates[1].future(), gates[2].future(),
                          gates[3].future()};
  std::vector<Future<Outputs>> sums;
  for (std::size_t index = 0; index < 4; ++index) {
    // One thread stands for those of both processes.
    if (index % 2 == 0) count_callbacks_afresh();
    Runtime& runtime = world[index / 2];
    const std::int64_t term = index % 2 == 0 ? 1 : 100;
    const auto again = [&, term] { return runtime.run(sum, {integer(term)}); };
    sums.push_back(is_coroutine ? sum_after(runtime, sum, opened[index], term)
                                : runtime.run(sum, {integer(0)})
                                      .then([&, index](const Outputs&) { return opened[index]; })
                                      .then(again));
  }
  everywhere(world, [&](Runtime& runtime) { return runtime.run(sum, {integer(0)}); });
  for (const std::size_t first : {0U, 1U}) {
    const std::size_t second = 2 + (are_crossed ? 1 - first : first);
    gates.at(first).set_value();
    gates.at(second).set_value();
    for (const std::size_t index : {first, second}) {
      if (are_crossed) {
        check_error(sums[index].wait(), Code::failed_precondition, {"different callbacks"});
      } else {
        CHECK(sums[index].get()[0][index / 2].tensor.elements<std::int64_t>()[0] ==
              (first == 0 ? 2 : 200));
      }
    }
  }
}

TEST_CASE("callbacks that follow no run are refused if they make one call in opposite orders") {
  const World world = world_of(2, {.cpus = 2});
  const Graph sum = sum_of_feeds(world[0].devices());
  const bool are_crossed = GENERATE(false, true);
  std::array<std::vector<Future<Outputs>>, 2> sums;
  for (std::size_t process = 0; process < 2; ++process) {
    std::jthread([&] {
      std::array<Promise<void>, 2> loads;
      for (const std::int64_t term : {1, 100}) {
        sums.at(process).push_back(loads.at(term == 1 ? 0 : 1).future().then([&, term] {
          return world[process].run(sum, {integer(term)});
        }));
      }
      const std::size_t first = are_crossed ? process : 0;
      loads.at(first).set_value();
      loads.at(1 - first).set_value();
    }).join();
  }
  for (const auto& own : sums) {
    for (const Future<Outputs>& each : own)
      check_error(each.wait(), are_crossed ? Code::failed_precondition : Code::ok);
  }
  if (!are_crossed) CHECK(sums[0][1].get()[0][0].tensor.elements<std::int64_t>()[0] == 200);
}

Future<Outputs> sum_after_both(Runtime* runtime, Graph sum, Future<Outputs> start,
                               Future<void> load) {
  co_await start;
  co_await load;
  const Future<Outputs> run = runtime->run(sum, {integer(1)});
  co_return co_await run;
}

TEST_CASE("coroutines that follow one run are told apart") {
  const World world = world_of(2, {.cpus = 2});
  const Graph sum = sum_of_feeds(world[0].devices());
  const auto starts = everywhere(world, [&](Runtime& each) { return each.run(sum, {integer(0)}); });
  std::vector<Future<Outputs>> sums;
  for (std::size_t process = 0; process < 2; ++process) {
    count_callbacks_afresh();
    std::array<Promise<void>, 2> loads;
    for (const Promise<void>& load : loads)
      sums.push_back(sum_after_both(&world[process], sum, starts[process], load.future()));
    loads.at(process).set_value();
    loads.at(1 - process).set_value();
  }
  for (const Future<Outputs>& each : sums)
    check_error(each.wait(), Code::failed_precondition, {"different callbacks"});
}

Future<Outputs> sum_despite_load(Runtime* runtime, Graph sum) {
  const Future<void> load = runtime->submit(runtime->devices()[runtime->process()], [runtime] {
    if (runtime->process() == 1) throw Error(Code::not_found, "no shard");
  });
  try {
    co_await load;
  } catch (const Error&) {
    // It is ignored, as if this were the next step.
  }
  const Future<Outputs> run = runtime->run(sum, {integer(1)});
  co_return co_await run;
}

TEST_CASE("a coroutine that has caught a failure of its own meets no other") {
  const World world = world_of(2, {.cpus = 2});
  const Graph sum = sum_of_feeds(world[0].devices());
  const auto start = [&](Runtime& runtime) {
    count_callbacks_afresh();
    return sum_despite_load(&runtime, sum);
  };
  for (const Future<Outputs>& each : everywhere(world, start))
    check_error(each.wait(), Code::failed_precondition, {"Runtime::agree"});
}

TEST_CASE("two graphs that use one key in opposite orders are refused") {
  const World world = world_of(2, {.cpus = 2});
  const Group& all = world[0].devices();
  const auto keyed = [&](std::int64_t term, bool negates) {
    Sketch sketch(all);
    const ValueRef own = sketch.constant(all, integer(term));
    return sketch.finish({sketch.op("AllReduce", {negates ? sketch.op("Neg", {own}) : own},
                                    {{"key", std::string("k")}, {"group", all}})});
  };
  const Graph one = keyed(1, false);
  const Graph other = keyed(100, true);
  const std::array runs{world[0].run(one), world[0].run(other), world[1].run(other),
                        world[1].run(one)};
  for (const Future<Outputs>& run : runs)
    check_error(run.wait(), Code::failed_precondition, {"key \"k\"", "different calls"});
}

TEST_CASE("whatever call throws in one process alone, the next ones do not mix") {
  const World world = world_of(2, {.cpus = 2});
  const Value own = world[1].value(integer(0), cpu(1));
  const std::array<std::function<void()>, 4> throwers{
      [&] { world[1].function([](const Value& x) { return all_reduce(matmul(x, x)); })(own); },
      [&] { std::ignore = (own / own).get(); },
      [&] { world[1].submit(cpu(1), [] { throw Error(Code::not_found, "no shard"); }).get(); },
      [&] { std::ignore = world[1].value(Tensor()); }};
  const auto sum = [](Runtime& runtime, std::int64_t) { return all_reduce(on_all(runtime, 1)); };
  for (const std::function<void()>& thrower : throwers) {
    REQUIRE(!status_of(thrower).ok());
    check_all_fail(from_each(world, sum), "out of step");
    everywhere(world, [](Runtime& each) { return each.agree({}); });
    CHECK(own_number(from_each(world, sum)[0], 0) == 2);
  }
}

TEST_CASE("replicas do not meet those of a thread that has thrown since") {
  const World world = world_of(
      2, {.cpus = 2, .stall_after = std::chrono::milliseconds(1), .log_level = LogLevel::off});
  REQUIRE(!status_of([&] { std::ignore = world[1].value(Tensor()); }).ok());
  for (const auto& team :
       replicate_everywhere(world, [](Replica& self) { self.barrier("step").get(); }))
    check_error(team.wait(), Code::deadlock, {"Runtime::agree"});
}

TEST_CASE("a call that throws in one process fails in the others, and the next is right") {
  const World world = world_of(2, {.cpus = 2});
  const auto sum = [&](std::size_t process, std::int64_t term, const char* reduce) {
    return call_op("AllReduce", {on_all(world[process], term)},
                   {{"reduce", std::string(reduce)}})[0];
  };
  check_error(status_of([&] { sum(0, 1, "summ"); }), Code::invalid_argument);
  check_error(sum(1, 1, "sum").future().wait(), Code::invalid_argument, {"summ"});
  const Values next{sum(0, 10, "sum"), sum(1, 10, "sum")};
  CHECK(own_number(next[1], 1) == 20);
}

TEST_CASE("processes that a throw has put out of step are refused until they agree") {
  const World world = world_of(2, {.cpus = 2});
  const Variable steps = counter("steps", world[0].devices());
  Values last(2);
  const auto step = [&](std::size_t process, bool throws) {
    Runtime& runtime = world[process];
    std::ignore = status_of([&] {
      const Value own = runtime.value(integer(1), runtime.devices()[process]);
      call_op("Neg", {own}, throws ? Attributes{{"misspelt", true}} : Attributes{});
      last[process] = assign(steps, on_all(runtime, 3));
    });
  };
  step(0, true);
  step(1, false);
  step(0, false);
  check_all_fail(last, "Runtime::agree");
  // This one has no partner, and holds the variable.
  step(1, false);
  for (const auto& agreed : everywhere(world, [](Runtime& each) { return each.agree({}); }))
    CHECK(agreed.wait().ok());
  check_all_fail({last[1]}, "out of step");
  step(0, false);
  step(1, false);
  CHECK(own_number(last[0], 0) == 3);
}

TEST_CASE(
    "graphs that differ only in a constant or an attribute are refused, and spoil what they "
    "wrote") {
  const World world = world_of(2, {.cpus = 2});
  const bool is_constant = GENERATE(true, false);
  const Variable weights = counter("weights", world[0].devices());
  const auto runs = everywhere(world, [&](Runtime& runtime) {
    const bool differs = runtime.process() == 1;
    Sketch sketch(runtime.devices());
    const ValueRef rate = sketch.constant(
        runtime.devices(), Tensor::of<std::int64_t>({1, 1}, {is_constant && differs ? 2 : 1}));
    const ValueRef row =
        sketch.op("ReduceSum", {rate}, {{"axes", Integers{!is_constant && differs ? 1 : 0}}});
    sketch.state("AssignAdd", weights, {sketch.op("Reshape", {row}, {{"shape", Integers{}}})});
    return runtime.run(sketch.finish());
  });
  for (const auto& run : runs)
    check_error(run.wait(), Code::failed_precondition, {"processes 0 and 1 differ in its ops"});
  check_all_fail(
      from_each(world, [&](Runtime& runtime, std::int64_t) { return read(runtime, weights); }),
      "differed among the processes");
}

TEST_CASE(
    "a variable whose first value differs is refused, unless it is per_rank or assigned first") {
  const World world = world_of(2, {.cpus = 2});
  const auto sums = [&](VariableCopies copies, bool assigns) {
    return from_each(world, [&](Runtime& runtime, std::int64_t process) {
      const Variable variable({.name = "v",
                               .placement = runtime.devices(),
                               .dtype = DType::i64,
                               .shapes = {Shape{}},
                               .values = {integer(process + 1)},
                               .copies = copies});
      if (assigns) assign(variable, on_all(runtime, 5));
      return all_reduce(read(runtime, variable));
    });
  };
  check_all_fail(sums(VariableCopies::undeclared, false), "first value");
  CHECK(own_number(sums(VariableCopies::per_rank, false)[0], 0) == 3);
  CHECK(own_number(sums(VariableCopies::undeclared, true)[0], 0) == 10);
}

TEST_CASE("a replicated variable takes the hosts' own numbers only if they are the same") {
  const World world = world_of(2, {.cpus = 2});
  const Variable weights({.name = "w",
                          .placement = world[0].devices(),
                          .dtype = DType::i64,
                          .shapes = {Shape{}},
                          .values = {integer(0)},
                          .copies = VariableCopies::replicated});
  const auto update = [&](bool rates_differ) {
    return from_each(world, [&](Runtime& runtime, std::int64_t process) {
      const std::int64_t rate = rates_differ ? 2 + process : 2;
      return assign_add(weights, rate * all_reduce(on_all(runtime, process + 1)));
    });
  };
  CHECK(own_number(update(false)[1], 1) == 6);
  check_all_fail(update(true), "numbers or feeds that differ");
}

TEST_CASE("a run does not read an update whose step has yet to fail in another process") {
  const World world = world_of(2, {.cpus = 2});
  const Group& all = world[0].devices();
  const Variable weights = counter("weights", all);
  // Rank 0 makes its update at once. Rank 1 divides by what it is sent, which will be 0.
  Sketch step(all);
  const Attributes line{
      {"from", cpu(0)}, {"key", std::string("late")}, {"dtype", DType::i64}, {"shape", Integers{}}};
  const ValueRef divisor = step.op(
      "Pack", {step.constant(cpu(0), integer(1)), step.op("Recv", {}, line, cpu(1))}, {}, all);
  step.state("AssignAdd", weights, {step.op("Div", {divisor, divisor})});
  const Graph update = step.finish();
  Sketch reading(all);
  const Graph gather = reading.finish({reading.op("AllReduce", {reading.state("Read", weights)})});
  const std::array runs{world[0].run(update), world[1].run(update), world[0].run(gather),
                        world[1].run(gather)};

  Sketch sending(all);
  sending.op("Send", {sending.constant(cpu(0), integer(0))},
             {{"to", cpu(1)}, {"key", std::string("late")}});
  world[0].run(sending.finish()).get();
  check_error(runs[0].wait(), Code::invalid_argument, {"by zero"});
  // The failure may have reached rank 0 before its update.
  const bool is_torn = runs[0].wait().message().find("only some") != std::string::npos;
  for (const Future<Outputs>& run : std::span(runs).subspan(2)) CHECK(run.wait().ok() == !is_torn);
}

TEST_CASE("a gather of shapes that this process did not plan with is refused") {
  const World world = world_of(2, {.cpus = 2});
  for (const Value& rows : from_each(world, [](Runtime& runtime, std::int64_t process) {
         return all_gather(runtime.value(Tensor::of<float>({3}, {1, 2, 3}).view(0, {2 + process}),
                                         runtime.devices()));
       })) {
    check_error(rows.future().wait(), Code::invalid_argument, {"it gives f32[5]"});
  }
}

}  // namespace
}  // namespace rondo::test
