#include "runtime/eager/eager.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/holder.hpp"
#include "core/text.hpp"
#include "runtime/eager/recording.hpp"

namespace rondo {
namespace {

// Empty for a call that is not to be cached. The source line is in it because messages give that.
std::string key_of(const OpCall& call) {
  std::string key = fmt::format("{} {} {} {} {}{}", call.op.size(), call.source.file.size(),
                                call.source.line, call.inputs.size(), call.op, call.source.file);
  if (!append_key(key, call.attributes)) return {};
  for (const Value& input : call.inputs) append_key(key, *ValueData::of(input).form);
  if (call.placement) append_key(key, *call.placement);
  return key;
}

std::shared_ptr<const PlannedCall> plan(Engine& engine, const OpCall& call) {
  Recording recording(engine, call.op);
  std::vector<ValueRef> inputs;
  inputs.reserve(call.inputs.size());
  for (const Value& input : call.inputs) inputs.push_back(recording.add_input(input));
  const std::vector<ValueRef> results = recording.add_call(call, std::move(inputs));
  return std::make_shared<PlannedCall>(std::move(recording), results);
}

// A cached plan outlives the call, and must not keep the caller's memory on loan.
OpCall with_own_tensors(OpCall call) {
  Attributes own;
  for (auto [name, attribute] : call.attributes) {
    if (auto* const tensor = std::get_if<Tensor>(&attribute)) *tensor = copy_of(*tensor);
    if (auto* const tensors = std::get_if<Tensors>(&attribute))
      std::ranges::transform(*tensors, tensors->begin(), copy_of);
    own.set(name, std::move(attribute));
  }
  call.attributes = std::move(own);
  return call;
}

}  // namespace

// A runtime that makes no eager call never pays for it.
const OpRegistry& Eager::registry() {
  std::call_once(registry_made_, [&] {
    if (!registry_) registry_ = OpRegistry::builtin();
  });
  return *registry_;
}

Values Eager::execute(Engine& engine, const OpCall& call) {
  const std::string key = key_of(call);
  if (key.empty()) return plan(engine, call)->run(engine, call.inputs);

  std::shared_ptr<const PlannedCall> planned;
  // Dropping a plan may release the host's memory, which must not happen under the lock.
  Plans evicted;
  std::unique_lock lock(mutex_);
  if (const auto recent = recent_.find(key); recent != recent_.end()) {
    planned = recent->second;
  } else {
    if (const auto older = older_.find(key); older != older_.end()) planned = older->second;
    lock.unlock();
    if (!planned) planned = plan(engine, with_own_tensors(call));
    lock.lock();
    if (2 * recent_.size() >= most_planned_calls)
      evicted = std::exchange(older_, std::exchange(recent_, {}));
    recent_.emplace(key, planned);
  }
  lock.unlock();
  return planned->run(engine, call.inputs);
}

void Eager::add_function(const std::string& name, Function function) {
  const std::lock_guard lock(mutex_);
  if (functions_.contains(name))
    refuse("there is a function \"{}\" already; remove it first", name);
  functions_.emplace(name, std::move(function));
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
  return named(name)->second;
}

void Eager::remove_function(const std::string& name) {
  Functions::node_type removed;
  const std::lock_guard lock(mutex_);
  removed = functions_.extract(named(name));
}

void Eager::close() noexcept {
  Plans recent;
  Plans older;
  Functions functions;
  const std::lock_guard lock(mutex_);
  recent.swap(recent_);
  older.swap(older_);
  functions.swap(functions_);
}

}  // namespace rondo
