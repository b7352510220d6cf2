// Failures of runs, eager calls and replicas that nobody reads.
#include <stdexcept>

#include "rondo/ops.hpp"
#include "runtime/replica/replicas.hpp"

namespace rondo::test {
namespace {

// What a runtime has logged by its end.
std::vector<std::string> log_of(FunctionRef<void(Runtime&)> use) {
  std::vector<std::string> lines;
  {
    Runtime runtime({.cpus = 2, .log = [&](LogLevel, auto line) { lines.emplace_back(line); }});
    use(runtime);
  }
  return lines;
}

template <class T>
void settle_unread(const Future<T>& future) {
  REQUIRE(future.wait_for(std::chrono::seconds(60)));
}

void check_logged_once(const std::vector<std::string>& lines, std::string_view words) {
  CAPTURE(lines);
  REQUIRE(lines.size() == 1);
  CHECK((has(lines[0], "nobody read") && has(lines[0], words)));
}

TEST_CASE("an eager failure is logged once, unless a value that it led to is read") {
  const std::int64_t length = GENERATE(1, 100'000);
  const bool is_read = GENERATE(false, true);
  const auto lines = log_of([&](Runtime& runtime) {
    const Value ones = expand(runtime.value(integer(1)), {length});
    const auto branches = [&] {
      const Value bad = ones / (ones - ones);
      return std::pair(bad + ones, bad * ones * ones);
    }();
    settle_unread(branches.first.future());
    settle_unread(branches.second.future());
    if (is_read)
      check_error(status_of([&] { return branches.second.get(); }), Code::invalid_argument);
  });
  if (is_read) {
    CHECK(lines.empty());
  } else {
    check_logged_once(lines, "Div");
  }
}

TEST_CASE("a run, a task or a callback that fails unread is logged") {
  check_logged_once(log_of([](Runtime& runtime) {
                      settle_unread(runtime.run(summand(runtime.devices(), 0), {integer(0)}));
                    }),
                    "Div");
  check_logged_once(
      log_of([](Runtime& runtime) { std::ignore = runtime.run(summand(runtime.devices(), 0)); }),
      "not fed");
  const auto fail = [] { throw std::runtime_error("thrown"); };
  check_logged_once(log_of([&](Runtime& runtime) { settle_unread(runtime.submit(cpu(1), fail)); }),
                    "thrown");
  check_logged_once(
      log_of([&](Runtime& runtime) { settle_unread(runtime.submit(cpu(1), [] {}).then(fail)); }),
      "thrown");
}

TEST_CASE("what is cancelled, or cut short by the runtime's end, is not logged") {
  const auto lines = log_of([](Runtime& runtime) {
    runtime.run(summand(runtime.devices(), 0, "cancelled"), {integer(1)}).cancel();
    std::ignore = runtime.run(summand(runtime.devices(), 0, "pending"), {integer(1)});
    std::ignore = runtime.attach(runtime.devices(), 0).barrier("dropped");
  });
  CHECK(lines.empty());
}

TEST_CASE("replicas' calls that fail together unread are logged once") {
  check_logged_once(
      log_of([](Runtime& runtime) {
        std::vector<Future<void>> calls;
        Numbers shorter(1);
        Numbers longer(2);
        calls.push_back(runtime.attach(runtime.devices(), 0).all_reduce("sum", shorter));
        calls.push_back(runtime.attach(runtime.devices(), 1).all_reduce("sum", longer));
        for (const Future<void>& call : calls) settle_unread(call);
      }),
      "sum");
}

TEST_CASE("what a replica throws is told by the future of replicate, or else by the log") {
  const bool is_read = GENERATE(false, true);
  const auto lines = log_of([&](Runtime& runtime) {
    const Future<void> all = runtime.replicate(runtime.devices(), [](Replica& self) {
      if (self.rank() == 0) throw Error(Code::not_found, "no shard");
      const Future<void> unread = self.barrier("first");
      self.barrier("second").get();
    });
    settle_unread(all);
    if (is_read) check_error(all.wait(), Code::not_found);
  });
  if (is_read) {
    CHECK(lines.empty());
  } else {
    check_logged_once(lines, "no shard");
  }
}

}  // namespace
}  // namespace rondo::test
