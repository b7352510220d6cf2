// An f32 sum all-reduce, in place, between the processes of `mpirun`. A replica in each makes it,
// over MPI and over Rondo's shared memory, and MPI_Allreduce on the same processes comes straight
// after. Small sizes are also broadcast.

#include "rondo/mpi.hpp"

#include <array>
#include <cstdlib>
#include <filesystem>

#include "mpi_calls.hpp"
#include "rondo/replica.hpp"
#include "rondo/store.hpp"

namespace {

using namespace rondo::benchmarks;

constexpr std::size_t most_broadcast_bytes = 1024;

void compare(rondo::Replica& self, const Round& round, std::string_view way) {
  const auto sum = static_cast<int>(self.ranks() * (self.ranks() + 1) / 2);
  for (const std::size_t bytes : round.sizes) {
    const double ours = time_over_processes(
        round, bytes, sum, [&](std::vector<float>& data) { self.all_reduce("sum", data).get(); });
    const double theirs = time_over_processes(round, bytes, sum, mpi_sum_in_place);
    const double broadcast =
        bytes > most_broadcast_bytes
            ? 0
            : time_over_processes(round, bytes, 1, [&](std::vector<float>& data) {
                self.broadcast("spread", data, 0).get();
              });
    if (self.rank() != 0) continue;
    if (broadcast > 0)
      report(fmt::format("{}_broadcast {} {}", way, self.ranks(), bytes), "Rondo", broadcast);
    const std::string workload = fmt::format("{} {} {}", way, self.ranks(), bytes);
    report(workload, "Rondo", ours);
    report(workload, "Open MPI", theirs);
  }
}

void compare_on_fibers(rondo::Runtime& runtime, const Round& round, std::string_view way) {
  runtime.replicate(runtime.devices(), [&](rondo::Replica& self) { compare(self, round, way); })
      .get();
}

// Process 0 makes it, and all get its path.
std::filesystem::path common_folder(std::size_t process) {
  std::array<char, 4096> path{};
  if (process == 0) {
    (std::filesystem::temp_directory_path() / "rondo-XXXXXX")
        .string()
        .copy(path.data(), path.size() - 1);
    require(mkdtemp(path.data()) != nullptr, "cannot make a temporary folder");
  }
  MPI_Bcast(path.data(), path.size(), MPI_CHAR, 0, MPI_COMM_WORLD);
  return path.data();
}

void time_shared_memory(const Round& round, std::size_t process, std::size_t processes) {
  const std::filesystem::path folder = common_folder(process);
  rondo::RuntimeOptions options{.cpus = processes};
  options.membership = rondo::Membership{rondo::folder_store(folder), process, processes};
  rondo::Runtime runtime(options);
  MPI_Barrier(MPI_COMM_WORLD);
  if (process == 0) std::filesystem::remove_all(folder);
  compare_on_fibers(runtime, round, "shared_memory");
  rondo::Replica self = runtime.attach(runtime.devices(), process);
  compare(self, round, "shared_memory_attached");
}

void time_processes(const Round& round) {
  int level = 0;
  int process = 0;
  int processes = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &process);
  MPI_Comm_size(MPI_COMM_WORLD, &processes);
  {
    rondo::Runtime runtime(
        rondo::mpi::on(MPI_COMM_WORLD, {.cpus = static_cast<std::size_t>(processes)}));
    compare_on_fibers(runtime, round, "processes");
  }
  time_shared_memory(round, static_cast<std::size_t>(process), static_cast<std::size_t>(processes));
  MPI_Finalize();
}

}  // namespace

int main(int count, char** words) { return play_round(count, words, time_processes); }
