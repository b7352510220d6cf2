// A graph as a program file: saving one, and loading one back. Every call is safe from any thread.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "rondo/export.h"
#include "rondo/graph.hpp"
#include "rondo/program.hpp"

namespace rondo {

/// The text of a program that runs `graph` once. It keeps all but the nodes' origins; of a variable
/// it keeps the declaration, and not what a runtime holds. Throws `invalid_argument` for a graph
/// with a task, and `resource_exhausted` for one that is past the limits of a program file.
[[nodiscard]] RONDO_API std::string format_graph(const Graph& graph);

/// Writes the text of `format_graph`. A file that is there already is replaced in one step, or not
/// at all.
RONDO_API void save_graph(const Graph& graph, const std::filesystem::path& file);

/// The graph of a program that has only one, and no op that a schedule or a data set feeds. Its
/// `run` list is not read, and its variables are new ones. Throws as `Program::load` does, but
/// allows keys whose partners are in other graphs.
[[nodiscard]] RONDO_API Graph load_graph(const std::filesystem::path& file,
                                         const LoadOptions& options = {});

/// The graph of the program `text`, read as `load_graph` would if `file` held that text.
[[nodiscard]] RONDO_API Graph parse_graph(std::string_view text,
                                          const std::filesystem::path& file = "graph",
                                          const LoadOptions& options = {});

}  // namespace rondo
