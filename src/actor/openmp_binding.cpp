#include "actor/openmp_binding.hpp"

#include <dlfcn.h>
#include <link.h>
#include <oneapi/dnnl/dnnl.h>

#include <string_view>
#include <vector>

// <omp.h> belongs to a compiler, so a tool such as clang-tidy may lack the one that the build uses.
extern "C" {
int omp_get_num_places() noexcept;
int omp_get_num_procs() noexcept;
int omp_get_place_num_procs(int place) noexcept;
void omp_get_place_proc_ids(int place, int* cores) noexcept;
}

namespace rondo {
namespace {

CoreSet cores_of_place(int place) {
  std::vector<int> numbers(static_cast<std::size_t>(omp_get_place_num_procs(place)));
  omp_get_place_proc_ids(place, numbers.data());
  CoreSet cores;
  for (const int number : numbers) cores.add(static_cast<std::size_t>(number));
  return cores;
}

// OpenMP tells only how many there were. Either that is all that the thread can have, or a launcher
// chose some, and the places are then those or among those.
CoreSet cores_before_binding() {
  const CoreSet now = CoreSet::of_thread();
  CoreSet::all().bind_this_thread();
  const CoreSet possible = CoreSet::of_thread();
  now.bind_this_thread();
  if (possible.size() == static_cast<std::size_t>(omp_get_num_procs())) return possible;
  CoreSet places;
  for (int place = 0; place < omp_get_num_places(); ++place) places.add(cores_of_place(place));
  return places;
}

template <class Function>
const link_map* library_of(Function* function) {
  Dl_info ignored{};
  void* library = nullptr;
  dladdr1(reinterpret_cast<void*>(function), &ignored, &library, RTLD_DL_LINKMAP);
  return static_cast<const link_map*>(library);
}

bool links_openmp(const link_map& library) {
  ElfW(Addr) names = 0;
  for (const ElfW(Dyn)* entry = library.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) names = entry->d_un.d_ptr;
  }
  // The loader leaves a table that it cannot write to as it was in the file.
  if (names < library.l_addr) names += library.l_addr;
  for (const ElfW(Dyn)* entry = library.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag != DT_NEEDED) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the format gives addresses as numbers
    const std::string_view name = reinterpret_cast<const char*>(names + entry->d_un.d_val);
    if (name.starts_with("libgomp") || name.starts_with("libomp") || name.starts_with("libiomp"))
      return true;
  }
  return false;
}

bool host_uses_openmp() {
  const link_map* const own = library_of(&cores_of_place);
  const link_map* const onednn = library_of(&dnnl_sgemm);
  const link_map* library = own;
  while (library != nullptr && library->l_prev != nullptr) library = library->l_prev;
  for (; library != nullptr; library = library->l_next) {
    if (library != own && library != onednn && links_openmp(*library)) return true;
  }
  return false;
}

std::optional<OpenMpBinding> undo_binding() {
  if (omp_get_num_places() == 0) return std::nullopt;
  const OpenMpBinding binding{.bound = cores_of_place(0), .before = cores_before_binding()};
  if (host_uses_openmp()) return binding;
  if (CoreSet::of_thread() == binding.bound) binding.before.bind_this_thread();
  return std::nullopt;
}

// Before the host's own code can start a thread, or TBB count the cores.
[[gnu::constructor]] void undo_binding_at_load() { openmp_binding(); }

}  // namespace

const std::optional<OpenMpBinding>& openmp_binding() {
  static const std::optional<OpenMpBinding> binding = undo_binding();
  return binding;
}

}  // namespace rondo
