#include "runtime/eager/eager.hpp"

#include <algorithm>
#include <iterator>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "core/variable_lifetime.hpp"
#include "runtime/eager/call_key.hpp"
#include "runtime/eager/recording.hpp"
#include "runtime/eager/tracer.hpp"
#include "runtime/engine.hpp"

namespace rondo {

struct CachedCall {
  CallKey key;
  PlannedCall planned;
};

namespace {

PlannedCall plan(Engine& engine, const OpCall& call) {
  Recording recording(engine, call.op);
  std::vector<ValueRef> inputs;
  inputs.reserve(call.inputs.size());
  for (const Value& input : call.inputs) inputs.push_back(recording.add_input(input));
  const std::vector<ValueRef> results = recording.add_call(call, std::move(inputs));
  return {std::move(recording), results};
}

// A cached plan outlives the call, and must not keep a variable that the host has dropped.
OpCall with_unheld_variables(OpCall call) {
  for (const auto& [name, attribute] : call.attributes) {
    if (const auto* const variable = std::get_if<Variable>(&attribute))
      call.attributes.set(name, VariableLifetime::unheld(*variable));
  }
  return call;
}

// What the call's graph would have told, as far as its arguments do.
CallOutline outline_of(Engine& engine, const OpCall& call) {
  CallOutline outline;
  std::vector<Device> devices;
  const auto add = [&](const Placement& placement) {
    std::ranges::copy_if(placement.devices(), std::back_inserter(devices),
                         [&](Device each) { return engine.devices().rank_of(each).has_value(); });
  };
  if (call.placement) add(*call.placement);
  for (const Value& input : call.inputs) add(input.placement());
  if (const auto* const variable = call.attributes.find<Variable>("variable")) {
    if (!call.placement) add(variable->options().placement);
    outline.variables.push_back({.variable = variable,
                                 .record = &engine.variables().record_of(*variable),
                                 .is_written = !call.inputs.empty()});
  }
  outline.span(engine.spread().processes_of(devices));
  return outline;
}

// The other processes may have made the call, and must not meet this one's next in its place.
PlannedCall plan_or_forfeit(Engine& engine, const OpCall& call) try {
  return plan(engine, call);
} catch (...) {
  if (engine.spread().processes() > 1)
    engine.forfeit_call(outline_of(engine, call), site_after(0, call), caught_status());
  throw;
}

[[gnu::noinline]] CallResults execute_uncached(Engine& engine, const CallView& call) {
  return plan_or_forfeit(engine, call.copy()).run(engine, call.inputs);
}

bool uses(const PlannedCall& planned, const VariableOptions* variable) {
  const auto is_it = [&](const Attributes::Entry& entry) {
    const auto* const each = std::get_if<Variable>(&entry.second);
    return each != nullptr && &each->options() == variable;
  };
  return std::ranges::any_of(GraphData::of(planned.graph())->nodes.back().attributes, is_it);
}

}  // namespace

// A runtime that makes no eager call never pays for it.
const OpRegistry& Eager::registry() {
  std::call_once(registry_made_, [&] {
    if (!registry_) registry_ = OpRegistry::builtin();
  });
  return *registry_;
}

bool Eager::stops_gradient(std::string_view op) {
  return std::ranges::any_of(registry().ops(), [&](const auto& each) {
    return each->stops_gradient && equal_in_any_case(each->name, op);
  });
}

CallResults Eager::execute(Engine& engine, const CallView& call) {
  const std::optional<std::uint64_t> hash = CallKey::hash_of(call);
  if (!hash) return execute_uncached(engine, call);

  std::shared_ptr<const CachedCall> cached =
      calls_.find(*hash, [&](const CachedCall& each) { return each.key.matches(call); });
  if (!cached) cached = plan_and_cache(engine, call, *hash);
  return cached->planned.run(engine, call.inputs);
}

[[gnu::noinline]] std::shared_ptr<const CachedCall> Eager::plan_and_cache(Engine& engine,
                                                                          const CallView& call,
                                                                          std::uint64_t hash) {
  auto cached = std::make_shared<const CachedCall>(
      CachedCall{CallKey(call), plan_or_forfeit(engine, with_unheld_variables(call.copy()))});
  watch_variables(engine, call.attributes);
  calls_.insert(hash, cached);
  return cached;
}

void Eager::watch_variables(Engine& engine, const Attributes& attributes) {
  for (const auto& [name, attribute] : attributes) {
    const auto* const variable = std::get_if<Variable>(&attribute);
    if (const auto notice =
            variable != nullptr ? VariableLifetime::on_last_held(*variable) : nullptr)
      notice->watch(engine.weak_from_this(), [this, key = &variable->options()] { forget(key); });
  }
}

void Eager::forget(const VariableOptions* variable) noexcept {
  calls_.erase_if([&](const CachedCall& cached) { return uses(cached.planned, variable); });
}

void Eager::add_function(const std::string& name, Function function) {
  const std::lock_guard lock(mutex_);
  if (functions_.contains(name))
    refuse("there is a function \"{}\" already; remove it first", name);
  functions_.emplace(name, std::move(function));
  name_watches_.erase(name);
}

Eager::Functions::iterator Eager::named(const std::string& name) {
  const auto found = functions_.find(name);
  if (found != functions_.end()) return found;
  NearestName nearest(name);
  for (const auto& [known, function] : functions_) nearest.offer(known);
  fail(Code::not_found, "there is no function \"{}\"{}", name, nearest.suggestion());
}

Function Eager::find_function(const std::string& name) {
  const std::lock_guard lock(mutex_);
  // A trace that has nested it outlasts its removal, but not another function of its name.
  const auto found = named(name);
  if (Tracer::current() != nullptr) name_watches_[name].note_use();
  const UsingFrames untraced(nullptr);
  return found->second;
}

void Eager::remove_function(const std::string& name) {
  Functions::node_type removed;
  const std::lock_guard lock(mutex_);
  removed = functions_.extract(named(name));
}

void Eager::close() noexcept {
  calls_.clear();
  Functions functions;
  const std::lock_guard lock(mutex_);
  functions.swap(functions_);
}

}  // namespace rondo
