// The families of built-in ops. Each adds its ops to a registry as a user's code would.
#pragma once

#include "rondo/op.hpp"

namespace rondo::ops {

}  // namespace rondo::ops
