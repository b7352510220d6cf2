#include "errors.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <exception>
#include <string>
#include <utility>

namespace rondo::python {

nb::object exception_of(const Status& failure) {
  // A message may quote a file that is not UTF-8.
  const nb::bytes message(failure.message().data(), failure.message().size());
  const nb::object error_of = nb::module_::import_("rondo._errors").attr("error_of");
  nb::object exception =
      call_without_unwinding(error_of, nb::make_tuple(name_of(failure.code()), message));
  if (failure.lost_ranks().empty()) return exception;
  nb::list ranks;
  for (const std::size_t rank : failure.lost_ranks()) ranks.append(rank);
  exception.attr("lost_ranks") = nb::tuple(ranks);
  // Only the library can make a Status that has lost ranks, so this one is kept for `status_of`.
  exception.attr("_status") = nb::handle(keep_alive(failure).get());
  return exception;
}

Status status_of(nb::handle exception) {
  const nb::object ours = nb::module_::import_("rondo._errors").attr("Error");
  if (nb::capsule kept; nb::isinstance(exception, ours) &&
                        nb::try_cast(nb::getattr(exception, "_status", nb::none()), kept)) {
    return *static_cast<const Status*>(kept.data());
  }
  const auto [name, message] = nb::cast<std::pair<std::string, std::string>>(
      nb::module_::import_("rondo._errors").attr("status_of")(exception));
  Code code = Code::invalid_argument;
  while (code != Code::internal && name_of(code) != name) {
    code = static_cast<Code>(static_cast<int>(code) + 1);
  }
  return {code, message};
}

void Callbacks::run(FunctionRef<void()> code) {
  const WithGil held;
  try {
    code();
  } catch (const nb::python_error& error) {
    raised_ = keep(nb::borrow(error.value()));
    throw Error(status_of(error.value()));
  }
}

void Callbacks::raise_again() {
  const Kept raised = std::move(raised_);
  if (!raised) return;
  PyErr_SetObject(nb::handle(raised.get()).type().ptr(), raised.get());
  throw nb::python_error();
}

void Callbacks::raise_if_interrupted() {
  if (raised_ && PyErr_GivenExceptionMatches(raised_.get(), PyExc_Exception) != 0) raised_.reset();
  raise_again();
}

void bind_errors(nb::module_& /*module*/) {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      try {
        const nb::object exception = exception_of(error.status());
        PyErr_SetObject(exception.type().ptr(), exception.ptr());
      } catch (nb::python_error& interruption) {
        interruption.restore();
      }
    }
  });
}

}  // namespace rondo::python
