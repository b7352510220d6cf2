// `--processes N`: the command starts itself N times, as its own children, and watches over them.
#pragma once

#include <cstddef>
#include <span>

#include "arguments.hpp"
#include "job.hpp"

namespace rondo::command {

/// Gives the job's exit status, once no child is left. Throws what no child has been able to say.
int launch(std::span<const char* const> words, const Arguments& arguments, Standing& standing);

/// Whether this process is one of those children, which get the same words.
bool is_launched_child();

/// This child's number at the job's start, or for a replacement the next that was free.
std::size_t id_of_child();

/// What a child that runs a program inherits: the job's store, and its `ReportFile`.
struct LauncherFiles {
  int store = -1;
  int report = -1;
};

/// The child's own children then do not inherit them.
LauncherFiles take_launcher_files();
void wake_launcher();

/// Has a child join its siblings, and divide the host's cores with them.
void take_share_of_host(std::size_t process, std::size_t processes, RuntimeOptions& options);

}  // namespace rondo::command
