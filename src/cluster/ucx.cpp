// Loading the module for peers on other hosts.
#include <array>
#include <csignal>
#include <cstddef>

#include "cluster/peers.hpp"
#include "core/module.hpp"

namespace rondo {
namespace {

// As it is loaded, UCX takes over these signals, and gives the thread another stack for them.
class KeptSignalHandlers {
 public:
  KeptSignalHandlers() noexcept {
    sigaltstack(nullptr, &stack_);
    for (std::size_t index = 0; index < signals.size(); ++index)
      sigaction(signals[index], nullptr, &actions_[index]);
  }
  KeptSignalHandlers(const KeptSignalHandlers&) = delete;
  KeptSignalHandlers& operator=(const KeptSignalHandlers&) = delete;
  ~KeptSignalHandlers() {
    for (std::size_t index = 0; index < signals.size(); ++index)
      sigaction(signals[index], &actions_[index], nullptr);
    sigaltstack(&stack_, nullptr);
  }

 private:
  static constexpr std::array signals{SIGHUP, SIGILL, SIGSEGV, SIGBUS, SIGFPE};

  stack_t stack_{};
  std::array<struct sigaction, signals.size()> actions_{};
};

const UcxModule& load_ucx() {
  const KeptSignalHandlers kept;
  return load_module<UcxModule>("librondo_ucx.so", "rondo_ucx_module", "UCX");
}

}  // namespace

std::unique_ptr<Network> join_ucx(const Peers& peers) {
  static const UcxModule& module = load_ucx();
  return module.join(peers, [](Code code, const char* message) { throw Error(code, message); });
}

}  // namespace rondo
