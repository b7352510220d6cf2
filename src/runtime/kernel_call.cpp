#include "runtime/kernel_call.hpp"

#include <boost/container/small_vector.hpp>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "gpu/gpus.hpp"
#include "graph/inference.hpp"
#include "op/rules.hpp"
#include "op/sharder.hpp"

namespace rondo {

void Run::KernelCall::invoke() { job_.is_dynamic ? invoke_dynamic() : call_and_check(); }

void Run::KernelCall::invoke_dynamic() {
  boost::container::small_vector<TensorType, 4> inputs;
  boost::container::small_vector<TensorType, 2> results;
  for (std::size_t index = 0; index < input_count(); ++index) inputs.push_back(input(index).type());
  for (const Slot& slot : job_.results.of(run_.plan_.slots)) results.push_back(*slot.type);
  const TensorType declared =
      node().variable ? variable_type(*node().variable, job_.device->device()) : TensorType{};
  infer_shapes(*node().op,
               {node().attributes,
                {inputs.data(), inputs.size()},
                rank(),
                ranks(),
                node().variable ? &declared : nullptr},
               {results.data(), results.size()});
  inferred_ = results.data();
  call_and_check();
  inferred_ = nullptr;
}

void Run::KernelCall::call_and_check() {
  Gpu* const home = job_.device->gpu();
  home != nullptr ? call_on_gpu(*home) : (*job_.kernel)(*this);
  for (std::size_t index = 0; index < job_.results.count; ++index) {
    const Tensor& given = run_.slots_[job_.results.first + index].tensor;
    const TensorType& promised = result_type(index);
    if (given && given.type() == promised) continue;
    if (!given || given.dtype() != promised.dtype || !compatible(given.shape(), promised.shape)) {
      rondo::fail(Code::internal, "its kernel gave {} as result {}, but its rules give {}",
                  given ? to_string(given.type()) : "nothing", index, to_string(promised));
    }
  }
}

void Run::KernelCall::call_on_gpu(Gpu& home) {
  home.all().completions().check();
  // Work that was queued before a throw may still write to the word.
  const auto watch_word = [&] {
    if (check_) run_.check_later(job_, std::move(check_->word), std::move(check_->complain));
  };
  try {
    const CurrentCard current(home.compute().card());
    (*job_.kernel)(*this);
  } catch (...) {
    watch_word();
    throw;
  }
  watch_word();
  for (std::size_t index = 0; index < job_.results.count; ++index) {
    const Tensor& given = result(index);
    if (given && Buffer::residence_of(given) != &home.residence())
      rondo::fail(Code::internal, "its kernel gave result {} outside the GPU's memory", index);
  }
}

const Tensor& Run::KernelCall::input(std::size_t index) const noexcept {
  return run_.slots_[run_.plan_.input_slots[job_.inputs.first + index]].tensor;
}

const TensorType& Run::KernelCall::result_type(std::size_t index) const noexcept {
  return inferred_ != nullptr ? inferred_[index]
                              : *run_.plan_.slots[job_.results.first + index].type;
}

Tensor& Run::KernelCall::result(std::size_t index) {
  if (index >= job_.results.count) rondo::fail(Code::internal, "it has no result {}", index);
  return run_.slots_[job_.results.first + index].tensor;
}

Tensor& Run::KernelCall::allocate_result(std::size_t index) {
  Tensor& made = result(index);
  return made = job_.device->allocator().allocate(result_type(index));
}

Tensor& Run::KernelCall::allocate_result_in_place(std::size_t index) {
  Tensor& made = result(index);
  const TensorType& type = result_type(index);
  for (const Index slot : job_.inputs.of(run_.plan_.input_slots)) {
    const Tensor& donor = run_.slots_[slot].tensor;
    if (!run_.is_last_reader(slot) || donor.dtype() != type.dtype || !donor.is_unique()) continue;
    Buffer::disclaim(donor);
    if (donor.shape() == type.shape) return made = donor;
    if (donor.count() == type.shape.count()) return made = donor.view(0, type.shape);
  }
  return allocate_result(index);
}

void Run::KernelCall::set_result(std::size_t index, Tensor tensor) {
  result(index) = std::move(tensor);
}

Tensor Run::KernelCall::allocate(DType dtype, const Shape& shape) {
  return job_.device->allocator().allocate({dtype, shape});
}

Tensor& Run::KernelCall::variable() {
  if (variable_ == nullptr)
    rondo::fail(Code::internal, "it is not a state op, and has no variable");
  return *variable_;
}

std::uint64_t Run::KernelCall::random_stream() const noexcept {
  return mix(mix(run_.plan_.name_hashes[job_.node], job_.rank), run_.request_->step);
}

void Run::KernelCall::shard(std::int64_t count, double nanoseconds_each,
                            FunctionRef<void(std::int64_t, std::int64_t)> body) {
  // A long kernel stops when its run fails, unless that would leave a variable half updated.
  rondo::shard(run_.scheduler_, count, nanoseconds_each, body,
               variable_ == nullptr ? &run_.failed_ : nullptr);
}

void Run::KernelCall::finish_later(const Future<void>& work) {
  if (variable_ != nullptr) refuse("a state op cannot finish later");
  if (node().op->is_prompt && !job_.is_on_gpu()) refuse("an op that is_prompt cannot finish later");
  auto& left = run_.jobs_[static_cast<std::size_t>(&job_ - run_.plan_.jobs.data())].work;
  left = std::make_unique<Future<void>>(left ? when_all(*left, work) : work);
}

void* Run::KernelCall::stream() const noexcept {
  return job_.is_on_gpu() ? job_.device->gpu()->compute().handle() : nullptr;
}

void Run::KernelCall::launch(const work::Work& work) { job_.device->gpu()->launch(work); }

Tensor Run::KernelCall::upload(const Tensor& tensor) {
  Tensor copy = job_.device->gpu()->upload(tensor);
  // A constant keeps its copy for later runs.
  std::ignore = Buffer::claim(copy, Buffer::holder_of(tensor));
  return copy;
}

work::ErrorWord* Run::KernelCall::error_word(std::function<void(const work::ErrorWord&)> complain) {
  check_ = std::make_unique<Check>(
      Check{job_.device->gpu()->all().pinned(sizeof(work::ErrorWord)), std::move(complain)});
  return new (check_->word.mutable_data()) work::ErrorWord;
}

bool Run::KernelCall::allows_tf32() const noexcept {
  return job_.device->gpu()->all().allows_tf32();
}

}  // namespace rondo
