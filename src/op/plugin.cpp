#include "rondo/plugin.hpp"

#include <dlfcn.h>

#include <memory>
#include <tuple>

#include "core/fail.hpp"
#include "rondo/version.hpp"

namespace rondo {
namespace {

struct Close {
  void operator()(void* library) const noexcept { dlclose(library); }
};

void check_compatible(const detail::PluginTable& table) {
  const detail::PluginTable own;
  if (table.interface_version != own.interface_version) {
    fail(Code::failed_precondition,
         "it was built for plug-in interface {}, but Rondo {} has interface {}; rebuild it with "
         "this Rondo's headers",
         table.interface_version, version(), own.interface_version);
  }
  if (table.sizes != own.sizes) {
    fail(Code::failed_precondition,
         "its types are laid out differently from those of Rondo {}; rebuild it with this Rondo's "
         "headers, and with the same standard library in the same mode",
         version());
  }
}

const detail::PluginTable& open_plugin(const std::filesystem::path& file) {
  if (std::error_code ignored; !exists(file, ignored))
    fail(Code::not_found, "there is no such file");
  // Given a bare name, the loader would search the system's folders and not the working one.
  std::unique_ptr<void, Close> library(dlopen(absolute(file).c_str(), RTLD_NOW | RTLD_LOCAL));
  // NOLINTNEXTLINE(concurrency-mt-unsafe): each thread has a message of its own
  if (!library) refuse("it cannot be loaded: {}", dlerror());
  const auto* table = static_cast<const detail::PluginTable*>(dlsym(library.get(), "rondo_plugin"));
  if (table == nullptr) refuse("it exports no ops; list them in it with RONDO_PLUGIN");
  check_compatible(*table);
  std::ignore = library.release();
  return *table;
}

}  // namespace

void load_plugin(OpRegistry& registry, const std::filesystem::path& file) try {
  OpRegistry grown = registry;
  for (OpDefinition& op : open_plugin(file).ops()) grown.add(std::move(op));
  registry = std::move(grown);
} catch (...) {
  throw Error(with_context(fmt::format("plug-in \"{}\"", file.string()), caught_status()));
}

}  // namespace rondo
