// What a runtime keeps for variables, graphs and calls that the host has dropped or left pending.

#include <atomic>
#include <thread>

#include "eager/values.hpp"

namespace rondo::test {
namespace {

constexpr std::int64_t quarter_mib = 1 << 16;

TEST_CASE("a dropped variable is freed, whatever has used it") {
  const std::string user = GENERATE("graph", "eager call", "function");
  CAPTURE(user);
  // Five of them do not fit.
  Runtime runtime({.cpus = 1, .memory_limit = 9 << 20});
  for (int model = 0; model < 12; ++model) {
    const Variable weights(
        {.name = "w", .shapes = {{8 * quarter_mib}}, .values = {Tensor::scalar(1.F)}});
    const auto total = [&](const Value& x) { return x + reduce_sum(read(runtime, weights)); };
    if (user == "graph") {
      Sketch sketch(runtime.devices());
      REQUIRE(runtime.run(sketch.finish({sketch.op("ReduceSum", {sketch.state("Read", weights)})}))
                  .wait()
                  .ok());
    } else {
      const Value zero = runtime.value(Tensor::scalar(0.F));
      const Value sum = user == "function" ? runtime.function(total)(zero) : total(zero);
      REQUIRE(floats_of(sum) == Floats{8 * quarter_mib});
    }
  }
}

TEST_CASE("a variable that is still held keeps its value while others come and go") {
  Runtime runtime({.cpus = 1});
  const Variable kept = counter("kept", cpu(0));
  for (std::int64_t round = 1; round <= 50; ++round) {
    const Variable passing = counter("passing", cpu(0), 1);
    // Both are dropped while their calls are pending.
    assign_add(kept, assign_add(passing, runtime.value(integer(1))));
  }
  CHECK(read(runtime, kept).get().elements<std::int64_t>()[0] == 100);
}

// Keeps a variable's turn until it is opened.
class Turnstile {
 public:
  Turnstile(Runtime& runtime, const Variable& variable) : runtime_(runtime) {
    Sketch sketch(runtime.devices());
    const ValueRef sum = sketch.op("AllReduce", {sketch.constant(cpu(0), integer(1))},
                                   keyed(runtime.devices(), "sum"));
    sketch.op("Read", {}, {{"variable", variable}}, {}, {sum});
    holder_ = runtime.run(sketch.finish());
  }

  void open() { runtime_.run(summand(runtime_.devices(), 1), {integer(1)}).get(); }

 private:
  Runtime& runtime_;
  std::optional<Future<Outputs>> holder_;
};

TEST_CASE("eager calls wait rather than pile up past the memory limit") {
  Promise<void> stall;
  const Future<void> stalled = stall.future();
  std::atomic<bool> has_stalled = false;
  Runtime runtime({.cpus = 2,
                   .memory_limit = 4 << 20,
                   .stall_after = std::chrono::milliseconds(5),
                   .log = [&](LogLevel, std::string_view line) {
                     if (has(std::string(line), "an eager call has waited") &&
                         !has_stalled.exchange(true))
                       stall.set_value();
                   }});
  const Variable total(
      {.name = "total", .shapes = {{quarter_mib}}, .values = {Tensor::scalar(0.F)}});
  Turnstile turnstile(runtime, total);
  std::atomic<int> made = 0;
  std::jthread loader([&] {
    for (; made < 100; ++made) assign_add(total, floats(runtime, Floats(quarter_mib, 1)));
  });
  CHECK(stalled.wait_for(std::chrono::seconds(60)));
  CHECK(made <= 8);
  turnstile.open();
  loader.join();
  CHECK(floats_of(read(runtime, total))[0] == 100);
}

TEST_CASE("eager calls that wait for the host's own later call do not hold it back for ever") {
  Runtime runtime({.cpus = 2,
                   .memory_limit = 4 << 20,
                   .stall_after = std::chrono::milliseconds(2),
                   .log_level = LogLevel::off});
  const Attributes key = keyed(runtime.devices(), "late");
  Value sum = call_op("AllReduce", {floats(runtime, {1}, cpu(0))}, key)[0];
  for (int step = 0; step < 20; ++step) sum = sum + floats(runtime, Floats(quarter_mib, 1));
  call_op("AllReduce", {floats(runtime, {2}, cpu(1))}, key);
  CHECK(floats_of(sum)[0] == 23);
}

}  // namespace
}  // namespace rondo::test
