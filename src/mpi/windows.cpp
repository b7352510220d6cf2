#include "mpi/windows.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <string>

#include "cluster/host_identity.hpp"
#include "cluster/network.hpp"
#include "core/descriptor.hpp"
#include "core/hash.hpp"

namespace rondo::mpi {
namespace {

// Where a process's file is. Its descriptor is negative if it has none.
struct WindowAddress {
  std::uint64_t host = 0;
  pid_t id = 0;
  int descriptor = -1;
  dev_t device = 0;
  ino_t inode = 0;

  [[nodiscard]] bool is_of(const struct stat& file) const noexcept {
    return file.st_dev == device && file.st_ino == inode;
  }
};

Descriptor make_window_file() {
  // Growing a file past this limit would raise a signal.
  rlimit longest{};
  if (getrlimit(RLIMIT_FSIZE, &longest) != 0 || longest.rlim_cur < Network::window_bytes)
    return Descriptor();
  Descriptor file(memfd_create("rondo", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  // A process that touched memory which had been cut off would get a signal too, hence the seal.
  const bool is_made = file.is_open() && fchmod(file.number(), S_IRUSR | S_IWUSR) == 0 &&
                       ftruncate(file.number(), Network::window_bytes) == 0 &&
                       fcntl(file.number(), F_ADD_SEALS, F_SEAL_SHRINK) == 0;
  return is_made ? std::move(file) : Descriptor();
}

WindowAddress address_of(const Descriptor& file) {
  WindowAddress address{.host = hash_text(host_identity()), .id = getpid()};
  if (struct stat facts = {}; file.is_open() && fstat(file.number(), &facts) == 0) {
    address.descriptor = file.number();
    address.device = facts.st_dev;
    address.inode = facts.st_ino;
  }
  return address;
}

// The path may lead to another file, if the process has died or /proc is another namespace's. That
// is looked for before opening, which is not harmless for every file, and again after.
Window map_window(const WindowAddress& address) {
  const std::string path =
      "/proc/" + std::to_string(address.id) + "/fd/" + std::to_string(address.descriptor);
  struct stat facts = {};
  if (stat(path.c_str(), &facts) != 0 || !address.is_of(facts)) return nullptr;
  const Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!file.is_open() || fstat(file.number(), &facts) != 0 || !address.is_of(facts)) return nullptr;
  void* const mapped =
      mmap(nullptr, Network::window_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.number(), 0);
  return Window(mapped == MAP_FAILED ? nullptr : static_cast<std::byte*>(mapped));
}

}  // namespace

void Unmap::operator()(std::byte* window) const noexcept { munmap(window, Network::window_bytes); }

std::vector<Window> share_windows(const Start& start) {
  const Descriptor file = make_window_file();
  const std::vector<WindowAddress> addresses = start.gather(address_of(file));
  std::vector<std::size_t> here;
  for (std::size_t process = 0; process < addresses.size(); ++process) {
    if (addresses[process].host == addresses[start.process()].host) here.push_back(process);
  }
  std::vector<Window> windows(addresses.size());
  bool has_all = here.size() > 1;
  for (std::size_t place = 0; has_all && place < here.size(); ++place) {
    windows[here[place]] = map_window(addresses[here[place]]);
    has_all = windows[here[place]] != nullptr;
  }
  // This step also keeps the file open until every process has looked for it.
  const std::vector<std::uint8_t> have_all = start.gather(static_cast<std::uint8_t>(has_all));
  if (std::ranges::any_of(here, [&](std::size_t process) { return have_all[process] == 0; }))
    return std::vector<Window>(addresses.size());
  return windows;
}

}  // namespace rondo::mpi
