#include "runtime/eager/tape_paths.hpp"

#include <algorithm>
#include <vector>

#include "core/fail.hpp"
#include "runtime/eager/chain.hpp"

namespace rondo {
namespace {

class PathFinder {
 public:
  PathFinder(const TapeHistory& history, const ValueRef& loss, std::span<const ValueRef> by,
             const SourceLine& source)
      : history_(history), loss_(loss), by_(by.begin(), by.end()), source_(source) {
    first_ = loss.node + 1;
    for (const ValueRef& value : by) {
      first_ = std::min(first_, value.node);
      const std::optional<VariableVersion>& version = history[value].version;
      if (!version) continue;
      paths_.versions.insert(*version);
      first_ = std::min(first_, is_too_late(*version) ? 0 : history.first_step_from(*version));
    }
    // A call may be made before the one that it meets.
    const std::size_t first_varied = first_;
    for (const auto& [key, steps] : history.keyed()) {
      const auto later = std::ranges::lower_bound(steps, first_varied);
      if (later != steps.begin() && later != steps.end()) first_ = std::min(first_, later[-1]);
    }
  }

  TapePaths find() && {
    for (pending_.push_back(loss_); !pending_.empty();) {
      const ValueRef next = pending_.back();
      pending_.pop_back();
      reach(next);
    }
    for (const std::size_t step : ancestors_) judge(step);
    for (const std::size_t step : assignments_) {
      if (varying_.contains(step) || is_varied(history_[step].inputs[0])) refuse_other_version();
    }
    return std::move(paths_);
  }

 private:
  // Whether the variable took this value only after the loss had been computed.
  [[nodiscard]] bool is_too_late(const VariableVersion& version) const {
    return history_.has_version_before(version) && history_.first_step_from(version) > loss_.node;
  }

  void reach(const ValueRef& place) {
    const TapeHistory::Step& step = history_[place.node];
    const TapeHistory::Result& result = history_[place];
    if (result.value.has_value() && !is_float(result.value.type().dtype)) return;
    // The gradient of an Assign's own result is that of its input.
    if (result.version && (step.entry == nullptr || step.inputs.empty() || step.updated))
      check_version(*result.version, step.updated.value_or(*result.version));
    open(place.node);
  }

  void open(std::size_t index) {
    const TapeHistory::Step& step = history_[index];
    if (index < first_ || !step.may_vary || !ancestors_.insert(index).second) return;
    pending_.insert(pending_.end(), step.inputs.begin(), step.inputs.end());
    if (step.key == nullptr || !keys_.insert(*step.key).second) return;
    const std::vector<std::size_t>& partners = history_.keyed().at(*step.key);
    std::for_each(std::ranges::lower_bound(partners, first_), partners.end(),
                  [&](std::size_t partner) { open(partner); });
  }

  // The loss depends on `given`, which is `read` or an update of that.
  void check_version(const VariableVersion& given, const VariableVersion& read) {
    const std::set<VariableVersion>& varied = paths_.versions;
    if (varied.contains(given) || varied.contains(read)) return;
    const auto later = varied.upper_bound(read);
    if (later != varied.end() && later->variable == read.variable && is_too_late(*later))
      refuse_other_version();
    if (later == varied.begin() || std::prev(later)->variable != read.variable) return;
    if (std::prev(later)->assignments == read.assignments) refuse_other_version();
    if (const std::optional<std::size_t> assignment = history_.assignment_of(read)) {
      assignments_.insert(*assignment);
      open(*assignment);
    }
  }

  [[nodiscard]] bool is_varied(const std::optional<VariableVersion>& version) const {
    return version && paths_.versions.contains(*version);
  }
  [[nodiscard]] bool is_varied(const ValueRef& place) const {
    return by_.contains(place) || is_varied(history_[place].version);
  }

  void judge(std::size_t index) {
    const TapeHistory::Step& step = history_[index];
    const auto varies = [&](const ValueRef& input) {
      return is_varied(input) || varying_.contains(input.node);
    };
    const auto is_on_path = [&](const ValueRef& input) {
      return paths_.steps.contains(input.node);
    };
    if (is_varied(step.updated) || std::ranges::any_of(step.inputs, varies)) {
      if (step.entry == nullptr) {
        refuse(
            "{}: the loss depends on a value to vary through a call that the tape did not see, on "
            "another thread or in a callback; make that call on the tape's thread, or pass its "
            "result through stop_gradient",
            to_string(source_));
      }
      varying_.insert(index);
      paths_.steps.insert(index);
    } else if (step.entry != nullptr &&
               (step.key != nullptr || std::ranges::any_of(step.inputs, is_on_path))) {
      // The graph's rules tell whether a gradient would have to pass through the key.
      paths_.steps.insert(index);
    }
  }

  [[noreturn]] void refuse_other_version() const {
    refuse(
        "{}: a value to vary is a variable's, but the loss reads that variable on the other side "
        "of an update; vary the value that the loss read too, or pass it through stop_gradient",
        to_string(source_));
  }

  const TapeHistory& history_;
  ValueRef loss_;
  std::set<ValueRef> by_;
  const SourceLine& source_;
  /// No step before this one depends on a value to vary.
  std::size_t first_ = 0;
  std::vector<ValueRef> pending_;
  std::set<std::size_t> ancestors_;
  std::set<std::string_view> keys_;
  /// The steps that wrote a value which the loss reads, after a value to vary.
  std::set<std::size_t> assignments_;
  std::set<std::size_t> varying_;
  TapePaths paths_;
};

}  // namespace

TapePaths find_paths(const TapeHistory& history, const ValueRef& loss, std::span<const ValueRef> by,
                     const SourceLine& source) {
  return PathFinder(history, loss, by, source).find();
}

}  // namespace rondo
