// What a transport is given, to connect this process with some of its job's others.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "cluster/network.hpp"

namespace rondo {

struct Peers {
  std::size_t process = 0;
  std::size_t processes = 1;
  /// The processes that this transport carries to, in ascending order, without this process.
  std::vector<std::size_t> reached;
  /// A peer that presents another is not let in. Its length is the same for every job.
  std::string secret;
  /// How long the peers may take to come.
  double seconds = 0;
  /// Through the job's store. A process tells each name once. Asking waits for that, and throws if
  /// the process does not come in time. Neither outlives the transport's joining.
  std::function<void(const std::string& name, const std::string& value)> tell;
  std::function<std::string(std::size_t process, const std::string& name)> ask;
  /// Throws if another process has given up. A transport calls it now and then while it waits.
  std::function<void()> check_others = [] {};
};

/// For peers on this host. Each of them makes this call too.
std::unique_ptr<Network> join_shared_memory(const Peers& peers);
/// For peers on other hosts. Each of them makes this call too.
std::unique_ptr<Network> join_ucx(const Peers& peers);

/// What the module for peers on other hosts exports, as `rondo_ucx_module`.
struct UcxModule {
  /// `interface_version` and `rondo_version` stay the first two members for ever.
  std::uint32_t interface_version = 3;
  const char* rondo_version = nullptr;
  std::unique_ptr<Network> (*join)(const Peers& peers, MpiModule::Fail fail) = nullptr;
};

}  // namespace rondo
