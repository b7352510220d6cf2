#include "cluster/launch.hpp"

#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "actor/core_placement.hpp"
#include "actor/host_threads.hpp"
#include "cluster/job/claim.hpp"
#include "cluster/job/environment.hpp"
#include "cluster/job/host_store.hpp"
#include "cluster/job/join.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/module.hpp"
#include "rondo/launcher.hpp"
#include "rondo/version.hpp"

namespace rondo {
namespace {

[[noreturn]] void refuse_launcher(const LaunchedJob& launch) {
  fail(Code::failed_precondition,
       "a launcher has started this process among others ({}), but Rondo cannot join it, so each "
       "would run the whole job; {}, or keep each process to itself with --alone (in C and C++, "
       "is_alone; a host that has started MPI may give a communicator instead)",
       launch.sign,
       launch.process ? "set RONDO_STORE to a folder that all the processes see"
                      : "use the mpirun of the MPI that Rondo was built with, or srun --mpi=pmix");
}

// Runtimes are paired in the order of their starts, which threads that race do not fix.
void check_one_starting_thread() {
  if (gettid() == getpid()) return;
  static std::mutex mutex;
  // The latest thread that has started one, and those that were alive then.
  static pid_t starter = 0;
  static std::vector<pid_t> beside_starter;
  const std::lock_guard lock(mutex);
  const pid_t own = gettid();
  std::vector<pid_t> alive = host_threads();
  if (own != starter &&
      std::ranges::count(beside_starter, own) + std::ranges::count(alive, starter) > 0) {
    fail(Code::failed_precondition,
         "another thread has also made a runtime that spans the launcher's processes, so nothing "
         "says whose this one meets; make both in one thread, or give each a communicator or a "
         "store");
  }
  starter = own;
  beside_starter = std::move(alive);
}

// The notes of the file that holds this function include its build's identity.
int hash_own_notes(dl_phdr_info* file, std::size_t /*size*/, void* result) {
  const auto own = reinterpret_cast<ElfW(Addr)>(&hash_own_notes) - file->dlpi_addr;
  bool is_own = false;
  std::uint64_t hash = 0;
  for (const ElfW(Phdr) & part : std::span(file->dlpi_phdr, file->dlpi_phnum)) {
    is_own = is_own || (part.p_type == PT_LOAD && own - part.p_vaddr < part.p_memsz);
    if (part.p_type != PT_NOTE) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
    const auto* const notes = reinterpret_cast<const char*>(file->dlpi_addr + part.p_vaddr);
    hash = mix(hash, hash_text({notes, part.p_memsz}));
  }
  if (is_own) *static_cast<std::uint64_t*>(result) = hash;
  return is_own ? 1 : 0;
}

std::unique_ptr<Network> join_mpi(const int* communicator, const LaunchedJob& launch,
                                  double seconds) {
  const auto& module = load_module<MpiModule>("librondo_mpi.so", "rondo_mpi_module", "MPI");
  std::unique_ptr<Network> network =
      module.join({.communicator = communicator,
                   .seconds = seconds,
                   .least_processes = launch.processes,
                   .has_pmix = environment_has("PMIX_RANK"),
                   .fail = [](Code code, const char* message) { throw Error(code, message); }});
  if (!network) refuse_launcher(launch);
  return network;
}

Joined join_launch(const LaunchedJob& launch, double seconds) {
  if (!launch.is_for_mpi && !launch.meets_in_store()) refuse_launcher(launch);
  check_one_starting_thread();
  if (launch.is_for_mpi) return {join_mpi(nullptr, launch, seconds)};
  if (!claim_place(launch)) {
    fail(Code::failed_precondition,
         "the environment ({}) makes this process {} of a job, but another process is that "
         "already, such as the one that has started this one; keep this one to itself with --alone "
         "(in C and C++, is_alone)",
         launch.sign, *launch.process);
  }
  const std::size_t process = *launch.process;
  if (!launch.folder.empty())
    return join_job({folder_store(launch.folder), process, launch.processes}, seconds);
  const auto store = std::make_shared<HostStore>(launch.job, process == 0);
  Joined joined = join_job({store, process, launch.processes}, seconds);
  store->stop_serving();
  return joined;
}

// A process that joins through a store of the host's is still its launcher's. Its children inherit
// that launcher's variables, and must not wait for a job that they cannot join.
void claim_place_if_launched() noexcept try {
  if (const std::optional<LaunchedJob> launch = find_launch(); launch && launch->meets_in_store())
    std::ignore = claim_place(*launch);
} catch (...) {
  // The failure is ignored: this runtime does not go by the environment.
}

}  // namespace

Joined join_network(const RuntimeOptions& options) {
  const double seconds = std::min(options.peer_timeout.count(), 1e9);
  if (!(seconds >= 0.001)) refuse("peer_timeout must be at least 0.001 s, not {}", seconds);
  if (options.is_alone && options.communicator)
    refuse("give a runtime either a communicator or is_alone, not both");
  if (options.membership && (options.is_alone || options.communicator)) {
    refuse("give a runtime either a membership or {}, not both",
           options.is_alone ? "is_alone" : "a communicator");
  }
  if (options.is_alone) return {};
  if (options.communicator) return {join_mpi(&*options.communicator, {}, seconds)};
  if (options.membership) {
    claim_place_if_launched();
    return join_job(*options.membership, seconds);
  }
  const std::optional<LaunchedJob> launch = find_launch();
  return launch ? join_launch(*launch, seconds) : Joined();
}

std::optional<std::string> detail::launcher_sign() {
  const std::optional<LaunchedJob> launch = find_launch();
  return launch ? std::optional(launch->sign) : std::nullopt;
}

bool detail::has_machine_to_itself() { return is_machine_idle(); }

void detail::take_own_cores(std::size_t process, std::size_t processes, std::size_t threads) {
  static const CoreSet first_cores = CoreSet::of_thread();
  first_cores.bind_this_thread();
  const Topology topology = read_topology(first_cores);
  // Where threads outnumber cores, only the kernel can keep them all busy.
  if (process >= processes || threads > topology.size() / processes) return;
  const CoreShare share = share_out(topology, processes)[process];
  bounds_for(share, topology, threads).bind_this_thread();
  std::ignore = share.cores.move_this_thread();
}

std::string build_name() {
  std::uint64_t hash = 0;
  dl_iterate_phdr(hash_own_notes, &hash);
  return fmt::format("{} ({:08x})", version(), hash >> 32);
}

}  // namespace rondo
