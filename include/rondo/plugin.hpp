// Plug-ins: shared libraries that bring ops. One line in the library exports them,
//
//   RONDO_PLUGIN(scaled_add(), another_op());
//
// and `rondo --load` or `load_plugin` adds them to a registry.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <vector>

#include "rondo/export.h"
#include "rondo/op.hpp"

namespace rondo {

/// Adds the ops of the plug-in at that path, for which no folder is searched. Loading runs its
/// code. It then stays loaded until the process ends, since plans, tensors and futures may still
/// call into it after its ops are gone. Safe from any thread that may change `registry`.
///
/// A throw leaves `registry` as it was: `not_found` without the file, `invalid_argument` for one
/// that is no plug-in or has an op that `OpRegistry::add` refuses, and `failed_precondition` for
/// one that was built for another Rondo or another standard library.
RONDO_API void load_plugin(OpRegistry& registry, const std::filesystem::path& file);

namespace detail {

/// What a plug-in exports. The first two members are those of the headers that it was built with.
struct PluginTable {
  /// Raised by each change to the API that a plug-in built before it would not survive. It stays
  /// the first member for ever.
  std::uint32_t interface_version = 4;
  /// The sizes of these types give away another standard library, or another mode of the same one.
  std::array<std::uint32_t, 4> sizes{sizeof(OpDefinition), sizeof(Attribute), sizeof(std::string),
                                     sizeof(std::vector<int>)};
  std::vector<OpDefinition> (*ops)() = nullptr;
};

}  // namespace detail
}  // namespace rondo

/// Exports these OpDefinitions, which are made anew at each load. Write it once in a library,
/// outside any namespace.
#define RONDO_PLUGIN(...)                                                    \
  extern "C" RONDO_API constexpr ::rondo::detail::PluginTable rondo_plugin { \
    .ops = [] { return ::std::vector<::rondo::OpDefinition>{__VA_ARGS__}; }  \
  }
