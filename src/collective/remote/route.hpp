// One process's part in the steps of a large instance that spans several. It is a list of stages,
// in each of which the process computes, and then sends and receives. Every process derives its
// stages from the same steps in the same order, so none waits in a circle.
#pragma once

#include <functional>
#include <vector>

#include "cluster/link.hpp"
#include "collective/arrangement.hpp"
#include "collective/local_access.hpp"
#include "collective/staging.hpp"

namespace rondo {

struct Route {
  struct Stage {
    std::vector<std::function<void()>> operations;
    std::vector<Transfer> transfers;
  };

  std::vector<Stage> stages;
  /// What the transfers read and write, where that is no member's memory.
  Tensor scratch;
};

/// The members of this process have their inputs and outputs whole, in the host's memory, and
/// `access` is open on them. `first` is one of them. The operations tell `staging`, unless it is
/// null, of the results that are final. Planning takes half as long if `likely_scratch` is the
/// length of the route's scratch. Throws if there is no memory.
Route make_route(const Span& span, const Arrangement& arrangement, LocalAccess& access,
                 const Member& first, Staging* staging, std::int64_t likely_scratch = 0);

}  // namespace rondo
