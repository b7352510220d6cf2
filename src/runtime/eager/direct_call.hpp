// Doing without a run. In the plan of most small calls, each kernel reads only the call's inputs
// and gives only its results, so nothing needs counting, ordering or waiting for. Once the inputs
// are ready, the caller's thread calls those kernels, which write into values that have no future.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/eager/call_view.hpp"
#include "runtime/eager/value_data.hpp"
#include "runtime/plan/binding.hpp"

namespace rondo {

/// Safe from any thread.
class DirectCall {
 public:
  static constexpr std::size_t most_inputs = 8;
  static constexpr std::size_t most_results = 7;

  /// Null unless the binding is brief and of that kind, and no profile or log would tell of its
  /// runs. The engine and the binding must outlast each use of it.
  static std::unique_ptr<const DirectCall> of(Engine& engine, const Binding& binding,
                                              std::span<const std::shared_ptr<const Form>> results);

  DirectCall(Engine& engine, const Binding& binding) noexcept;

  /// Adds the results, which are complete or have failed. Gives false, and does nothing, if this
  /// call needs a run after all: an input is pending, has failed or is on a card, or this thread
  /// may not compute now.
  [[nodiscard]] bool run(InputRefs inputs, std::uint64_t step, CallResults& results) const;

 private:
  /// A component of one of the call's inputs, or of one of its results.
  struct Part {
    Index value = 0;
    Index rank = 0;
  };
  struct Step {
    const Job* job = nullptr;
    std::array<Part, most_inputs> inputs;
    std::array<Part, most_results> results;
  };
  /// A result that is an input as it stands.
  struct Alias {
    Part input;
    Part result;
  };
  using Inputs = std::array<const ValueData*, most_inputs>;
  using Results = std::array<ValueData*, most_results>;

  /// Gives whether the plan is of the kind.
  [[nodiscard]] bool lay_out();
  /// A bit for each result that is provably equal on all members, given one for each such input.
  [[nodiscard]] unsigned equal_results(unsigned equal_inputs, std::size_t count) const;
  [[nodiscard]] unsigned prove(unsigned equal_inputs, std::size_t count) const;
  void call_kernels(const Inputs& inputs, std::uint64_t step, const Results& results) const;
  /// For kernels of the host's, which may not wait, and do not see the caller's handlers.
  void call_kernels_apart(const Inputs& inputs, std::uint64_t step, const Results& results) const;
  /// With the exception that is being handled.
  void fail_all(const Job& job, const Results& results) const;

  Engine& engine_;
  const Binding& binding_;
  const Plan& plan_;
  std::vector<std::shared_ptr<const Form>> forms_;
  std::vector<Step> steps_;
  std::vector<Alias> aliases_;
  /// Whether every kernel is Rondo's own, which neither waits nor calls an op.
  bool is_built_in_ = true;
  /// What `equal_results` has worked out, with the top bit set, or 0. Empty without a group.
  mutable std::vector<std::atomic<std::uint8_t>> proofs_;
};

}  // namespace rondo
