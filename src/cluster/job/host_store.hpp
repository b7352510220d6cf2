// A store for the processes of one host, which has no file that could be left behind.
#pragma once

#include <memory>
#include <string>

#include "rondo/store.hpp"

namespace rondo {

/// This user's processes that give the same `job` share it. The one that `serves` makes it, empty,
/// and lets the others in while it is inside `get`. The others must get a key before they set one.
std::shared_ptr<Store> host_store(const std::string& job, bool serves);

}  // namespace rondo
