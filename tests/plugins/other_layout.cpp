// Built with the standard library's debugging containers, which are larger.
#define _GLIBCXX_DEBUG 1

#include <rondo/plugin.hpp>

RONDO_PLUGIN();
