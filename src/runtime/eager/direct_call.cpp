#include "runtime/eager/direct_call.hpp"

#include <algorithm>
#include <optional>
#include <tuple>

#include "graph/inference.hpp"
#include "runtime/device/kernel_call.hpp"
#include "runtime/engine.hpp"

namespace rondo {
namespace {

constexpr unsigned is_proved = 1U << DirectCall::most_results;

bool is_ready_on_host(const ValueData& value) {
  // A premise is passed on only by a run; see lineage.hpp.
  if (value.lineage.premise != 0) return false;
  // Only a literal can be complete and on a card, and its members share one tensor.
  if (!value.source) return Buffer::residence_of(value.components[0]) == nullptr;
  const auto& source = *detail::FutureAccess::state(*value.source);
  return source.ready() && source.value &&
         std::ranges::none_of((*source.value)[value.output], [](const Component& part) {
           return Buffer::residence_of(part.tensor) != nullptr;
         });
}

bool is_built_in(const Node& node) {
  // Never destroyed, since threads may make calls while the process exits.
  static const OpRegistry& all = *new OpRegistry(OpRegistry::builtin());
  return std::ranges::count(all.ops(), node.op) > 0;
}

}  // namespace

std::unique_ptr<const DirectCall> DirectCall::of(
    Engine& engine, const Binding& binding, std::span<const std::shared_ptr<const Form>> results) {
  if (!binding.is_brief || binding.executable->plan.outline.processes.size() > 1 ||
      results.size() > most_results || engine.recorder() != nullptr ||
      engine.logger().wants(LogLevel::debug)) {
    return nullptr;
  }
  auto direct = std::make_unique<DirectCall>(engine, binding);
  direct->forms_.assign(results.begin(), results.end());
  if (!direct->lay_out()) return nullptr;
  return direct;
}

DirectCall::DirectCall(Engine& engine, const Binding& binding) noexcept
    : engine_(engine), binding_(binding), plan_(binding.executable->plan) {}

bool DirectCall::lay_out() {
  // An Input has a feed for each member.
  std::vector<Part> feeds;
  const std::vector<std::size_t>& nodes = plan_.written->feeds;
  Index inputs = 0;
  for (std::size_t feed = 0; feed < nodes.size(); ++feed) {
    const bool is_first = feed == 0 || nodes[feed] != nodes[feed - 1];
    feeds.push_back(is_first ? Part{inputs++, 0} : Part{inputs - 1, feeds.back().rank + 1});
  }
  if (inputs > most_inputs) return false;
  if (plan_.has_group) proofs_ = std::vector<std::atomic<std::uint8_t>>(std::size_t{1} << inputs);

  // By slot. Between CPUs, a transfer only passes its tensor on.
  std::vector<std::optional<Part>> given(plan_.slots.size());
  for (const Job& job : plan_.jobs) {
    if (job.kind == Job::Kind::feed) {
      given[job.results.first] = feeds[job.detail];
    } else if (job.kind == Job::Kind::transfer) {
      given[job.results.first] = given[plan_.input_slots[job.inputs.first]];
      if (!given[job.results.first]) return false;
    } else if (job.kind != Job::Kind::kernel) {
      return false;
    }
  }
  std::vector<std::optional<Part>> wanted(plan_.slots.size());
  for (Index output = 0; output < plan_.outputs.size(); ++output) {
    for (Index rank = 0; rank < plan_.outputs[output].size(); ++rank) {
      const Index slot = plan_.outputs[output][rank].first;
      if (given[slot]) {
        aliases_.push_back({*given[slot], {output, rank}});
      } else if (std::exchange(wanted[slot], Part{output, rank})) {
        return false;
      }
    }
  }

  for (const Index index : binding_.order) {
    const Job& job = plan_.jobs[index];
    if (job.kind != Job::Kind::kernel) continue;
    if (binding_.jobs[index].is_dynamic || job.inputs.count > most_inputs ||
        job.results.count > most_results) {
      return false;
    }
    is_built_in_ = is_built_in_ && is_built_in(plan_.graph->nodes[job.node]);
    Step& step = steps_.emplace_back(Step{&job});
    for (Index input = 0; input < job.inputs.count; ++input) {
      const std::optional<Part>& part = given[plan_.input_slots[job.inputs.first + input]];
      if (!part) return false;
      step.inputs[input] = *part;
    }
    for (Index result = 0; result < job.results.count; ++result) {
      const std::optional<Part>& part = wanted[job.results.first + result];
      if (!part) return false;
      step.results[result] = *part;
    }
  }
  return true;
}

// Relaxed: every thread works out the same.
unsigned DirectCall::equal_results(unsigned equal_inputs, std::size_t count) const {
  const unsigned bits = proofs_[equal_inputs].load(std::memory_order_relaxed);
  return bits != 0 ? bits : prove(equal_inputs, count);
}

[[gnu::noinline]] unsigned DirectCall::prove(unsigned equal_inputs, std::size_t count) const {
  EqualityProof::Operands operands;
  while (operands.size() < count) operands.push_back((equal_inputs >> operands.size() & 1) != 0);
  const auto proof = binding_.executable->proofs.find(plan_, operands);
  unsigned bits = is_proved;
  for (std::size_t index = 0; index < forms_.size(); ++index)
    bits |= proof->outputs[index] ? 1U << index : 0;
  proofs_[equal_inputs].store(static_cast<std::uint8_t>(bits), std::memory_order_relaxed);
  return bits;
}

bool DirectCall::run(InputRefs inputs, std::uint64_t step, CallResults& results) const {
  Inputs given;
  unsigned equal_inputs = 0;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const ValueData& input = ValueData::of(*inputs[index].value);
    if (!is_ready_on_host(input)) return false;
    given[index] = &input;
    equal_inputs |= input.lineage.is_equal ? 1U << index : 0;
  }
  if (engine_.eager().must_give_way() || !engine_.may_compute_here()) return false;

  try {
    const unsigned equal = proofs_.empty() ? 0 : equal_results(equal_inputs, inputs.size());
    Results made;
    for (const std::shared_ptr<const Form>& form : forms_) {
      std::shared_ptr<ValueData> value = ValueData::with_components(form);
      value->lineage.is_equal = (equal >> results.count & 1) != 0;
      made[results.count] = value.get();
      results.add(ValueData::holding(std::move(value)));
    }
    is_built_in_ ? call_kernels(given, step, made) : call_kernels_apart(given, step, made);
  } catch (...) {
    engine_.note_local_throw();
    throw;
  }
  return true;
}

void DirectCall::call_kernels(const Inputs& inputs, std::uint64_t step,
                              const Results& results) const {
  for (const Step& each : steps_) {
    const Job& job = *each.job;
    std::array<const Tensor*, most_inputs> read;
    std::array<Tensor*, most_results> written;
    for (Index index = 0; index < job.inputs.count; ++index)
      read[index] = &inputs[each.inputs[index].value]->component(each.inputs[index].rank);
    for (Index index = 0; index < job.results.count; ++index)
      written[index] = &results[each.results[index].value]->components[each.results[index].rank];
    try {
      KernelCall(engine_, binding_, job, step, read.data(), written.data()).invoke();
    } catch (...) {
      return fail_all(job, results);
    }
    for (Index index = 0; index < job.results.count; ++index)
      std::ignore = Buffer::claim(*written[index], Holder::state);
  }
  for (const auto& [input, result] : aliases_) {
    Tensor& alias = results[result.value]->components[result.rank];
    alias = inputs[input.value]->component(input.rank);
    std::ignore = Buffer::claim(alias, Holder::state);
  }
}

[[gnu::noinline]] void DirectCall::call_kernels_apart(const Inputs& inputs, std::uint64_t step,
                                                      const Results& results) const {
  const NoWaiting no_waiting;
  call_kernels(inputs, step, results);
}

// Only a future can have a failure, and log it if nobody reads it.
[[gnu::noinline]] void DirectCall::fail_all(const Job& job, const Results& results) const {
  const Status failure =
      failure_of(plan_.graph->nodes[job.node], job.device->device(), caught_status());
  const Future<Outputs> failed =
      failed_future<Outputs>(engine_.watch_for_throw({}, failure), engine_.waiter());
  for (std::size_t index = 0; index < forms_.size(); ++index) {
    ValueData& value = *results[index];
    for (Tensor& part : std::exchange(value.components, {})) part.reset();
    value.source = failed;
    value.output = index;
  }
}

}  // namespace rondo
