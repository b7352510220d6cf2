// All of Rondo's API.
#pragma once

#include "rondo/graph.hpp"
#include "rondo/op.hpp"
#include "rondo/program.hpp"
#include "rondo/runtime.hpp"
#include "rondo/version.hpp"
