#include "runtime/eager/tape_history.hpp"

#include <algorithm>
#include <limits>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "runtime/eager/tracer.hpp"
#include "runtime/engine.hpp"

namespace rondo {
namespace {

void check_equals_inner(const ValueData* outer, const ValueData* inner) {
  for (; outer != inner; outer = outer->inner()) {
    if (outer->equals_payload) continue;
    fail(Code::unimplemented,
         "the tape has seen both a handler's own form of a value and what that holds, and cannot "
         "tell how they are related; keep that handler wholly inside the tape, or outside it");
  }
}

}  // namespace

void KnownValues::add(const Value& value, const ValueRef& place) {
  const ValueData* const data = &ValueData::of(value);
  places_.try_emplace(data, place);
  for (const ValueData* inner = data->inner(); inner != nullptr; inner = inner->inner())
    wrappers_.try_emplace(inner, data);
}

const ValueRef* KnownValues::find_itself(const Value& value) const {
  const auto found = places_.find(&ValueData::of(value));
  return found != places_.end() ? &found->second : nullptr;
}

const ValueRef* KnownValues::find(const Value& value) const {
  if (const ValueRef* const place = find_itself(value)) return place;
  const ValueData* const data = &ValueData::of(value);
  if (const auto wrapper = wrappers_.find(data); wrapper != wrappers_.end()) {
    check_equals_inner(wrapper->second, data);
    return &places_.at(wrapper->second);
  }
  for (const ValueData* inner = data->inner(); inner != nullptr; inner = inner->inner()) {
    if (!places_.contains(inner)) continue;
    check_equals_inner(data, inner);
    return &places_.at(inner);
  }
  return nullptr;
}

bool TapeHistory::is_of(const Value& value) const {
  const std::weak_ptr<Engine>& other = ValueData::of(value).form->engine;
  return !engine_.owner_before(other) && !other.owner_before(engine_);
}

// A handler inside the tape may have wrapped what the tape saw, and make calls to copy it off.
ValueRef TapeHistory::place_of(Value value, std::string_view role, const SourceLine& source) {
  const std::shared_ptr<Engine> engine = engine_.lock();
  ValueData::of(value).check_belongs_to(*engine);
  for (;; value = copied_off(value)) {
    for (; entries_added_ < entries_.size(); ++entries_added_)
      add_entry(entries_[entries_added_], *engine);
    if (const ValueRef* const place = known_.find_itself(value)) return *place;
    Handler* const owner = ValueData::owner_of(value);
    if (owner == nullptr || dynamic_cast<Tracer*>(owner) != nullptr) break;
  }
  if (const ValueRef* const place = known_.find(value)) return *place;
  const std::optional<VariableVersion>& version = ValueData::of(value).version;
  if (!version || !first_steps_.contains(*version)) {
    refuse(
        "{}: {}, {}, was in no call that the tape saw; make the Tape before those calls, and on "
        "their thread",
        to_string(source), role, to_string(value.type()));
  }
  return add_value(value);
}

void TapeHistory::add_entry(const TapeEntry& entry, Engine& engine) {
  if (entry.results.empty() || !is_of(entry.results[0])) return;
  const OpCall& call = entry.call;
  Step step{.entry = &entry, .key = call.attributes.find<std::string>("key")};
  for (const Value& input : call.inputs) step.inputs.push_back(add_value(input));
  if (engine.eager().stops_gradient(call.op)) step.inputs.clear();
  for (const Value& result : entry.results) step.results.push_back({result});

  const std::size_t index = steps_.size();
  if (step.key != nullptr) keyed_[*step.key].push_back(index);
  if (entry.version) {
    const VariableAccess access = engine.eager().registry().find(call.op)->variable_access;
    if (access == VariableAccess::replaces)
      assignments_[{entry.version->variable, entry.version->assignments}] = index;
    if (access == VariableAccess::updates) {
      --step.updated.emplace(*entry.version).writes;
      first_steps_.try_emplace(*step.updated, index);
    }
  }
  steps_.push_back(std::move(step));
  set_version({index}, entry.version);
  for (std::size_t result = 0; result < entry.results.size(); ++result) {
    known_.add(entry.results[result], {index, result});
    serials_.try_emplace(CallLog::serial_of(entry.results[result]), ValueRef{index, result});
  }
}

ValueRef TapeHistory::add_value(const Value& value) {
  if (const ValueRef* const place = known_.find(value)) return *place;
  const std::uint64_t serial = CallLog::serial_of(value);
  add_unrecorded_calls(serial);
  ValueRef place = place_of_serial(serial, ValueData::of(value).version);
  // Two values of a handler's own may wrap the same one.
  if ((*this)[place].value.has_value()) {
    place = {steps_.size()};
    steps_.emplace_back().results.emplace_back();
  }
  steps_[place.node].results[place.result].value = value;
  known_.add(value, place);
  return place;
}

void TapeHistory::add_unrecorded_calls(std::uint64_t serial) {
  std::map<std::uint64_t, LoggedCall> calls;
  for (std::vector pending{serial}; !pending.empty();) {
    const std::uint64_t next = pending.back();
    pending.pop_back();
    const std::optional<LoggedCall> call =
        serials_.contains(next) ? std::nullopt : log_.maker_of(next);
    if (!call || !calls.try_emplace(call->first_result, *call).second) continue;
    for (const LoggedCall::Input& input : call->inputs) pending.push_back(input.serial);
  }
  for (const auto& [first, call] : calls) {
    Step step{.results = std::vector<Result>(call.result_count)};
    for (const LoggedCall::Input& input : call.inputs)
      step.inputs.push_back(place_of_serial(input.serial, input.version));
    for (std::size_t result = 0; result < call.result_count; ++result)
      serials_.try_emplace(first + result, ValueRef{steps_.size(), result});
    steps_.push_back(std::move(step));
  }
}

ValueRef TapeHistory::place_of_serial(std::uint64_t serial,
                                      const std::optional<VariableVersion>& version) {
  const auto [found, is_new] = serials_.try_emplace(serial, ValueRef{steps_.size()});
  if (is_new) steps_.emplace_back().results.emplace_back();
  set_version(found->second, version);
  return found->second;
}

void TapeHistory::set_version(const ValueRef& place,
                              const std::optional<VariableVersion>& version) {
  if (!version || (*this)[place].version) return;
  steps_[place.node].results[place.result].version = version;
  std::size_t& first = first_steps_.try_emplace(*version, place.node).first->second;
  first = std::min(first, place.node);
  judged_ = std::min(judged_, place.node);
}

void TapeHistory::watch(std::span<const ValueRef> values) {
  for (const ValueRef& place : values) {
    if (const std::optional<VariableVersion>& version = (*this)[place].version) {
      if (watched_variables_.insert(version->variable).second)
        judged_ = std::min(judged_, first_step_from({.variable = version->variable}));
    } else if (!std::exchange(steps_[place.node].is_watched, true)) {
      judged_ = std::min(judged_, place.node);
    }
  }
  const auto is_watched = [&](const Result& result) {
    return result.version && watched_variables_.contains(result.version->variable);
  };
  const auto may_vary = [&](const ValueRef& input) { return steps_[input.node].may_vary; };
  for (; judged_ < steps_.size(); ++judged_) {
    Step& step = steps_[judged_];
    step.may_vary = step.is_watched || step.key != nullptr ||
                    std::ranges::any_of(step.results, is_watched) ||
                    std::ranges::any_of(step.inputs, may_vary);
  }
}

std::size_t TapeHistory::first_step_from(const VariableVersion& version) const {
  std::size_t first = std::numeric_limits<std::size_t>::max();
  for (auto each = first_steps_.lower_bound(version);
       each != first_steps_.end() && each->first.variable == version.variable; ++each) {
    first = std::min(first, each->second);
  }
  return first;
}

bool TapeHistory::has_version_before(const VariableVersion& version) const {
  return first_steps_.lower_bound({.variable = version.variable}) !=
         first_steps_.lower_bound(version);
}

std::optional<std::size_t> TapeHistory::assignment_of(const VariableVersion& version) const {
  const auto found = assignments_.find({version.variable, version.assignments});
  return found != assignments_.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace rondo
