// As if built with the headers of a later Rondo.
#include <rondo/plugin.hpp>

extern "C" RONDO_API const rondo::detail::PluginTable rondo_plugin{.interface_version = 999};
