#include <array>
#include <stdexcept>

#include "c/support.hpp"
#include "rondo/version.hpp"
#include "support/scratch.hpp"

namespace rondo::test {
namespace {

TEST_CASE("an error keeps its code and message, and null is success") {
  for (rondo_code code = RONDO_INVALID_ARGUMENT; code <= RONDO_INTERNAL; ++code) {
    const Status status = status_from(rondo_error_create(code, "100% {mine}"));
    CHECK(static_cast<rondo_code>(status.code()) == code);
    CHECK(status.message() == "100% {mine}");
  }
  CHECK(rondo_error_code(nullptr) == RONDO_OK);
  CHECK(std::string(rondo_error_message(nullptr)).empty());
  refused(rondo_error_create(RONDO_OK, "fine"), {"return null"});
  refused(rondo_error_create(99, "what"), {"rondo_error_create: code is 99"});
  refused(rondo_error_create(RONDO_INTERNAL, nullptr), {"message is null"});
  CHECK(rondo_version() == version());
}

// Calls it with a null or a zero for everything.
template <class... Arguments>
void refuses_nulls(rondo_error* (*function)(Arguments...), std::string_view name) {
  refused(function(Arguments{}...), {name, " is null"});
}
#define REFUSES_NULLS(name) refuses_nulls(rondo_##name, "rondo_" #name ": ")

TEST_CASE("every function refuses nulls, and names itself") {
  REFUSES_NULLS(placement_device);
  REFUSES_NULLS(placement_group);
  REFUSES_NULLS(placement_inspect);
  REFUSES_NULLS(tensor_create);
  REFUSES_NULLS(tensor_borrow);
  REFUSES_NULLS(tensor_inspect);
  REFUSES_NULLS(tensor_from_dlpack);
  REFUSES_NULLS(tensor_to_dlpack);
  REFUSES_NULLS(future_ready);
  REFUSES_NULLS(future_wait);
  REFUSES_NULLS(future_wait_for);
  REFUSES_NULLS(future_cancel);
  REFUSES_NULLS(future_on_ready);
  REFUSES_NULLS(runtime_create);
  REFUSES_NULLS(runtime_devices);
  REFUSES_NULLS(runtime_reset);
  REFUSES_NULLS(runtime_describe);
  REFUSES_NULLS(replicate);
  REFUSES_NULLS(attach);
  REFUSES_NULLS(replica_inspect);
  REFUSES_NULLS(replica_abort);
  REFUSES_NULLS(replica_yield);
  REFUSES_NULLS(all_reduce);
  REFUSES_NULLS(all_reduce_parts);
  REFUSES_NULLS(broadcast);
  REFUSES_NULLS(all_gather);
  REFUSES_NULLS(reduce_scatter);
  REFUSES_NULLS(all_to_all);
  REFUSES_NULLS(shift);
  REFUSES_NULLS(barrier);
  REFUSES_NULLS(send);
  REFUSES_NULLS(receive);
  REFUSES_NULLS(value_create);
  REFUSES_NULLS(value_type);
  REFUSES_NULLS(value_placement);
  REFUSES_NULLS(value_get);
  REFUSES_NULLS(value_future);
  REFUSES_NULLS(variable_create);
  REFUSES_NULLS(apply);
  REFUSES_NULLS(call_create);
  REFUSES_NULLS(call_set_op);
  REFUSES_NULLS(call_set_inputs);
  REFUSES_NULLS(call_set_attribute);
  REFUSES_NULLS(call_set_placement);
  REFUSES_NULLS(call_set_handler);
  REFUSES_NULLS(call_run);
  REFUSES_NULLS(call_set_results);
  REFUSES_NULLS(call_inspect);
  REFUSES_NULLS(handler_create);
  REFUSES_NULLS(handler_scope);
  REFUSES_NULLS(handler_wrap);
  REFUSES_NULLS(handler_wrap_as);
  REFUSES_NULLS(handler_payload);
  REFUSES_NULLS(parallel_create);
  REFUSES_NULLS(parallel_pack);
  REFUSES_NULLS(parallel_unpack);
  REFUSES_NULLS(function_create);
  REFUSES_NULLS(function_call);
  REFUSES_NULLS(function_add);
  REFUSES_NULLS(function_find);
  REFUSES_NULLS(function_remove);
  REFUSES_NULLS(gradients);
  REFUSES_NULLS(program_load);
  REFUSES_NULLS(program_devices);
  REFUSES_NULLS(program_run);
  REFUSES_NULLS(program_output);
  REFUSES_NULLS(program_metric);
}

TEST_CASE("a null or wrong handle says which type is wanted, and no output is written") {
  const auto tensor = tensor_of({1});
  rondo_tensor* output = tensor;
  refused(rondo_value_get(nullptr, 0, &output), {"value is null; give it a rondo_value"});
  refused(rondo_value_get(reinterpret_cast<rondo_value*>(output), 0, &output),
          {"rondo_value_get: value is a rondo_tensor; give it a rondo_value"});
  CHECK(output == tensor);
  CHECK(rondo_error_code(reinterpret_cast<rondo_error*>(output)) == RONDO_INVALID_ARGUMENT);
}

TEST_CASE("options may give a place in a job that meets in a folder") {
  const Scratch scratch;
  const std::string folder = scratch.path();
  rondo_runtime_options options{.size = sizeof options, .peer_timeout = 0.01, .processes = 3};
  rondo_runtime* runtime = nullptr;
  refused(rondo_runtime_create(&options, &runtime), {"options.store_folder"});
  options.store_folder = folder.c_str();
  fails(rondo_runtime_create(&options, &runtime), Code::unavailable, {"process 1 and process 2"});
}

TEST_CASE("options may come from an older or a newer header") {
  struct {
    rondo_runtime_options known;
    std::size_t newer;
  } options{{.cpus = 3, .log_level = 77}, 0};
  Owned<rondo_runtime> runtime;
  const auto create = [&](std::size_t size) {
    options.known.size = size;
    return rondo_runtime_create(&options.known, runtime.out());
  };
  refused(create(0), {"options.size is 0", "sizeof"});
  refused(create(sizeof options.known), {"options.log_level is 77"});
  ok(create(offsetof(rondo_runtime_options, devices)));
  std::size_t count = 0;
  ok(rondo_placement_inspect(devices_of(runtime), nullptr, nullptr, &count));
  CHECK(count == 3);

  options.known.log_level = 0;
  ok(create(sizeof options));
  options.newer = 1;
  fails(create(sizeof options), Code::unimplemented, {"later version"});
}

TEST_CASE("a placement is one device or a group") {
  const std::array<rondo_device, 3> members{{{RONDO_CPU, 2}, {RONDO_GPU, 0}, {RONDO_CPU, 2}}};
  Owned<rondo_placement> placement;
  const char* name = nullptr;
  const rondo_device* devices = nullptr;
  std::size_t count = 0;
  refused(rondo_placement_group("pair", members.data(), 3, placement.out()), {"cpu:2 twice"});
  refused(rondo_placement_device({5, 0}, placement.out()), {"kind is 5"});
  refused(rondo_placement_device({RONDO_CPU, -1}, placement.out()), {"index is -1"});
  ok(rondo_placement_group("pair", members.data(), 2, placement.out()));
  ok(rondo_placement_inspect(placement, &name, &devices, &count));
  CHECK(std::string(name) == "pair");
  REQUIRE(count == 2);
  CHECK((devices[0].index == 2 && devices[1].kind == RONDO_GPU));

  ok(rondo_placement_device(members[0], placement.out()));
  ok(rondo_placement_inspect(placement, &name, nullptr, nullptr));
  CHECK(name == nullptr);
  Owned<rondo_handler> parallel;
  refused(rondo_parallel_create(placement, parallel.out()), {"one device cpu:2; give a group"});
}

TEST_CASE("what a callback in C++ throws comes back as an error") {
  const auto runtime = runtime_with(1);
  const auto write = [](void*, const char*) { throw std::runtime_error("thrown"); };
  fails(rondo_runtime_describe(runtime, write, nullptr), Code::internal, {"thrown"});
}

}  // namespace
}  // namespace rondo::test
