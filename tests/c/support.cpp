#include "c/support.hpp"

namespace rondo::test {

Status status_from(rondo_error* error) {
  Status status(static_cast<Code>(rondo_error_code(error)), rondo_error_message(error));
  rondo_release(error);
  return status;
}

void ok(rondo_error* error) {
  const Status status = status_from(error);
  INFO(status.message());
  REQUIRE(status.ok());
}

void fails(rondo_error* error, Code code, std::initializer_list<std::string_view> words) {
  check_error(status_from(error), code, words);
}

void refused(rondo_error* error, std::initializer_list<std::string_view> words) {
  fails(error, Code::invalid_argument, words);
}

void count_up(void* counter) { ++*static_cast<int*>(counter); }

Owned<rondo_runtime> runtime_with(std::size_t cpus, const rondo_handler* handler) {
  const rondo_runtime_options options{.size = sizeof options, .cpus = cpus, .handler = handler};
  Owned<rondo_runtime> runtime;
  ok(rondo_runtime_create(&options, runtime.out()));
  return runtime;
}

Owned<rondo_placement> devices_of(const rondo_runtime* runtime) {
  Owned<rondo_placement> group;
  ok(rondo_runtime_devices(runtime, group.out()));
  return group;
}

Owned<rondo_tensor> tensor_of(const Floats& elements) {
  const std::int64_t count = std::ssize(elements);
  Owned<rondo_tensor> tensor;
  ok(rondo_tensor_create(elements.data(), {RONDO_F32, 1, &count}, tensor.out()));
  return tensor;
}

Owned<rondo_value> value_of(rondo_runtime* runtime, const Floats& elements) {
  Owned<rondo_value> value;
  ok(rondo_value_create(runtime, tensor_of(elements), nullptr, value.out()));
  return value;
}

Floats floats(const rondo_tensor* tensor) {
  rondo_type type;
  const void* elements = nullptr;
  ok(rondo_tensor_inspect(tensor, &type, &elements));
  REQUIRE(type.dtype == RONDO_F32);
  std::int64_t count = 1;
  for (int axis = 0; axis < type.axes; ++axis) count *= type.shape[axis];
  const auto* const first = static_cast<const float*>(elements);
  return {first, first + count};
}

Floats floats(const rondo_value* value, std::size_t rank) {
  Owned<rondo_tensor> tensor;
  ok(rondo_value_get(value, rank, tensor.out()));
  return floats(tensor);
}

rondo_error* try_op(rondo_runtime* runtime, const char* name, const Inputs& inputs,
                    rondo_value** result, const std::vector<rondo_attribute>& attributes) {
  return rondo_apply(runtime, name, inputs.data(), inputs.size(), attributes.data(),
                     attributes.size(), "model.c", 7, result);
}

Owned<rondo_value> op(rondo_runtime* runtime, const char* name, const Inputs& inputs,
                      const std::vector<rondo_attribute>& attributes) {
  Owned<rondo_value> result;
  ok(try_op(runtime, name, inputs, result.out(), attributes));
  return result;
}

}  // namespace rondo::test
