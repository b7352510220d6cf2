// Short ways to use the C API in tests. Only the test's own thread may call those that check.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "rondo/rondo.h"
#include "support/catch.hpp"

/// For a callback: gives up at the first error, as C code would.
#define TRY(call) \
  if (rondo_error* const failure = (call)) return failure

namespace rondo::test {

template <class T>
class Owned {
 public:
  Owned() = default;
  Owned(Owned&& other) noexcept : handle_(other.take()) {}
  ~Owned() { reset(); }

  operator T*() const { return handle_; }
  /// To be filled in.
  T** out() {
    reset();
    return &handle_;
  }
  T* take() { return std::exchange(handle_, nullptr); }
  void reset() { rondo_release(take()); }

 private:
  T* handle_ = nullptr;
};

using Floats = std::vector<float>;
using Inputs = std::vector<rondo_value*>;

/// These release the error.
Status status_from(rondo_error* error);
void ok(rondo_error* error);
void fails(rondo_error* error, Code code, std::initializer_list<std::string_view> words);
void refused(rondo_error* error, std::initializer_list<std::string_view> words);

/// A cleanup or a callback for an int.
void count_up(void* counter);

Owned<rondo_runtime> runtime_with(std::size_t cpus, const rondo_handler* handler = nullptr);
Owned<rondo_placement> devices_of(const rondo_runtime* runtime);
Owned<rondo_tensor> tensor_of(const Floats& elements);
Owned<rondo_value> value_of(rondo_runtime* runtime, const Floats& elements);
Floats floats(const rondo_tensor* tensor);
Floats floats(const rondo_value* value, std::size_t rank = 0);

rondo_error* try_op(rondo_runtime* runtime, const char* name, const Inputs& inputs,
                    rondo_value** result, const std::vector<rondo_attribute>& attributes = {});
Owned<rondo_value> op(rondo_runtime* runtime, const char* name, const Inputs& inputs,
                      const std::vector<rondo_attribute>& attributes = {});

/// Calls the lambda that `data` points to.
template <class Lambda, class... Arguments>
rondo_error* through(void* data, Arguments... arguments) {
  return (*static_cast<Lambda*>(data))(arguments...);
}

template <class Body>
rondo_error* in_scope(const rondo_handler* handler, Body body) {
  return rondo_handler_scope(handler, through<Body>, &body);
}

}  // namespace rondo::test
