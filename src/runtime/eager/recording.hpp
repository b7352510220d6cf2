// Eager calls as the nodes of a graph, and that graph once it is planned. A single call, a traced
// function and a gradient tape all go through here, which is why they give the same bits.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "rondo/graph.hpp"
#include "runtime/eager/call_view.hpp"
#include "runtime/eager/direct_call.hpp"
#include "runtime/eager/value_data.hpp"

namespace rondo {

/// Adds the call to a hash that says which calls in other processes these meet: those of the same
/// op and key, or without a key those of the same op and source line.
std::uint64_t site_after(std::uint64_t earlier, const OpCall& call) noexcept;

class Recording {
 public:
  Recording(Engine& engine, std::string name);

  /// Adds an `Input` that stands for the value.
  ValueRef add_input(const Value& value);
  /// Gives the call's results, or throws with its source line.
  std::vector<ValueRef> add_call(const OpCall& call, std::vector<ValueRef> inputs,
                                 std::string name = {});

  [[nodiscard]] std::shared_ptr<const Form> form_of(const ValueRef& value) const;
  [[nodiscard]] GraphBuilder& builder() noexcept { return builder_; }

 private:
  friend class PlannedCall;

  Engine& engine_;
  GraphBuilder builder_;
  std::vector<TensorType> feeds_;
  std::uint64_t site_ = 0;
};

/// Immutable, and safe from any thread.
class PlannedCall {
 public:
  /// If `earlier` differs only in its inputs' extents, the two come to share one plan.
  PlannedCall(Recording recording, std::span<const ValueRef> results,
              const PlannedCall* earlier = nullptr);

  /// For one that leaves each variable's value as it was. Call it before the first run.
  void keep_versions() noexcept;

  /// The inputs are unwrapped, and have the forms of the recording's.
  [[nodiscard]] CallResults run(Engine& engine, InputRefs inputs) const;
  [[nodiscard]] const Graph& graph() const noexcept { return graph_; }

 private:
  /// Starts a run, and adds the values that it is to give.
  void start(Engine& engine, InputRefs inputs, std::uint64_t step, CallResults& results) const;

  std::vector<std::shared_ptr<const Form>> results_;
  Graph graph_;
  /// `graph_`, or a graph whose Inputs take more shapes.
  Graph planned_;
  std::shared_ptr<const Binding> binding_;
  /// Null unless it can do without a run.
  std::unique_ptr<const DirectCall> direct_;
  std::uint64_t site_;
  bool has_seed_;
};

/// The value's elements on the same devices, in memory that the host may write to.
Value apart_from_state(const Value& unwrapped);

}  // namespace rondo
