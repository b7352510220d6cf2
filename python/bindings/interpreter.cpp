#include "interpreter.hpp"

#include <unistd.h>

#include <atomic>
#include <utility>

namespace rondo::python {
namespace {

/// Before 3.14, CPython ends a daemon thread that asks for the GIL too late with `pthread_exit`,
/// which would run destructors without the GIL, and abort at the first that is `noexcept`.
struct StopIfUnwound {
  ~StopIfUnwound() {
    while (is_armed) pause();
  }
  bool is_armed = true;
};

// A function with the guard must not be noexcept or inlined into what is, or the unwinding would
// skip the guard.
[[gnu::noinline]] void restore_thread(PyThreadState* state) {
  StopIfUnwound guard;
  PyEval_RestoreThread(state);
  guard.is_armed = false;
}

[[gnu::noinline]] PyGILState_STATE ensure_gil() {
  StopIfUnwound guard;
  const PyGILState_STATE state = PyGILState_Ensure();
  guard.is_armed = false;
  return state;
}

[[gnu::noinline]] PyObject* call_object(PyObject* function, PyObject* arguments) {
  StopIfUnwound guard;
  PyObject* const result = PyObject_CallObject(function, arguments);
  guard.is_armed = false;
  return result;
}

/// A list that takes no lock, since a forked child would find one held for ever.
struct Reference {
  PyObject* object;
  Reference* next = nullptr;
};
std::atomic<Reference*> put_off = nullptr;

int drop_what_was_put_off(void* /*unused*/) {
  if (put_off.load() == nullptr) return 0;
  for (Reference* next = put_off.exchange(nullptr); next != nullptr;) {
    const std::unique_ptr<Reference> reference(std::exchange(next, next->next));
    Py_DECREF(reference->object);
  }
  return 0;
}

}  // namespace

WithoutGil::~WithoutGil() { restore_thread(state_); }

WithGil::WithGil() noexcept : state_(ensure_gil()) {}

nb::object call_without_unwinding(nb::handle function, const nb::tuple& arguments) {
  PyObject* const result = call_object(function.ptr(), arguments.ptr());
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

Kept keep(nb::object object) {
  drop_what_was_put_off(nullptr);
  return {object.release().ptr(), [](PyObject* dropped) {
            if (Py_IsInitialized() == 0) return;
            if (PyGILState_Check() != 0) return Py_DECREF(dropped);
            auto* const reference = new Reference{dropped};
            Reference* first = put_off.load();
            do {
              reference->next = first;
            } while (!put_off.compare_exchange_weak(first, reference));
            if (first == nullptr) Py_AddPendingCall(drop_what_was_put_off, nullptr);
          }};
}

}  // namespace rondo::python
