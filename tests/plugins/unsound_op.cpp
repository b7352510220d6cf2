// Its op has no kernel.
#include <rondo/plugin.hpp>

RONDO_PLUGIN({.name = "Hollow", .min_inputs = 1, .max_inputs = 1});
