// A staged instance within one process, as a pipeline. A *window* is a range of elements, the same
// for every input. While the host performs the parts of all steps that read one window, the next
// two come down from the cards, and the results of earlier ones go up. The steps are those of the
// whole tensor, so each element is combined in the order that its place gives it.
#pragma once

#include <memory>
#include <span>

#include "collective/arrangement.hpp"
#include "collective/local_access.hpp"

namespace rondo {

/// The work's `begin` performs all the steps, so the ranks must take none. `access` is open on the
/// members, which are in rank order. Throws if there is no memory.
std::unique_ptr<QueuedWork> make_staged_steps(std::span<Member* const> members,
                                              const Arrangement& arrangement, LocalAccess& access,
                                              Scheduler& scheduler);

}  // namespace rondo
