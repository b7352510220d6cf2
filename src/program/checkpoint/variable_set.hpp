// The variables of a checkpoint, and the moving of their values out of a runtime and back in. That
// is done by runs, which take their turns, reach any device, and report a variable that is spoilt.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "program/checkpoint/checkpoint_file.hpp"
#include "rondo/runtime.hpp"
#include "rondo/variable.hpp"

namespace rondo {

/// The runtime must outlive it.
class VariableSet {
 public:
  explicit VariableSet(Runtime& runtime) : runtime_(runtime) {}

  /// Throws `invalid_argument` if another variable has that name.
  void add(std::string_view name, const Variable& variable);

  /// Of the names, dtypes and devices.
  [[nodiscard]] std::uint64_t fingerprint() const;

  /// Blocks until the ordered runs that have been started are past these variables. Which of them
  /// have a value is looked up outside their turns, so the calls below need that.
  void await_turns() const;

  /// A tensor for each member, which is empty unless this process has a value for it.
  [[nodiscard]] Future<SavedVariables> collect();
  /// Leaves one copy of each variable that `saved` says is replicated, unless its members' kinds of
  /// hardware differ, and so may round differently.
  void drop_replicas(SavedVariables& saved) const;

  /// Throws `failed_precondition` unless `saved` has just these variables, and each fits.
  void check(const SavedVariables& saved) const;
  /// For variables of that file which have passed `check`: reads this process's copies.
  void load(CheckpointFile& file, SavedVariables& saved) const;
  /// `saved` has this process's copies, and stand-ins for the rest. The variables that it lacks are
  /// left alone.
  [[nodiscard]] Future<void> restore(const SavedVariables& saved) const;

 private:
  [[nodiscard]] bool is_here(Device device) const {
    return runtime_.process_of(device) == runtime_.process();
  }
  [[nodiscard]] Copies load_copies(CheckpointFile& file, const std::string& name,
                                   const SavedVariable& stored) const;
  [[nodiscard]] Copies load_resharded(CheckpointFile& file, const std::string& name) const;

  Runtime& runtime_;
  std::map<std::string, Variable> variables_;
  /// The graph of the latest `collect`, which is planned already, and what it reads.
  std::optional<Graph> reading_;
  std::vector<std::string> read_;
};

}  // namespace rondo
