// How the module refuses a model or a request.
#pragma once

#include "importers/errors.hpp"

namespace rondo::generation {

using importers::fail;
using importers::refuse;

}  // namespace rondo::generation
