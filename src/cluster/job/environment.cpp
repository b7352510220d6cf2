#include "cluster/job/environment.hpp"

#include <charconv>
#include <cstdlib>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "core/fail.hpp"
#include "core/hash.hpp"

namespace rondo {
namespace {

std::string_view text_in(const char* name) {
  const char* const text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): as hosts do
  return text != nullptr ? text : "";
}

// Other programs may use the same names for anything, so what is no number counts as 0.
std::size_t number_in(const char* name) {
  const std::string_view text = text_in(name);
  std::size_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

std::size_t exact_number_in(const char* name) {
  const std::string_view text = text_in(name);
  std::size_t number = 0;
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (problem != std::errc() || end != text.data() + text.size())
    refuse("the variable {} must be a whole number, not \"{}\"", name, text);
  return number;
}

std::string sign_of(const char* name) { return fmt::format("{}={}", name, text_in(name)); }

LaunchedJob mpi_launch(const char* sign, std::size_t least_processes) {
  return {.sign = sign_of(sign), .processes = least_processes, .is_for_mpi = true};
}

std::filesystem::path folder_of_job(std::string_view name) {
  std::filesystem::path store = text_in("RONDO_STORE");
  if (store.empty() || name.empty()) return store;
  return store / fmt::format("job-{:016x}", hash_text(name));
}

// `names` are the variables that tell one job of this launcher from another, alike on every host.
LaunchedJob store_launch(const char* rank, const char* size,
                         std::initializer_list<const char*> names, bool is_on_one_host) {
  LaunchedJob launch{.sign = sign_of(size), .processes = number_in(size)};
  if (!environment_has(rank) || !environment_has(size)) return launch;
  launch.process = exact_number_in(rank);
  launch.processes = exact_number_in(size);
  if (*launch.process >= launch.processes)
    refuse("{} must be less than {}; processes count from 0", sign_of(rank), launch.sign);
  std::string name(text_in("RONDO_JOB"));
  for (const char* each : names) name += environment_has(each) ? ' ' + sign_of(each) : "";
  launch.folder = folder_of_job(name);
  launch.job = name + ' ' + launch.folder.string();
  launch.is_on_one_host = is_on_one_host && !name.empty();
  return launch;
}

std::optional<LaunchedJob> own_launch() {
  if (!environment_has("RONDO_PROCESS") || !environment_has("RONDO_PROCESSES"))
    refuse("set both of the variables RONDO_PROCESS and RONDO_PROCESSES, or neither");
  LaunchedJob launch = store_launch("RONDO_PROCESS", "RONDO_PROCESSES", {}, true);
  return launch.processes > 1 ? std::optional(std::move(launch)) : std::nullopt;
}

LaunchedJob torch_launch() {
  // Scripts that set the variables themselves seldom give the size of the host's part.
  const std::string_view master = text_in("MASTER_ADDR");
  const bool is_on_one_host =
      environment_has("LOCAL_WORLD_SIZE")
          ? text_in("LOCAL_WORLD_SIZE") == text_in("WORLD_SIZE")
          : master == "localhost" || master == "::1" || master.starts_with("127.");
  LaunchedJob launch =
      store_launch("RANK", "WORLD_SIZE", {"TORCHELASTIC_RUN_ID", "MASTER_PORT"}, is_on_one_host);
  // Each host counts its own restarts, so the count cannot be part of a shared folder's name.
  launch.job += ' ' + sign_of("TORCHELASTIC_RESTART_COUNT");
  return launch;
}

LaunchedJob slurm_launch() {
  return store_launch("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", {"SLURM_JOB_ID", "SLURM_STEP_ID"},
                      number_in("SLURM_STEP_NUM_NODES") == 1);
}

}  // namespace

bool environment_has(const char* name) { return !text_in(name).empty(); }

std::string secret_in_environment() { return std::string(text_in("RONDO_SECRET")); }

std::filesystem::path folder_in_environment() { return folder_of_job(text_in("RONDO_JOB")); }

// Launchers nest, and each passes on the variables of those around it, so the innermost comes
// first.
std::optional<LaunchedJob> find_launch() {
  if (environment_has("RONDO_PROCESSES") || environment_has("RONDO_PROCESS")) return own_launch();
  const bool has_torch = environment_has("RANK") && number_in("WORLD_SIZE") > 1;
  if (has_torch && environment_has("TORCHELASTIC_RUN_ID")) return torch_launch();
  // SLURM_NTASKS would not do: a batch script has it too, and runs once.
  const bool has_slurm = number_in("SLURM_STEP_NUM_TASKS") > 1;
  const bool has_store = environment_has("RONDO_STORE");

  // Open MPI's; that of MPICH, Intel MPI and Slurm's PMI-2; and MVAPICH's.
  bool has_mpi_size = false;
  for (const char* size : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE"}) {
    if (has_mpi_size || !environment_has(size)) continue;
    has_mpi_size = true;
    if (number_in(size) < 2) continue;
    if (has_store && size == std::string_view("PMI_SIZE") && environment_has("PMI_RANK"))
      return store_launch("PMI_RANK", size, {"SLURM_JOB_ID", "SLURM_STEP_ID"}, false);
    return mpi_launch(size, number_in(size));
  }
  // Slurm may serve PMIx whether or not it is asked to.
  if (!has_mpi_size && !(has_store && (has_torch || has_slurm))) {
    if (environment_has("PMIX_RANK")) return mpi_launch("PMIX_RANK", number_in("PMIX_RANK") + 1);
    if (number_in("PMI_RANK") > 0) return mpi_launch("PMI_RANK", number_in("PMI_RANK") + 1);
  }
  if (has_torch) return torch_launch();
  if (has_mpi_size) return std::nullopt;
  if (has_slurm) return slurm_launch();
  if (number_in("SLURM_PROCID") > 0) return LaunchedJob{.sign = sign_of("SLURM_PROCID")};
  return std::nullopt;
}

}  // namespace rondo
