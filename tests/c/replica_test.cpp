#include <array>
#include <future>
#include <map>
#include <thread>

#include "c/support.hpp"

namespace rondo::test {
namespace {

struct Memory {
  Floats elements;
  std::int64_t count = std::ssize(elements);
  rondo_view view{elements.data(), {RONDO_F32, 1, &count}};
};

template <class Body>
rondo_error* replicate(rondo_runtime* runtime, Body body) {
  auto ranked = [&](rondo_replica* self) {
    std::size_t rank = 0;
    TRY(rondo_replica_inspect(self, &rank, nullptr));
    return body(self, rank);
  };
  return rondo_replicate(runtime, nullptr, through<decltype(ranked)>, &ranked, nullptr);
}

Owned<rondo_replica> attached(rondo_runtime* runtime, std::size_t rank) {
  Owned<rondo_replica> replica;
  ok(rondo_attach(runtime, nullptr, rank, replica.out()));
  return replica;
}

TEST_CASE("each collective works on the caller's memory") {
  const auto runtime = runtime_with(2);
  using Seen = std::map<std::string, Floats>;
  std::array<Seen, 2> seen;
  ok(replicate(runtime, [&](rondo_replica* self, std::size_t rank) -> rondo_error* {
    const Floats own = rank == 0 ? Floats{1, 20} : Floats{10, 2};
    const Memory in{own};
    const Memory two{Floats(2)}, one{Floats(1)}, four{Floats(4)}, mine{own}, more{own}, root{own};
    const auto note = [&](const char* name, const Memory& out) { seen[rank][name] = out.elements; };
    const rondo_collective_options ring{.size = sizeof ring, .algorithm = RONDO_ALGORITHM_RING};
    TRY(rondo_all_reduce(self, "max", &in.view, &two.view, RONDO_MAX, &ring, nullptr));
    note("max", two);
    const std::array parts{mine.view, more.view};
    TRY(rondo_all_reduce_parts(self, "parts", parts.data(), 2, RONDO_PROD, nullptr, nullptr));
    note("parts", more);
    TRY(rondo_broadcast(self, "root", &root.view, 1, nullptr, nullptr));
    note("root", root);
    TRY(rondo_all_gather(self, "gather", &in.view, &four.view, nullptr, nullptr));
    note("gather", four);
    TRY(rondo_reduce_scatter(self, "scatter", &in.view, &one.view, RONDO_SUM, nullptr, nullptr));
    note("scatter", one);
    TRY(rondo_all_to_all(self, "even", &in.view, nullptr, &two.view, nullptr, nullptr, nullptr));
    note("even", two);
    const std::array<std::int64_t, 2> lengths{rank == 0 ? 0 : 1, rank == 0 ? 2 : 1};
    std::array<std::int64_t, 2> received{};
    TRY(rondo_all_to_all(self, "uneven", &in.view, lengths.data(), &four.view, received.data(),
                         nullptr, nullptr));
    seen[rank]["uneven"].assign(four.elements.begin(),
                                four.elements.begin() + received[0] + received[1]);
    TRY(rondo_shift(self, "shift", &in.view, &two.view, -1, false, nullptr, nullptr));
    note("shift", two);
    Owned<rondo_future> sent;
    TRY(rondo_send(self, "swap", &in.view, 1 - rank, nullptr, sent.out()));
    TRY(rondo_replica_yield(self));
    TRY(rondo_receive(self, "swap", &two.view, 1 - rank, nullptr, nullptr));
    TRY(rondo_future_wait(sent));
    note("swap", two);
    return rondo_barrier(self, "end", nullptr, nullptr);
  }));
  const Seen common{
      {"max", {10, 20}}, {"parts", {10, 40}}, {"root", {10, 2}}, {"gather", {1, 20, 10, 2}}};
  std::array<Seen, 2> expected{Seen{{"scatter", {11}},
                                    {"even", {1, 10}},
                                    {"uneven", {10}},
                                    {"shift", {10, 2}},
                                    {"swap", {10, 2}}},
                               Seen{{"scatter", {22}},
                                    {"even", {20, 2}},
                                    {"uneven", {1, 20, 2}},
                                    {"shift", {0, 0}},
                                    {"swap", {1, 20}}}};
  for (Seen& each : expected) each.insert(common.begin(), common.end());
  CHECK(seen == expected);
}

TEST_CASE("bits are reduced, any member's send is received, and calls give their own words") {
  const auto runtime = runtime_with(2);
  std::array<std::int32_t, 2> masks{6, 3};
  std::size_t sender = 0;
  Status mismatch;
  ok(replicate(runtime, [&](rondo_replica* self, std::size_t rank) -> rondo_error* {
    const rondo_view mask{&masks[rank], {RONDO_I32, 0, nullptr}};
    TRY(rondo_all_reduce(self, "xor", &mask, &mask, RONDO_BIT_XOR, nullptr, nullptr));
    TRY(rank == 0 ? rondo_receive_any(self, "any", &mask, &sender, nullptr, nullptr)
                  : rondo_send(self, "any", &mask, 0, nullptr, nullptr));
    const rondo_collective_options words{
        .size = sizeof words, .site = "main.c:4", .description = rank == 0 ? "save" : "load"};
    const Status outcome = status_from(rondo_barrier(self, "end", &words, nullptr));
    if (rank == 0) mismatch = outcome;
    return nullptr;
  }));
  CHECK(masks == std::array{5, 5});
  CHECK(sender == 1);
  check_error(mismatch, Code::invalid_argument, {"cpu:0 (main.c:4) calls \"save\"", "load"});
}

TEST_CASE("an error that a replica returns reaches its peers and the future") {
  const auto runtime = runtime_with(2);
  Status heard;
  Owned<rondo_replica> kept;
  fails(replicate(runtime,
                  [&](rondo_replica* self, std::size_t rank) -> rondo_error* {
                    if (rank == 1) return rondo_error_create(RONDO_OUT_OF_RANGE, "no more rows");
                    rondo_retain(self);
                    *kept.out() = self;
                    heard = status_from(rondo_barrier(self, "step", nullptr, nullptr));
                    return nullptr;
                  }),
        Code::out_of_range, {"replica 1", "no more rows"});
  check_error(heard, Code::out_of_range, {"no more rows"});
  fails(rondo_replica_yield(kept), Code::failed_precondition, {"body has returned"});
}

TEST_CASE("a call that cannot start fails the others, so that no later call takes its place") {
  const auto runtime = runtime_with(2);
  const auto first = attached(runtime, 0), second = attached(runtime, 1);
  const Memory a{{1}}, b{{2}};
  Owned<rondo_future> waiting;
  ok(rondo_all_reduce(first, "x", &a.view, &a.view, RONDO_SUM, nullptr, waiting.out()));
  refused(rondo_all_reduce(second, "x", &b.view, &b.view, 9, nullptr, nullptr),
          {"rondo_all_reduce: reduce is 9"});
  refused(rondo_all_reduce(second, "x", &b.view, &b.view, RONDO_SUM, nullptr, nullptr), {"is 9"});
  refused(rondo_future_wait(waiting), {"replica 1", "reduce is 9"});
}

TEST_CASE("an attached thread's call can be polled, timed, cancelled and called back") {
  const auto runtime = runtime_with(2);
  const auto first = attached(runtime, 0), second = attached(runtime, 1);
  Memory a{{1, 2}}, b{{10, 20}};
  Owned<rondo_future> future;
  ok(rondo_all_reduce(first, "x", &a.view, &a.view, RONDO_MEAN, nullptr, future.out()));
  bool ready = true;
  ok(rondo_future_ready(future, &ready));
  CHECK(!ready);
  ready = true;
  ok(rondo_future_wait_for(future, 0.001, &ready));
  CHECK(!ready);
  const auto join = [&] {
    return rondo_all_reduce(second, "x", &b.view, &b.view, RONDO_MEAN, nullptr, nullptr);
  };

  SECTION("its partner comes") {
    std::promise<void> called;
    ok(rondo_future_on_ready(
        future, [](void* data) { static_cast<std::promise<void>*>(data)->set_value(); }, &called));
    rondo_error* outcome = nullptr;
    std::jthread([&] { outcome = join(); }).join();
    ok(outcome);
    called.get_future().get();
    ok(rondo_future_ready(future, &ready));
    CHECK(ready);
    CHECK(a.elements == Floats{5.5, 11});
  }
  SECTION("its partner's memory is strided") {
    const std::int64_t stride = 2;
    b.view.strides = &stride;
    refused(join(), {"strided"});
    refused(rondo_future_wait(future), {"strided"});
  }
  SECTION("it is cancelled") {
    ok(rondo_future_cancel(future));
    fails(rondo_future_wait(future), Code::cancelled, {});
  }
  SECTION("it is released") {
    future.reset();
    fails(join(), Code::cancelled, {"dropped"});
  }
  SECTION("its key is reset") {
    std::string text;
    ok(rondo_runtime_describe(
        runtime, [](void* data, const char* all) { *static_cast<std::string*>(data) = all; },
        &text));
    CHECK(text.find("\"x\"") != std::string::npos);
    ok(rondo_runtime_reset(runtime, devices_of(runtime), "x"));
    fails(rondo_future_wait(future), Code::cancelled, {"was reset"});
  }
  SECTION("its partner aborts") {
    Owned<rondo_error> cause;
    *cause.out() = rondo_error_create(RONDO_UNAVAILABLE, "disk gone");
    ok(rondo_replica_abort(second, cause));
    fails(rondo_future_wait(future), Code::unavailable, {"disk gone"});
  }
}

TEST_CASE("a collective may have a group and a time limit of its own") {
  const auto runtime = runtime_with(3);
  const auto self = attached(runtime, 2);
  const rondo_device own{RONDO_CPU, 2};
  Owned<rondo_placement> alone;
  ok(rondo_placement_group("alone", &own, 1, alone.out()));
  rondo_collective_options options{.size = sizeof options, .group = alone};
  ok(rondo_barrier(self, "x", &options, nullptr));
  options = {.size = sizeof options, .timeout = 0.001};
  fails(rondo_barrier(self, "x", &options, nullptr), Code::deadline_exceeded, {});
}

TEST_CASE("the log hears of a member that waits") {
  struct Log {
    std::promise<std::pair<rondo_log_level, std::string>> first;
    bool has_one = false;
  } log;
  const auto write = [](void* data, rondo_log_level level, const char* message) {
    Log& into = *static_cast<Log*>(data);
    if (!std::exchange(into.has_one, true)) into.first.set_value({level, message});
  };
  const rondo_runtime_options options{
      .size = sizeof options, .cpus = 2, .stall_after = 0.001, .log = write, .log_data = &log};
  Owned<rondo_runtime> runtime;
  ok(rondo_runtime_create(&options, runtime.out()));
  const auto self = attached(runtime, 0);
  Owned<rondo_future> future;
  ok(rondo_barrier(self, "lonely", nullptr, future.out()));
  const auto [level, message] = log.first.get_future().get();
  CHECK(level == RONDO_LOG_WARNING);
  CHECK(message.find("lonely") != std::string::npos);

  runtime.reset();
  fails(rondo_future_wait(future), Code::cancelled, {"shutting down"});
  CHECK(!status_from(rondo_barrier(self, "late", nullptr, nullptr)).ok());
}

}  // namespace
}  // namespace rondo::test
