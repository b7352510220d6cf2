// All of Rondo's C++ API, apart from the adapter asio.hpp.
#pragma once

#include "rondo/function.hpp"
#include "rondo/gradient.hpp"
#include "rondo/graph.hpp"
#include "rondo/graph_file.hpp"
#include "rondo/handler.hpp"
#include "rondo/op.hpp"
#include "rondo/ops.hpp"
#include "rondo/plugin.hpp"
#include "rondo/program.hpp"
#include "rondo/replica.hpp"
#include "rondo/runtime.hpp"
#include "rondo/version.hpp"
