#include "program/checkpoint/snapshot.hpp"

#include <cstring>
#include <utility>

#include "op/sharder.hpp"

namespace rondo {
namespace {

void copy_elements(Splitter& threads, const Tensor& from, Tensor& to) {
  // `memcpy` writes past the cache only if it is given much at once.
  constexpr std::size_t block_bytes = std::size_t{64} << 20;
  constexpr double nanoseconds_a_block = 0.1 * block_bytes;
  const std::size_t bytes = from.bytes();
  const auto blocks = static_cast<std::int64_t>((bytes + block_bytes - 1) / block_bytes);
  shard(threads, blocks, nanoseconds_a_block, [&](std::size_t first, std::size_t end) {
    const std::size_t start = first * block_bytes;
    std::memcpy(to.mutable_data() + start, from.data() + start,
                std::min(end * block_bytes, bytes) - start);
  });
}

}  // namespace

std::vector<Tensor*> Snapshot::changing_tensors(Checkpoint& state) const {
  std::vector<Tensor*> tensors;
  const auto add = [&](Copies& copies) {
    for (Tensor& tensor : copies) {
      if (tensor) tensors.push_back(&tensor);
    }
  };
  for (auto& [name, variable] : state.variables) {
    if (written_.contains(name)) add(variable.copies);
  }
  // An output or a sent value may share the buffer of a variable.
  for (auto& [name, graph] : state.program->graphs) {
    for (SavedOutput* output : graph.all_outputs()) add(output->copies);
  }
  for (SavedBacklog& backlog : state.program->backlogs) add(backlog.values);
  return tensors;
}

std::size_t Snapshot::bytes_of(Checkpoint& state) const {
  std::size_t bytes = 0;
  for (const Tensor* tensor : changing_tensors(state)) bytes += tensor->bytes();
  return bytes;
}

void Snapshot::copy(Checkpoint state) {
  std::unique_lock lock(mutex_);
  std::shared_ptr<Checkpoint> last = std::exchange(kept_, nullptr);
  lock.unlock();
  const std::vector<Tensor*> tensors = changing_tensors(state);
  std::vector<Tensor> spares(tensors.size());
  if (last.use_count() == 1) {
    const std::vector<Tensor*> old = changing_tensors(*last);
    for (std::size_t index = 0; index < std::min(old.size(), tensors.size()); ++index) {
      if (old[index]->is_unique() && old[index]->type() == tensors[index]->type())
        spares[index] = std::move(*old[index]);
    }
  }
  last.reset();
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    Tensor& tensor = *tensors[index];
    Tensor copy = spares[index] ? std::move(spares[index]) : Tensor(tensor.dtype(), tensor.shape());
    copy_elements(threads_, tensor, copy);
    tensor = std::move(copy);
  }
  share(std::move(state));
}

void Snapshot::share(Checkpoint state) {
  auto kept = std::make_shared<Checkpoint>(std::move(state));
  const std::scoped_lock lock(mutex_);
  kept_.swap(kept);
}

void Snapshot::drop() noexcept {
  const std::scoped_lock lock(mutex_);
  kept_.reset();
}

std::shared_ptr<const Checkpoint> Snapshot::get() const {
  const std::scoped_lock lock(mutex_);
  return kept_;
}

}  // namespace rondo
