// Traced functions, and the scopes of tapes and parallel devices.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <tuple>
#include <utility>

#include "call_site.hpp"
#include "errors.hpp"
#include "interpreter.hpp"
#include "rondo/function.hpp"
#include "rondo/handler.hpp"
#include "runtime.hpp"

namespace rondo::python {
namespace {

/// A body comes with each call, and is not kept: Python's collector could not see a cycle through a
/// Function, such as that of an object and its traced method.
class FunctionCall {
 public:
  explicit FunctionCall(nb::handle body) noexcept
      : body_(body), outer_(std::exchange(innermost, this)) {}
  FunctionCall(const FunctionCall&) = delete;
  FunctionCall& operator=(const FunctionCall&) = delete;
  ~FunctionCall() { innermost = outer_; }

  template <class Use>
  auto make(const Use& use) try {
    const WithoutGil released;
    return use();
  } catch (const Error&) {
    callbacks_.raise_again();
    throw;
  }

  static Values run_body(const Values& arguments) {
    FunctionCall& call = *innermost;
    Values results;
    call.callbacks_.run([&] { results = nb::cast<Values>(call.body_(Values(arguments))); });
    return results;
  }

  static inline thread_local FunctionCall* innermost = nullptr;

 private:
  nb::handle body_;
  FunctionCall* outer_;
  Callbacks callbacks_;
};

/// A link in its thread's chain of handlers. Only the code that opened it may take it out.
class OpenScope {
 public:
  OpenScope() { handlers_->tape.emplace(); }
  explicit OpenScope(const Group& group) {
    handlers_->scope.emplace(handlers_->parallel.emplace(group));
  }
  OpenScope(const OpenScope&) = delete;
  OpenScope& operator=(const OpenScope&) = delete;
  ~OpenScope() {
    if (!is_here()) std::ignore = handlers_.release();
  }

  void close() {
    check_is_here();
    handlers_.reset();
  }

  Values gradients(const Value& loss, const Values& by) {
    check_is_here();
    const CallSite caller;
    const WithoutGil released;
    return handlers_->tape.value().gradients(loss, by, caller.site);
  }

 private:
  struct Handlers {
    std::optional<Tape> tape;
    std::optional<ParallelDevice> parallel;
    std::optional<Scope> scope;
  };

  [[nodiscard]] bool is_here() const noexcept {
    return thread_ == std::this_thread::get_id() && call_ == FunctionCall::innermost;
  }
  void check_is_here() const {
    if (handlers_ && is_here()) return;
    throw Error(Code::failed_precondition,
                "a tape or a parallel scope is for the thread and the traced body that opened it");
  }

  std::unique_ptr<Handlers> handlers_ = std::make_unique<Handlers>();
  std::thread::id thread_ = std::this_thread::get_id();
  const FunctionCall* call_ = FunctionCall::innermost;
};

Values unpack_value(const Value& value) {
  const Group* const group = value.placement().group();
  if (group == nullptr) return {value};
  const CallSite caller;
  const WithoutGil released;
  return ParallelDevice(*group).unpack(value, caller.site);
}

}  // namespace

void bind_functions(nb::module_& module) {
  nb::class_<Function>(module, "Function")
      .def("__init__",
           [](Function* self, const RuntimeHandle& runtime, const std::string& name) {
             new (self) Function(*runtime.get(), FunctionCall::run_body, name);
           })
      .def("call",
           [](const Function& function, nb::handle body, const Values& arguments) {
             return FunctionCall(body).make([&] { return function(arguments); });
           })
      .def("graph", [](const Function& function, nb::handle body, const Values& arguments) {
        return FunctionCall(body).make([&] { return function.graph(arguments); });
      });

  nb::class_<OpenScope>(module, "Scope")
      .def(nb::init<>())
      .def(nb::init<const Group&>())
      .def("close", &OpenScope::close)
      .def("gradients", &OpenScope::gradients);
  module.def("unpack", unpack_value);
}

}  // namespace rondo::python
