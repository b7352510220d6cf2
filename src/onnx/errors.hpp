// How the importer refuses a model.
#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

#include "importers/errors.hpp"
#include "rondo/status.hpp"

namespace rondo::importing {

/// For a model that breaks ONNX's rules.
using importers::refuse;

/// For a sound model that has something which the importer lacks. The text names that thing.
template <class... Arguments>
[[noreturn]] void unsupported(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Error(Code::unimplemented,
              fmt::format(format, std::forward<Arguments>(arguments)...) + " is not supported");
}

/// Throws the exception being handled again, as an Error with `context: ` before its message.
[[noreturn]] inline void rethrow_within(std::string_view context) {
  const Status status = caught_status();
  throw Error(status.code(), fmt::format("{}: {}", context, status.message()));
}

}  // namespace rondo::importing
