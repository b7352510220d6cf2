#include "runtime/device/kernel_call.hpp"

#include <boost/container/small_vector.hpp>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "gpu/gpus.hpp"
#include "graph/inference.hpp"
#include "op/rules.hpp"
#include "op/sharder.hpp"
#include "runtime/engine.hpp"

namespace rondo {
namespace {

// For a body that has ended. The kernel points into it.
Kernel rest_of_kernel(const RunningBody& body) {
  const BodyCall& call = body.call;
  if (const Status status = body.outputs.wait(); !status.ok()) {
    const std::string when = call.iteration ? fmt::format(", iteration {}", *call.iteration) : "";
    throw Error(with_context(fmt::format("in {}{}", call.attribute, when), status));
  }
  return [&body](KernelContext& context) {
    Outputs& outputs = *detail::FutureAccess::state(body.outputs)->value;
    Tensors tensors;
    tensors.reserve(outputs.size());
    for (std::vector<Component>& output : outputs) tensors.push_back(std::move(output[0].tensor));
    body.call.rest(context, std::move(tensors));
  };
}

// For a promise with extents that are unknown. Out of line, it costs the usual case no frame.
[[gnu::noinline]] void check_loosely(const Tensor& given, const TensorType& promised,
                                     std::size_t index) {
  if (!given || given.dtype() != promised.dtype || !compatible(given.shape(), promised.shape)) {
    fail(Code::internal, "its kernel gave {} as result {}, but its rules give {}",
         given ? to_string(given.type()) : "nothing", index, to_string(promised));
  }
}

}  // namespace

void KernelCall::invoke() {
  if (segment_ == nullptr || !segment_->body)
    return is_dynamic_ ? invoke_dynamic() : call_and_check(*job_.kernel);
  const std::unique_ptr<RunningBody> ended = std::move(segment_->body);
  call_and_check(rest_of_kernel(*ended));
}

void KernelCall::invoke_dynamic() {
  operands_ = node().operand_count();
  const Attributes made = operands_ > 0 ? with_operands() : Attributes();
  const Attributes& attributes = operands_ > 0 ? made : node().attributes;
  boost::container::small_vector<TensorType, 4> inputs;
  boost::container::small_vector<TensorType, 2> results;
  for (std::size_t index = 0; index < input_count(); ++index) inputs.push_back(input(index).type());
  while (results.size() < job_.results.count) results.push_back(result_type(results.size()));
  const TensorType declared =
      node().variable ? variable_type(*node().variable, job_.device->device()) : TensorType{};
  infer_shapes(*node().op,
               {attributes,
                {inputs.data(), inputs.size()},
                rank(),
                ranks(),
                node().variable ? &declared : nullptr},
               {results.data(), results.size()});
  inferred_ = results.data();
  operands_ > 0 ? call_and_check(job_.kernel_entry->make(attributes))
                : call_and_check(*job_.kernel);
  inferred_ = nullptr;
}

Attributes KernelCall::with_operands() const {
  Attributes attributes = node().attributes;
  std::size_t index = input_count();
  for (const AttributeSchema* schema :
       operand_attributes(*node().op, attributes, job_.inputs.count)) {
    const Tensor& given = input(index++);
    if (given.shape().rank() > 1)
      refuse("attribute \"{}\" must be a list, not {}", schema->name, to_string(given.type()));
    const auto listed = [](const auto& elements) {
      return Integers(elements.begin(), elements.end());
    };
    attributes.set(schema->name, given.dtype() == DType::i32
                                     ? listed(given.elements<std::int32_t>())
                                     : listed(given.elements<std::int64_t>()));
  }
  return attributes;
}

void KernelCall::call_and_check(const Kernel& kernel) {
  call_on_device(kernel);
  if (!body_call_ || run_bodies()) check_results();
}

void KernelCall::call_on_device(const Kernel& kernel) {
  Gpu* const home = job_.device->gpu();
  home != nullptr ? call_on_gpu(kernel, *home) : kernel(*this);
}

void KernelCall::call_body(BodyCall&& call) { body_call_ = std::move(call); }

bool KernelCall::run_bodies() {
  while (body_call_) {
    if (run_->failed()) return false;
    Future<Outputs> outputs = start_body(*body_call_);
    RunningBody body{*std::exchange(body_call_, std::nullopt), std::move(outputs)};
    if (!body.outputs.ready()) {
      segment_->work = std::make_unique<Future<void>>(body.outputs.then([](const Outputs&) {}));
      segment_->body = std::make_unique<RunningBody>(std::move(body));
      return false;
    }
    call_on_device(rest_of_kernel(body));
  }
  return true;
}

Future<Outputs> KernelCall::start_body(BodyCall& call) {
  const std::span<const NamedBody> bodies = job_.bodies.of(plan_.bodies);
  const auto body = std::ranges::find(bodies, call.attribute, &NamedBody::attribute);
  if (body == bodies.end()) fail(Code::internal, "it has no body \"{}\"", call.attribute);
  const std::uint64_t step =
      mix(random_stream(), static_cast<std::uint64_t>(call.iteration.value_or(0)));
  return engine_.run_body(body->graph, std::move(call.feeds), step, call.host_outputs);
}

void KernelCall::check_results() const {
  for (std::size_t index = 0; index < job_.results.count; ++index) {
    const Tensor& given = place_of_result(index);
    const TensorType& promised = result_type(index);
    if (!given || given.type() != promised) check_loosely(given, promised, index);
  }
}

void KernelCall::call_on_gpu(const Kernel& kernel, Gpu& home) {
  home.all().completions().check();
  // Work that was queued before a throw may still write to the word.
  const auto watch_word = [&] {
    if (!complain_) return;
    run_->gpu_checks.watch(job_, std::move(complain_));
    segment_->gate.reset();
  };
  try {
    // Such a job's segment has no replay, and its work must not get ahead of another's.
    std::optional<Gpu::Exclusive> alone;
    if (job_.bodies.count > 0) alone.emplace(home);
    const CurrentCard current(home.compute().card());
    kernel(*this);
  } catch (...) {
    watch_word();
    throw;
  }
  watch_word();
  for (std::size_t index = 0; index < job_.results.count; ++index) {
    const Tensor& given = result(index);
    if (given && Buffer::residence_of(given) != &home.residence())
      fail(Code::internal, "its kernel gave result {} outside the GPU's memory", index);
  }
}

const Tensor& KernelCall::input(std::size_t index) const noexcept {
  return run_ != nullptr ? run_->values.input(job_, index) : *inputs_[index];
}

const TensorType& KernelCall::result_type(std::size_t index) const noexcept {
  return inferred_ != nullptr ? inferred_[index] : *binding_.types[job_.results.first + index];
}

Tensor& KernelCall::result(std::size_t index) {
  if (index >= job_.results.count) fail(Code::internal, "it has no result {}", index);
  return place_of_result(index);
}

Tensor& KernelCall::allocate_result(std::size_t index) {
  Tensor& made = result(index);
  if (binding_.offsets[job_.results.first + index] != Binding::not_in_arena)
    return allocate_in_arena(index);
  return made = job_.device->allocator().allocate(result_type(index));
}

[[gnu::noinline]] Tensor& KernelCall::allocate_in_arena(std::size_t index) {
  if (!segment_->arena) {
    const std::size_t bytes =
        binding_.segments[Index(segment_ - run_->segments.data())].arena_bytes;
    segment_->arena = allocate(DType::u8, {static_cast<std::int64_t>(bytes)});
  }
  const std::size_t offset = binding_.offsets[job_.results.first + index];
  return place_of_result(index) = Buffer::part_of(segment_->arena, offset, result_type(index));
}

Tensor& KernelCall::allocate_result_in_place(std::size_t index) {
  return run_ != nullptr ? allocate_over_input(index) : allocate_result(index);
}

[[gnu::noinline]] Tensor& KernelCall::allocate_over_input(std::size_t index) {
  Tensor& made = result(index);
  const TensorType& type = result_type(index);
  for (const Index slot : job_.inputs.of(plan_.input_slots)) {
    const Tensor& donor = run_->values[slot];
    if (!run_->values.is_last_reader(slot) || donor.dtype() != type.dtype || !donor.is_unique())
      continue;
    Buffer::disclaim(donor);
    if (donor.shape() == type.shape) return made = donor;
    if (donor.count() == type.shape.count()) return made = donor.view(0, type.shape);
  }
  return allocate_result(index);
}

void KernelCall::set_result(std::size_t index, Tensor tensor) { result(index) = std::move(tensor); }

Tensor KernelCall::allocate(DType dtype, const Shape& shape) {
  return job_.device->allocator().allocate({dtype, shape});
}

Tensor& KernelCall::variable_at(std::size_t index) {
  if (index >= variables_.size()) fail(Code::internal, "it is not a state op, and has no variable");
  return *variables_[index];
}

bool KernelCall::can_spare(std::size_t bytes) const noexcept {
  Memory& memory = engine_.memory();
  return memory.bytes_in_use() + bytes <= memory.limit() / 2;
}

std::uint64_t KernelCall::random_stream() const noexcept {
  return mix(mix(plan_.name_hashes[job_.node], job_.rank), step_);
}

void KernelCall::shard(std::int64_t count, double nanoseconds_each,
                       FunctionRef<void(std::int64_t, std::int64_t)> body) {
  // A long kernel stops when its run fails, unless that would leave a variable half updated.
  rondo::shard(engine_.scheduler(), count, nanoseconds_each, body,
               run_ != nullptr && variables_.empty() ? &run_->failed_flag() : nullptr);
}

void KernelCall::finish_later(const Future<void>& work) {
  if (!variables_.empty()) refuse("a state op cannot finish later");
  if (node().op->is_prompt && !job_.is_on_gpu()) refuse("an op that is_prompt cannot finish later");
  auto& left = segment_->work;
  left = std::make_unique<Future<void>>(left ? when_all(*left, work) : work);
}

void* KernelCall::stream() const noexcept {
  if (!job_.is_on_gpu()) return nullptr;
  const Stream& compute = job_.device->gpu()->compute();
  return job_.is_built_in ? compute.identity() : compute.handle();
}

void KernelCall::launch(const work::Work& work) { job_.device->gpu()->launch(work, gate_); }

Tensor KernelCall::upload(const Tensor& tensor) {
  Tensor copy = job_.device->gpu()->upload(tensor);
  // A constant keeps its copy for later runs.
  std::ignore = Buffer::claim(copy, Buffer::holder_of(tensor));
  return copy;
}

work::ErrorWord* KernelCall::error_word(std::function<void(const work::ErrorWord&)> complain) {
  if (job_.detail == Job::no_word)
    fail(Code::internal, "it checks its data, but its op cannot fail");
  work::ErrorWord* const word = run_->gpu_checks.word_of(job_);
  complain_ = std::move(complain);
  return word;
}

bool KernelCall::allows_tf32() const noexcept { return job_.device->gpu()->all().allows_tf32(); }

bool KernelCall::allows_relu_epilogue() const noexcept {
  return job_.device->gpu()->all().allows_relu_epilogue();
}

}  // namespace rondo
