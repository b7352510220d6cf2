#include "runtime/eager/recording.hpp"

#include <algorithm>
#include <boost/container/small_vector.hpp>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/holder.hpp"
#include "gpu/copy.hpp"
#include "graph/inference.hpp"
#include "graph/keys.hpp"
#include "op/rules.hpp"
#include "runtime/eager/chain.hpp"
#include "runtime/engine.hpp"

namespace rondo {
namespace {

std::vector<std::shared_ptr<const Form>> output_all(Recording& recording,
                                                    std::span<const ValueRef> results) {
  std::vector<std::shared_ptr<const Form>> forms;
  for (const ValueRef& result : results) {
    recording.builder().output(result);
    forms.push_back(recording.form_of(result));
  }
  return forms;
}

bool draws_numbers(const Node& node) {
  return has_role(*node.op, AttributeRole::seed) ||
         (node.body && std::ranges::any_of(GraphData::of(*node.body)->nodes, draws_numbers));
}

bool differ_only_in_extents(const Graph& one, const Graph& other) {
  std::string first;
  std::string second;
  return append_key(first, *GraphData::of(one)) && append_key(second, *GraphData::of(other)) &&
         first == second;
}

// The narrowest type that both fit.
TensorType covering(TensorType one, const TensorType& other) {
  if (!other.shape.has_rank() || one.shape.rank() != other.shape.rank())
    return {one.dtype, Shape::unranked()};
  for (std::size_t axis = 0; axis < one.shape.rank(); ++axis) {
    if (one.shape[axis] != other.shape[axis]) one.shape[axis] = unknown_extent;
  }
  return one;
}

}  // namespace

std::uint64_t site_after(std::uint64_t earlier, const OpCall& call) noexcept {
  const std::uint64_t op = mix(earlier, hash_text(call.op));
  if (const auto* const key = call.attributes.find<std::string>("key"))
    return mix(op, hash_text(*key));
  // Each host may have built the program in a folder of its own.
  const std::string_view file = call.source.file;
  return mix(mix(op, hash_text(file.substr(file.rfind('/') + 1))), call.source.line);
}

Recording::Recording(Engine& engine, std::string name)
    : engine_(engine), builder_(engine.devices(), std::move(name), engine.eager().registry()) {}

ValueRef Recording::add_input(const Value& value) {
  const ValueData& data = ValueData::of(value);
  data.check_belongs_to(engine_);
  const ValueRef input = GraphData::add_input(builder_, data.form->placement, data.form->types);
  feeds_.insert(feeds_.end(), data.form->types.begin(), data.form->types.end());
  return input;
}

std::vector<ValueRef> Recording::add_call(const OpCall& call, std::vector<ValueRef> inputs,
                                          std::string name) {
  const std::string origin = to_string(call.source);
  try {
    if (engine_.eager().registry().find(call.op)->is_feed)
      refuse("{} is not for eager calls; use Runtime::value", call.op);
  } catch (const Error& error) {
    throw Error(with_context(origin, error.status()));
  }
  const ValueRef first = builder_.add({.name = std::move(name),
                                       .op = call.op,
                                       .inputs = std::move(inputs),
                                       .attributes = call.attributes,
                                       .placement = call.placement,
                                       .origin = origin});
  site_ = site_after(site_, call);
  std::vector<ValueRef> results(GraphData::of(builder_).types.back().result_count(), first);
  for (std::size_t index = 0; index < results.size(); ++index) results[index].result = index;
  return results;
}

std::shared_ptr<const Form> Recording::form_of(const ValueRef& value) const {
  return std::make_shared<Form>(engine_, builder_.placement(value), builder_.types(value));
}

PlannedCall::PlannedCall(Recording recording, std::span<const ValueRef> results,
                         const PlannedCall* earlier)
    : results_(output_all(recording, results)),
      graph_(std::move(recording.builder_).build()),
      planned_(graph_),
      site_(recording.site_),
      has_seed_(std::ranges::any_of(GraphData::of(graph_)->nodes, draws_numbers)) {
  std::shared_ptr<Executable> executable;
  if (earlier != nullptr && differ_only_in_extents(graph_, earlier->graph_)) {
    const std::vector<TensorType> taken = feed_types(*GraphData::of(earlier->planned_));
    std::vector<TensorType> joined = recording.feeds_;
    std::ranges::transform(joined, taken, joined.begin(), covering);
    planned_ =
        joined == taken ? earlier->planned_ : with_feed_types(*GraphData::of(graph_), joined);
    if (joined == taken) executable = earlier->binding_->executable;
  }
  binding_ =
      bind_feeds(executable ? executable : recording.engine_.compile(planned_), recording.feeds_);
  direct_ = DirectCall::of(recording.engine_, *binding_, results_);
}

void PlannedCall::keep_versions() noexcept { binding_->executable->keeps_versions = true; }

CallResults PlannedCall::run(Engine& engine, InputRefs inputs) const {
  if (engine.teams().gate().is_closed()) throw Error(runtime_has_ended());
  // Relaxed: only the number matters.
  const std::uint64_t step = has_seed_ ? engine.eager().next_draw()
                                       : engine.next_step().fetch_add(1, std::memory_order_relaxed);
  CallResults results;
  if (!direct_ || !direct_->run(inputs, step, results)) start(engine, inputs, step, results);
  return results;
}

[[gnu::noinline]] void PlannedCall::start(Engine& engine, InputRefs inputs, std::uint64_t step,
                                          CallResults& results) const {
  std::vector<LateFeed> feeds;
  feeds.reserve(binding_->feeds.size());
  for (const detail::InputRef& input : inputs) {
    const ValueData& data = ValueData::of(*input.value);
    for (std::size_t rank = 0; rank < data.form->types.size(); ++rank) {
      feeds.push_back({data.source, data.output, rank, data.lineage,
                       data.source ? Tensor() : data.component(rank)});
    }
  }
  boost::container::small_vector<Lineage, 4> lineages(results_.size());
  const Future<Outputs> started =
      engine.run(planned_, binding_, std::move(feeds), {.step = step, .keeps_on_gpu = true}, site_,
                 {lineages.data(), lineages.size()});
  for (const auto& form : results_)
    results.add(ValueData::output_of(form, started, results.count, lineages[results.count]));
}

Value apart_from_state(const Value& unwrapped) {
  const ValueData& data = ValueData::of(unwrapped);
  const std::shared_ptr<Engine> engine = data.form->engine.lock();
  // Once the runtime has ended it has no state left.
  if (!engine) return unwrapped;
  Future<Outputs> apart =
      data.outputs().then([index = data.output, home = data.form->engine](const Outputs& outputs) {
        Outputs own{outputs[index]};
        std::vector<Future<void>> copies;
        const std::shared_ptr<Engine> alive = home.lock();
        for (Component& part : own[0]) {
          if (!part.tensor.card()) {
            part.tensor = for_host(part.tensor);
          } else if (!Buffer::claim(part.tensor, Holder::host) && alive &&
                     !alive->teams().gate().is_closed()) {
            Tensor copy = Gpu::home_of(part.tensor)->allocate(part.tensor.type());
            copies.push_back(start_copy(copy, part.tensor));
            part.tensor = std::move(copy);
          }
        }
        return when_all(copies).then([own = std::move(own)] { return own; });
      });
  return ValueData::output_of(data.form, std::move(apart), 0, data.lineage);
}

}  // namespace rondo
