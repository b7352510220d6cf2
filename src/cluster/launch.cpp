#include "cluster/launch.hpp"

#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <string_view>

#include "actor/host_threads.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/module.hpp"
#include "rondo/version.hpp"

namespace rondo {
namespace {

// What the environment says of a launcher that has started this process among others.
struct Launch {
  /// The variable that says so.
  const char* sign = nullptr;
  std::size_t least_processes = 1;
  /// Whether some MPI could join it.
  bool is_for_mpi = false;
};

const char* variable(const char* name) {
  return std::getenv(name);  // NOLINT(concurrency-mt-unsafe): only starting MPI changes it
}

std::size_t number_in(const char* name) {
  const std::string_view text = variable(name) != nullptr ? variable(name) : "";
  std::size_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

// Launchers nest, and each passes on the variables of those around it, so the innermost comes
// first.
std::optional<Launch> find_launch() {
  const Launch torch{"WORLD_SIZE", variable("RANK") != nullptr ? number_in("WORLD_SIZE") : 1};
  if (variable("TORCHELASTIC_RUN_ID") != nullptr && torch.least_processes > 1) return torch;
  bool has_mpi_size = false;
  // Open MPI's; that of MPICH, Intel MPI and Slurm's PMI-2; and MVAPICH's.
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE"}) {
    if (has_mpi_size || variable(name) == nullptr) continue;
    has_mpi_size = true;
    if (number_in(name) > 1) return Launch{name, number_in(name), true};
  }
  if (!has_mpi_size && variable("PMIX_RANK") != nullptr)
    return Launch{"PMIX_RANK", number_in("PMIX_RANK") + 1, true};
  if (!has_mpi_size && number_in("PMI_RANK") > 0)
    return Launch{"PMI_RANK", number_in("PMI_RANK") + 1, true};
  if (torch.least_processes > 1) return torch;
  if (has_mpi_size) return std::nullopt;
  // SLURM_NTASKS would not do: a batch script has it too, and runs once.
  if (number_in("SLURM_STEP_NUM_TASKS") > 1) return Launch{"SLURM_STEP_NUM_TASKS"};
  if (number_in("SLURM_PROCID") > 0) return Launch{"SLURM_PROCID"};
  return std::nullopt;
}

[[noreturn]] void refuse_launcher(const Launch& launch) {
  fail(
      Code::failed_precondition,
      "a launcher has started this process among others ({}={}), but Rondo cannot join it, so each "
      "would run the whole job; use the mpirun of the MPI that Rondo was built with, or srun "
      "--mpi=pmix, or keep each process to itself with --alone (in C and C++, is_alone; a host "
      "that has started MPI may give a communicator instead)",
      launch.sign, variable(launch.sign));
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
         "says whose this one meets; make both in one thread, or give each a communicator");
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

}  // namespace

std::unique_ptr<Network> join_network(const RuntimeOptions& options) {
  const double seconds = options.peer_timeout.count();
  if (!(seconds >= 0.001)) refuse("peer_timeout must be at least 0.001 s, not {}", seconds);
  if (options.is_alone && options.communicator)
    refuse("give a runtime either a communicator or is_alone, not both");
  if (options.is_alone) return nullptr;
  const std::optional<Launch> launch = options.communicator ? std::nullopt : find_launch();
  if (!options.communicator && !launch) return nullptr;
  if (launch && !launch->is_for_mpi) refuse_launcher(*launch);
  if (launch) check_one_starting_thread();
  const auto& module = load_module<MpiModule>("librondo_mpi.so", "rondo_mpi_module", "MPI");
  std::unique_ptr<Network> network =
      module.join({.communicator = options.communicator ? &*options.communicator : nullptr,
                   .seconds = std::min(seconds, 1e9),
                   .least_processes = launch ? launch->least_processes : 1,
                   .has_pmix = variable("PMIX_RANK") != nullptr,
                   .fail = [](Code code, const char* message) { throw Error(code, message); }});
  if (!network) refuse_launcher(*launch);
  return network;
}

std::string build_name() {
  std::uint64_t hash = 0;
  dl_iterate_phdr(hash_own_notes, &hash);
  return fmt::format("{} ({:08x})", version(), hash >> 32);
}

}  // namespace rondo
