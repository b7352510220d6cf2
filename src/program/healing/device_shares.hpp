// How many devices each process takes, once the job no longer has the processes that it started
// with.
#pragma once

#include <cstddef>
#include <vector>

#include "cluster/membership/job_view.hpp"

namespace rondo {

/// `given` is `RuntimeOptions::devices_per_process` for the job's first processes, and the result
/// is that for the view's members, in the same proportions. Newcomers take the places of the lost.
std::vector<std::size_t> device_shares(const JobView& view, const std::vector<std::size_t>& given);

}  // namespace rondo
