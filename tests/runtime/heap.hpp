// Every allocation of this test program is counted.
#pragma once

#include <cstddef>

namespace rondo::test {

std::size_t allocations_so_far();
std::size_t heap_bytes_in_use();

}  // namespace rondo::test
