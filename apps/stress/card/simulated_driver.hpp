// Cards that are host memory. What is queued runs late, and in any order that streams and events
// allow; memory is poisoned where a stream allocates it and where it frees it. So a missing event
// gives wrong data. The product never offers these.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "gpu/card.hpp"

namespace rondo::stress {

struct SimulatedMachine {
  int cards = 1;
  bool cards_are_peers = true;
  bool peers_reach_loans = true;
  std::size_t memory_bytes = std::size_t{4} << 30;
  /// CUDA does not say whether a wait for the event of a card that has failed ever ends.
  bool waits_outlast_faults = false;
  /// A planted fault, for testing the tests.
  bool ignores_waits = false;
  /// A planted fault: every kernel goes straight through its barrier of this number, from 0.
  std::optional<int> skipped_barrier{};
};

/// Safe from any thread. Work runs only in `step`, or where the host waits for it.
class SimulatedDriver : public Driver {
 public:
  /// `on_work` is called when there is work and the last `step` found none.
  static std::shared_ptr<SimulatedDriver> make(std::uint64_t seed, const SimulatedMachine& machine,
                                               CudaModule::Fail fail,
                                               std::function<void()> on_work = {});

  /// Runs the next piece of work of some stream. False if none can run.
  virtual bool step() = 0;

  /// From now on the card runs nothing, and its calls fail.
  virtual void break_card(int card) = 0;
  /// The next `count` polls, notices and host waits fail, and leave their cards sound. Gives how
  /// many were left of the last count.
  virtual std::size_t refuse_calls(std::size_t count) = 0;

  /// Blocks of card and pinned memory, streams, events and graphs that have not been given back.
  [[nodiscard]] virtual std::size_t leftovers() = 0;

  struct Counts {
    /// Launches in graphs too, but none that only copies to or from the host.
    std::size_t launches = 0;
    std::size_t captures = 0;
    std::size_t graph_launches = 0;
    /// Launches outside graphs, and copies.
    std::size_t single_commands = 0;
    /// Of the card's memory, and of pinned memory.
    std::size_t allocations = 0;
    std::size_t notices = 0;
    std::size_t bytes_to_cards = 0;
    std::size_t bytes_from_cards = 0;
    std::size_t bytes_between_cards = 0;
    std::size_t host_waits = 0;
    /// `kernel_bytes` and `most_barriers` count kernels only once they have run; see `Executed`.
    std::size_t kernel_bytes = 0;
    int most_barriers = 0;
  };
  /// Of what has been queued.
  [[nodiscard]] virtual Counts counts() = 0;
};

/// A simulated driver with a thread that steps it.
std::shared_ptr<SimulatedDriver> make_threaded_driver(std::uint64_t seed,
                                                      const SimulatedMachine& machine,
                                                      CudaModule::Fail fail);

}  // namespace rondo::stress
