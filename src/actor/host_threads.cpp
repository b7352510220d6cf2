#include "actor/host_threads.hpp"

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "actor/own_threads.hpp"

namespace rondo {

std::vector<pid_t> host_threads() {
  // A thread that has been joined is still listed for a moment, with PF_EXITING among its flags.
  constexpr unsigned long exiting = 0x4;
  std::vector<pid_t> threads;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    // As `id (name) state parent group session terminal foreground flags`.
    std::string line;
    if (!std::getline(std::ifstream(task.path() / "stat"), line, '\0')) continue;
    std::istringstream fields(line.substr(line.rfind(')') + 1));
    std::string flags;
    for (int field = 0; field < 7; ++field) fields >> flags;
    const bool is_own = line.substr(line.find('(') + 1).starts_with(own_thread_prefix);
    if (!is_own && (std::stoul(flags) & exiting) == 0) threads.push_back(std::stoi(line));
  }
  return threads;
}

}  // namespace rondo
