// What a tape knows of how its values were computed, laid out so that a gradient need look only at
// the calls that concern it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "rondo/graph.hpp"
#include "runtime/eager/call_log.hpp"

namespace rondo {

struct TapeEntry {
  OpCall call;
  /// What the call's source line points to.
  std::string file;
  Values results;
  /// For an op that gives its variable's value.
  std::optional<VariableVersion> version;
};

/// The place of each value that the tape saw. Where a handler is both inside and outside the tape,
/// that sees one value wrapped and unwrapped.
class KnownValues {
 public:
  /// A handler may answer with a value that is known, which then keeps its place.
  void add(const Value& value, const ValueRef& place);
  [[nodiscard]] const ValueRef* find_itself(const Value& value) const;
  [[nodiscard]] const ValueRef* find(const Value& value) const;

 private:
  std::unordered_map<const ValueData*, ValueRef> places_;
  std::unordered_map<const ValueData*, const ValueData*> wrappers_;
};

/// Steps come after their inputs, and a ValueRef here names a step and one of its results.
class TapeHistory {
 public:
  struct Result {
    /// The value may hold nothing if only unrecorded calls had it.
    Value value;
    std::optional<VariableVersion> version;
  };

  struct Step {
    /// Null for a value from outside, and for a call that the tape did not record.
    const TapeEntry* entry = nullptr;
    /// The inputs through which a gradient may pass have a step; `StopGradient` has none.
    std::vector<ValueRef> inputs;
    std::vector<Result> results;
    const std::string* key = nullptr;
    /// For `AssignAdd` and `AssignSub`, the version that they add to.
    std::optional<VariableVersion> updated;
    /// Whether a gradient has ever been asked by one of its results.
    bool is_watched = false;
    /// False only if it depends on nothing that is watched.
    bool may_vary = true;
  };

  /// The entries and the log must outlive it. It leaves out the calls of other runtimes.
  TapeHistory(std::weak_ptr<Engine> engine, const std::deque<TapeEntry>& entries,
              const CallLog& log)
      : engine_(std::move(engine)), entries_(entries), log_(log) {}

  [[nodiscard]] bool is_of(const Value& value) const;
  /// Takes in the entries that are new, and throws if none had the value or read its variable.
  ValueRef place_of(Value value, std::string_view role, const SourceLine& source);
  /// Brings `may_vary` up to date, for gradients by these values too.
  void watch(std::span<const ValueRef> values);

  [[nodiscard]] const Step& operator[](std::size_t step) const { return steps_[step]; }
  [[nodiscard]] const Result& operator[](const ValueRef& place) const {
    return steps_[place.node].results[place.result];
  }

  /// The first step that has this version or a later one of its variable.
  [[nodiscard]] std::size_t first_step_from(const VariableVersion& version) const;
  [[nodiscard]] bool has_version_before(const VariableVersion& version) const;
  /// The last `Assign` before that version, if the tape recorded it.
  [[nodiscard]] std::optional<std::size_t> assignment_of(const VariableVersion& version) const;
  /// The steps that meet others under each key, in order.
  [[nodiscard]] const std::map<std::string, std::vector<std::size_t>>& keyed() const noexcept {
    return keyed_;
  }

 private:
  void add_entry(const TapeEntry& entry, Engine& engine);
  ValueRef add_value(const Value& value);
  void add_unrecorded_calls(std::uint64_t serial);
  ValueRef place_of_serial(std::uint64_t serial, const std::optional<VariableVersion>& version);
  void set_version(const ValueRef& place, const std::optional<VariableVersion>& version);

  std::weak_ptr<Engine> engine_;
  const std::deque<TapeEntry>& entries_;
  const CallLog& log_;
  std::size_t entries_added_ = 0;
  std::deque<Step> steps_;
  KnownValues known_;
  std::unordered_map<std::uint64_t, ValueRef> serials_;
  std::map<VariableVersion, std::size_t> first_steps_;
  /// By variable, and number of assignments.
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::size_t> assignments_;
  std::map<std::string, std::vector<std::size_t>> keyed_;
  std::unordered_set<std::uint64_t> watched_variables_;
  /// The steps before this one have their `may_vary`.
  std::size_t judged_ = 0;
};

}  // namespace rondo
