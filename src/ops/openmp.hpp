// The two OpenMP functions by which oneDNN is held to one thread. <omp.h> belongs to a compiler, so
// a tool such as clang-tidy may lack the one that the build uses.
#pragma once

extern "C" {
int omp_get_max_threads() noexcept;
void omp_set_num_threads(int count) noexcept;
}
