// Prints a default runtime's number of devices, and the cores of a replica and of the main thread.
#include <sched.h>

#include <cstdio>
#include <rondo/replica.hpp>
#include <rondo/runtime.hpp>

namespace {

int own_cores() {
  cpu_set_t mask{};
  sched_getaffinity(0, sizeof mask, &mask);
  return CPU_COUNT(&mask);
}

}  // namespace

int main() try {
  const int at_start = own_cores();
  rondo::Runtime runtime;
  int of_replica = 0;
  const auto body = [&](const rondo::Replica& self) {
    if (self.rank() == 0) of_replica = own_cores();
  };
  runtime.replicate(runtime.devices(), body).get();
  std::printf("%zu %d %d\n", runtime.devices().size(), of_replica, at_start);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
