#include <algorithm>
#include <array>
#include <vector>

#include "core/fail.hpp"
#include "core/holder.hpp"
#include "core/text.hpp"
#include "runtime/eager/chain.hpp"
#include "runtime/eager/recording.hpp"
#include "runtime/eager/tracer.hpp"
#include "runtime/eager/value_data.hpp"
#include "runtime/engine.hpp"

namespace rondo {
namespace {

template <class Storage>
struct CompleteValue final : ValueData {
  explicit CompleteValue(const std::shared_ptr<const Form>& shared) : ValueData(shared) {
    const std::size_t members = shared->types.size();
    if constexpr (std::is_same_v<Storage, Tensors>) storage.resize(members);
    components = {storage.data(), members};
  }

  Storage storage;
};

void check_rank(const Placement& placement, std::size_t rank) {
  if (rank >= placement.size()) {
    fail(Code::out_of_range, "there is no rank {} in a value with {}", rank,
         counted(placement.size(), "component"));
  }
}

Value unwrapped(Value value) {
  while (ValueData::owner_of(value) != nullptr) value = copied_off(value);
  return value;
}

// An eager call ends when its work on a GPU is queued. A runtime that is gone has no work left.
Gpu* busy_home_of(const std::shared_ptr<Engine>& engine, const Tensor& tensor) {
  return engine ? engine->gpus().owner_of(tensor) : nullptr;
}

// Cards are heard from on the clock's thread, where no copy and no callback of the host's may run.
Future<void> onto_pool(Engine& engine, const Future<void>& work) {
  if (work.ready()) return work;
  struct Hop : Task {
    Promise<void> promise;
    Status outcome;
  };
  auto hop = std::make_unique<Hop>(Hop{{}, Promise<void>([] {}, engine.waiter()), {}});
  Future<void> future = hop->promise.future();
  work.on_ready(
      [work, waiting = hop.release(), &scheduler = engine.scheduler(), kept = engine.waiter()] {
        waiting->outcome = work.wait();
        scheduler.spawn(*waiting, [](Task& task) noexcept {
          const std::unique_ptr<Hop> self(static_cast<Hop*>(&task));
          self->outcome.ok() ? self->promise.set_value() : self->promise.set_error(self->outcome);
        });
      });
  return future;
}

Future<Outputs> when_computed(const ValueData& data) {
  const std::shared_ptr<Engine> alive = data.form->engine.lock();
  if (alive) alive->eager().count_read();
  if (!alive || alive->gpus().empty()) return data.outputs();
  return data.outputs().then(
      [index = data.output, home = data.form->engine](const Outputs& outputs) {
        const std::shared_ptr<Engine> engine = home.lock();
        std::vector<Future<void>> streams;
        for (const Component& part : outputs[index]) {
          if (Gpu* const gpu = busy_home_of(engine, part.tensor)) streams.push_back(gpu->drained());
        }
        const Future<void> all = when_all(streams);
        return (engine ? onto_pool(*engine, all) : all).then([outputs] { return outputs; });
      });
}

Future<Tensors> components_of(const Value& value, bool are_for_host) {
  const Value plain = are_for_host ? unwrapped(value) : apart_from_state(unwrapped(value));
  const ValueData& data = ValueData::of(plain);
  return when_computed(data).then([index = data.output, are_for_host](const Outputs& outputs) {
    Tensors tensors;
    tensors.reserve(outputs[index].size());
    for (const Component& component : outputs[index])
      tensors.push_back(are_for_host ? for_host(component.tensor.to_host()) : component.tensor);
    return tensors;
  });
}

}  // namespace

// A payload may hold a value whose payload holds another, to any depth, so they go in a loop.
ValueData::~ValueData() {
  thread_local std::vector<std::any>* doomed = nullptr;
  if (!payload.has_value()) return;
  if (doomed != nullptr) {
    doomed->push_back(std::move(payload));
    return;
  }
  std::vector<std::any> own;
  doomed = &own;
  payload.reset();
  while (!own.empty()) {
    const std::any last = std::move(own.back());
    own.pop_back();
  }
  doomed = nullptr;
}

std::shared_ptr<ValueData> ValueData::with_components(const std::shared_ptr<const Form>& form) {
  // Up to here, it is small enough for the quickest path of malloc.
  constexpr std::size_t few = 4;
  const std::size_t members = form->types.size();
  if (members == 1) return std::make_shared<CompleteValue<std::array<Tensor, 1>>>(form);
  if (members <= few) return std::make_shared<CompleteValue<std::array<Tensor, few>>>(form);
  return std::make_shared<CompleteValue<Tensors>>(form);
}

Value ValueData::output_of(const std::shared_ptr<const Form>& form, Future<Outputs> run,
                           std::size_t index, Lineage lineage) {
  auto data = std::make_shared<ValueData>(form);
  data->source = std::move(run);
  data->output = index;
  data->lineage = lineage;
  return holding(std::move(data));
}

Value ValueData::literal(Engine& engine, const Tensor& tensor, const Placement& placement) {
  if (!tensor) refuse("a value needs a tensor, and this Tensor holds none");
  for (const Device device : placement.devices()) engine.actor(device);
  // Borrowed memory stays as it is until it is released.
  Tensor kept = Buffer::is_borrowed(tensor) ? tensor : for_state(tensor);
  auto form =
      std::make_shared<Form>(engine, placement, std::vector(placement.size(), tensor.type()));
  return holding(literal(engine, form, std::move(kept)));
}

std::shared_ptr<const ValueData> ValueData::literal(Engine& engine,
                                                    const std::shared_ptr<const Form>& form,
                                                    Tensor tensor) {
  auto data = with_components(form);
  data->lineage = lineage_of_literal(engine.spread(), form->placement, tensor);
  std::ranges::fill(data->components.subspan(1), tensor);
  data->components[0] = std::move(tensor);
  return data;
}

Value ValueData::wrapped(const Handler& handler, std::any payload,
                         const std::shared_ptr<const Form>& form) {
  auto data = std::make_shared<ValueData>(form);
  data->owner = handler.self_;
  data->payload = std::move(payload);
  return holding(std::move(data));
}

Value ValueData::twin_of(const Value& value) {
  const ValueData& original = of(value);
  auto data = original.components.empty() ? std::make_shared<ValueData>(original.form)
                                          : with_components(original.form);
  std::ranges::copy(original.components, data->components.begin());
  data->source = original.source;
  data->output = original.output;
  data->lineage = original.lineage;
  data->owner = original.owner;
  data->payload = original.payload;
  return holding(std::move(data));
}

Future<Outputs> ValueData::outputs() const {
  if (source) return *source;
  Outputs given(1);
  given[0].reserve(form->types.size());
  for (const Device device : form->placement.devices())
    given[0].push_back({device, component(given[0].size())});
  Promise<Outputs> promise;
  Future<Outputs> ready = promise.future();
  promise.set_value(std::move(given));
  return ready;
}

const ValueData* ValueData::inner() const noexcept {
  const auto* const value = std::any_cast<Value>(&payload);
  return value != nullptr ? value->data_.get() : nullptr;
}

[[gnu::noinline]] void ValueData::refuse_empty() {
  refuse("a Value holds nothing; give it the result of an op, or of Runtime::value");
}

Handler* ValueData::owner_of(const Value& value) {
  const std::shared_ptr<Handler*>& owner = of(value).owner;
  if (owner && *owner == nullptr) {
    fail(Code::failed_precondition,
         "a value has outlived the handler or the trace that made it; copy it off the handler, or "
         "return it from the function");
  }
  return owner ? *owner : nullptr;
}

const std::any* ValueData::payload_of(const Value& value, const Handler& handler) noexcept {
  return value.data_ && value.data_->owner == handler.self_ ? &value.data_->payload : nullptr;
}

std::shared_ptr<Engine> ValueData::live_engine() const {
  std::shared_ptr<Engine> held = form->engine.lock();
  if (!held) throw Error(runtime_has_ended());
  return held;
}

void ValueData::check_belongs_to(Engine& expected) const {
  if (!form->belongs_to(expected))
    refuse("a value belongs to another runtime; carry it over with runtime.value(other.get())");
}

void Value::note_use() const noexcept {
  Tracer* const tracer = Tracer::current();
  if (tracer != nullptr && tracer->payload(*this) == nullptr) watch_.note_use();
}

const Placement& Value::placement() const {
  note_use();
  return ValueData::of(*this).form->placement;
}

const TensorType& Value::type(std::size_t rank) const {
  check_rank(placement(), rank);
  return data_->form->types[rank];
}

Future<Tensors> Value::future() const { return components_of(*this, true); }

Future<Tensors> Value::future_on_gpu() const { return components_of(*this, false); }

Tensor Value::get() const {
  if (placement().size() > 1) {
    refuse("the value is on {}, whose members may differ; give get a rank", to_string(placement()));
  }
  return get(0);
}

Tensor Value::get(std::size_t rank) const {
  const Value plain = unwrapped(*this);
  check_rank(plain.placement(), rank);
  const ValueData& data = *plain.data_;
  if (data.source) std::ignore = data.source->get();
  const Tensor& part = data.component(rank);
  if (!part) {
    fail(Code::failed_precondition,
         "the component on {} is in another process; read your own, or use all_gather",
         to_string(data.form->placement.devices()[rank]));
  }
  const std::shared_ptr<Engine> engine = data.form->engine.lock();
  if (engine) engine->eager().count_read();
  if (Gpu* const home = part.card() ? busy_home_of(engine, part) : nullptr) {
    home->all().completions().check();
    home->compute().card().synchronise(home->compute().handle());
  }
  return for_host(part.to_host());
}

}  // namespace rondo
