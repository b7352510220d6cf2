// A host that knows nothing of Rondo loads the plug-in, calls it and unloads it, many times.
#include <dlfcn.h>

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <thread>

namespace {

void require(bool holds, const std::string& failure) {
  if (!holds) throw std::runtime_error(failure);
}

bool is_mapped(const std::string& path) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.ends_with(path)) return true;
  }
  return false;
}

std::int64_t entries_in(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

void use_once(const std::string& path, std::int64_t devices) {
  void* const plugin = dlopen(path.c_str(), RTLD_NOW);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps a message for each thread.
  if (plugin == nullptr) throw std::runtime_error(dlerror());
  require(is_mapped(path), "the loaded plug-in is not in the memory map");
  const auto sum_ranks =
      reinterpret_cast<std::int64_t (*)(std::size_t)>(dlsym(plugin, "plugin_sum_ranks"));
  require(sum_ranks(devices) == devices * (devices - 1) / 2, "the sum is wrong");
  require(dlclose(plugin) == 0, "dlclose failed");
  require(!is_mapped(path), "the plug-in is still mapped");
}

}  // namespace

int main(int /*count*/, char** arguments) try {
  const std::string path = std::filesystem::canonical(arguments[1]);
  // TBB keeps up to a thread a core, a sanitizer has one, and a joined one may still be listed.
  const std::int64_t most_threads = std::thread::hardware_concurrency() + 4;
  const std::int64_t files = entries_in("/proc/self/fd");
  for (std::int64_t round = 0; round < 100 + 2 * most_threads; ++round) {
    use_once(path, 1 + round % 5);
  }
  require(entries_in("/proc/self/task") <= most_threads, "threads have leaked");
  require(entries_in("/proc/self/fd") == files, "files have leaked");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
