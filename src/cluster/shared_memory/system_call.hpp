// Throwing an Error for a system call that has failed.
#pragma once

#include <cerrno>
#include <string_view>
#include <system_error>

#include "core/fail.hpp"

namespace rondo {

/// Gives `result`, unless that is negative. `what` is what could then not be done.
template <class Result>
Result check_system_call(Result result, std::string_view what) {
  if (result >= 0) return result;
  const int error = errno;
  const bool has_run_out = error == ENOMEM || error == EMFILE || error == ENFILE || error == EFBIG;
  fail(has_run_out ? Code::resource_exhausted : Code::unavailable, "cannot {}: {}", what,
       std::generic_category().message(error));
}

}  // namespace rondo
