// A host that uses MPI itself. Its argument picks what it checks, and it prints "ok" if that holds.

#include <sys/resource.h>

#include <cstdio>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

#include "rondo/mpi.hpp"
#include "rondo/replica.hpp"
#include "rondo/sharding.hpp"
#include "runtime/engine.hpp"

namespace {

using namespace rondo;

void expect(bool holds, const char* what) {
  if (!holds) throw Error(Code::internal, what);
}

int world_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

// Processes 0 and 2 share a runtime, and 1 has its own. The host's message waits meanwhile, under
// the tag that Rondo's own have.
void check_own_communicator() {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world_rank() % 2, 0, &half);
  int own = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(&own, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, half, &request);
  Runtime runtime(mpi::on(half, {.cpus = 4}));
  expect(runtime.processes() == (world_rank() == 1 ? 1 : 2), "the number of processes");
  runtime
      .replicate(runtime.devices(),
                 [](Replica& self) {
                   std::vector<std::size_t> ranks{self.rank()};
                   self.all_reduce("sum", ranks).get();
                   expect(ranks[0] == 6, "the sum");
                 })
      .get();
  const int sent = 42;
  MPI_Send(&sent, 1, MPI_INT, static_cast<int>(runtime.process()), 0, half);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  expect(own == sent, "the host's own message");
  MPI_Comm_free(&half);
}

// Each process loads its own columns of a matrix, and all get the sums of the whole rows.
void check_sharding() {
  Runtime runtime(mpi::on(MPI_COMM_WORLD, {.cpus = 3}));
  const Tensor stored = Tensor::of<float>({2, 4}, {1, 2, 3, 4, 5, 6, 7, 8});
  const Variable matrix({.name = "matrix", .shapes = {stored.shape()}});
  Partitioner partitioner(Mesh(runtime.devices()), runtime);
  std::vector<Share> loaded;
  partitioner.mark(matrix, {{.axis = 1}}, [&](const Share& share) {
    loaded.push_back(share);
    return take_share(stored, share);
  });
  const Share own = share_of(partitioner.mesh(), stored.shape(), {{.axis = 1}}, runtime.process());
  expect(loaded == std::vector{own}, "the shares that were loaded");

  GraphBuilder builder(Group::of_cpus(1));
  const ValueRef read = builder.add({.op = "Read", .attributes = {{"variable", matrix}}});
  builder.output(
      builder.add({.op = "ReduceSum", .inputs = {read}, .attributes = {{"axes", Integers{1}}}}));
  const Outputs outputs = runtime.run(partitioner.shard(std::move(builder).build())).get();
  const std::span sums = outputs[0][runtime.process()].tensor.elements<float>();
  expect(sums[0] == 10 && sums[1] == 26, "the sums");
}

// Each process has two members, and still sends only its share of one tensor.
void check_traffic() {
  constexpr std::size_t count = 3'000'000;
  Runtime runtime(mpi::on(MPI_COMM_WORLD, {.cpus = 6}));
  std::atomic<std::size_t> members = 0;
  runtime
      .replicate(runtime.devices(),
                 [&](Replica& self) {
                   expect(self.rank() / 2 == runtime.process(), "a replica's process");
                   ++members;
                   std::vector<std::size_t> data(count);
                   for (std::size_t at = 0; at < count; ++at) data[at] = at + self.rank();
                   self.all_reduce("sum", data).get();
                   for (std::size_t at = 0; at < count; ++at)
                     expect(data[at] == 6 * at + 15, "a sum");
                 })
      .get();
  const std::uint64_t sent = Engine::of(runtime).cluster().link()->bytes_sent();
  const std::uint64_t share = count * sizeof(std::size_t) * 2 * 2 / 3;
  expect(members == 2 && sent >= share && sent < share + share / 100, "the bytes sent");
}

std::size_t windows_mapped() {
  std::ifstream maps("/proc/self/maps");
  std::size_t count = 0;
  for (std::string line; std::getline(maps, line);)
    count += line.find("/memfd:rondo") != std::string::npos ? 1 : 0;
  return count;
}

// The last byte of a window is far from whatever the runtime keeps there.
void check_windows(int hosts) {
  const auto host_of = [&](std::size_t process) { return process % hosts; };
  {
    Runtime runtime(mpi::on(MPI_COMM_WORLD, {.cpus = 1}));
    Link& link = *Engine::of(runtime).cluster().link();
    const std::size_t own = runtime.process();
    const bool is_alone =
        own < static_cast<std::size_t>(hosts) && own + hosts >= runtime.processes();
    if (!is_alone) link.window_of(own)[Network::window_bytes - 1] = static_cast<std::byte>(own + 1);
    MPI_Barrier(MPI_COMM_WORLD);
    std::size_t count = 0;
    for (std::size_t process = 0; process < runtime.processes(); ++process) {
      const std::byte* const window = link.window_of(process);
      expect((window != nullptr) == (!is_alone && host_of(process) == host_of(own)),
             "who has a window");
      if (window == nullptr) continue;
      ++count;
      expect(window[Network::window_bytes - 1] == static_cast<std::byte>(process + 1), "a window");
    }
    expect(windows_mapped() == count, "the windows that are mapped");
  }
  expect(windows_mapped() == 0, "the windows that outlive the runtime");
}

// Process 1 may make no file as long as a window.
void check_no_windows() {
  rlimit longest{};
  getrlimit(RLIMIT_FSIZE, &longest);
  if (world_rank() == 1) longest.rlim_cur = Network::window_bytes - 1;
  setrlimit(RLIMIT_FSIZE, &longest);
  Runtime runtime(mpi::on(MPI_COMM_WORLD, {.cpus = 1}));
  for (std::size_t process = 0; process < runtime.processes(); ++process)
    expect(Engine::of(runtime).cluster().link()->window_of(process) == nullptr, "no window");
  expect(windows_mapped() == 0, "no mapping");
  runtime.agree({}).get();
}

void check_huge_message() {
  constexpr std::size_t count = (std::size_t{1} << 28) + 1000;
  Runtime runtime(mpi::on(MPI_COMM_WORLD, {.cpus = 2}));
  runtime
      .replicate(runtime.devices(),
                 [](Replica& self) {
                   std::vector<std::size_t> data(count);
                   for (std::size_t at = 0; self.rank() == 0 && at < count; ++at) data[at] = at;
                   (self.rank() == 0 ? self.send("k", data, 1) : self.receive("k", data, 0)).get();
                   for (std::size_t at = 0; at < count; ++at) expect(data[at] == at, "an element");
                 })
      .get();
}

void check_refused_level() {
  try {
    const Runtime runtime(mpi::on(MPI_COMM_WORLD));
  } catch (const Error& error) {
    expect(error.status().message().find("MPI_THREAD_MULTIPLE") != std::string::npos, error.what());
    expect(Runtime({.is_alone = true}).processes() == 1, "a runtime that is alone");
    return;
  }
  expect(false, "a refusal");
}

void check_refused_silence() {
  try {
    const Runtime runtime;
  } catch (const Error& error) {
    for (const char* choice : {"communicator", "is_alone"})
      expect(error.status().message().find(choice) != std::string::npos, error.what());
    return;
  }
  expect(false, "a refusal");
}

// Rondo starts MPI, and so ends it, before this runtime is destroyed.
int leave_runtime_alive() {
  static std::optional<Runtime> runtime;
  runtime.emplace(RuntimeOptions{.cpus = 3}).agree({}).get();
  if (runtime->process() == 0) std::puts("ok");
  return 0;
}

}  // namespace

int main(int count, char** words) try {
  const std::string_view what = count > 1 ? words[1] : "";
  if (what == "lingering") return leave_runtime_alive();
  int level = 0;
  MPI_Init_thread(nullptr, nullptr, what == "funneled" ? MPI_THREAD_FUNNELED : MPI_THREAD_MULTIPLE,
                  &level);
  if (what == "funneled") {
    check_refused_level();
  } else if (what == "silent") {
    check_refused_silence();
  } else if (what == "traffic") {
    check_traffic();
  } else if (what == "sharding") {
    check_sharding();
  } else if (what == "windows") {
    check_windows(count > 2 ? std::stoi(words[2]) : 1);
  } else if (what == "no_windows") {
    check_no_windows();
  } else if (what == "huge") {
    check_huge_message();
  } else {
    check_own_communicator();
  }
  // MPI is still the host's to use, and to end.
  MPI_Barrier(MPI_COMM_WORLD);
  if (world_rank() == 0) std::puts("ok");
  MPI_Finalize();
} catch (const std::exception& error) {
  std::fprintf(stderr, "wrong: %s\n", error.what());
  return 1;
}
