#include "runtime/device/device_actor.hpp"

#include <algorithm>
#include <tuple>

#include "actor/node_queues.hpp"
#include "core/fail.hpp"
#include "core/fill.hpp"
#include "gpu/gpu.hpp"
#include "op/sharder.hpp"
#include "runtime/device/executor.hpp"
#include "runtime/run/run.hpp"

namespace rondo {
namespace {

Tensor initial_value(const Variable& variable, const DeviceActor& actor) {
  const Device device = actor.device();
  const VariableOptions& options = variable.options();
  if (options.values.empty()) return {};
  const std::size_t rank = *options.placement.rank_of(device);
  const Tensor& given = options.values[rank % options.values.size()];
  const bool is_whole = given.shape() == variable.shape(rank);
  try {
    if (Gpu* const home = actor.gpu())
      return is_whole ? home->upload(given) : home->upload(given, variable.shape(rank));
    if (is_whole) return given;
    Tensor filled = actor.allocator().allocate({options.dtype, variable.shape(rank)});
    fill(given, filled.mutable_data(), filled.count());
    return filled;
  } catch (const Error& error) {
    throw Error(with_context(fmt::format("variable \"{}\" on {}", options.name, to_string(device)),
                             error.status()));
  }
}

void execute_list(Task& first) noexcept {
  Executor(*static_cast<SegmentState&>(first).owner).drive(first);
}

}  // namespace

DeviceActor::DeviceActor(Device device, Scheduler& scheduler, Allocator& host, Gpu* gpu,
                         const Spread& spread, VariableTable& variables)
    : scheduler_(scheduler),
      device_(device),
      process_(spread.process_of(device)),
      is_local_(process_ == spread.process()),
      gpu_(gpu),
      allocator_(gpu != nullptr ? *gpu : host),
      host_(host),
      mailbox_(scheduler),
      variables_(variables) {}

void DeviceActor::start(PartitionStart& message) noexcept {
  mailbox_.post(message, [](Task& task) noexcept {
    const auto& start = static_cast<PartitionStart&>(task);
    Run& run = *start.owner;
    const Partition& partition = run.plan.partitions[start.partition];
    Task* ready = nullptr;
    const auto add = [&](SegmentState& segment) { segment.next = std::exchange(ready, &segment); };
    for (const Index root : run.binding().roots[start.partition]) add(run.segments[root]);
    // Satisfying a segment may let another thread take the run to its end, but only the last of
    // these can.
    for (const Index use : std::span(partition.copy_uses)) {
      SegmentState& segment = run.segment_of(run.plan.copy_uses[use].first_job);
      if (run.turns.claim(use) && Executor::satisfy(segment)) add(segment);
    }
    if (ready != nullptr) partition.device->spawn_on_node(static_cast<SegmentState&>(*ready));
  });
}

void DeviceActor::receive(SegmentState& segment) noexcept {
  mailbox_.post(segment, [](Task& task) noexcept {
    auto& ready = static_cast<SegmentState&>(task);
    const Run& run = *ready.owner;
    run.binding().segments[static_cast<Index>(&ready - run.segments.data())].device->spawn_on_node(
        ready);
  });
}

void DeviceActor::count_turn(SegmentState& segment) noexcept {
  if (Executor::satisfy(segment)) spawn(segment);
}

void DeviceActor::spawn(SegmentState& segment) noexcept {
  segment.next = nullptr;
  spawn_list(segment);
}

void DeviceActor::spawn_list(SegmentState& first) noexcept {
  scheduler_.spawn(first, execute_list);
}

void DeviceActor::spawn_on_node(SegmentState& first) noexcept {
  if (node_queues_ == nullptr || first.owner->plan.partitions.size() == 1) return spawn_list(first);
  first.run = execute_list;
  node_queues_->spawn(first, node_);
}

VariableCopy& DeviceActor::copy_of(const Variable& variable) {
  VariableRecord& record = variables_.record_of(variable);
  const std::lock_guard lock(record.mutex);
  if (const auto found = record.copies.find(device_); found != record.copies.end())
    return found->second;
  Tensor value = initial_value(variable, *this);
  std::ignore = Buffer::claim(value, Holder::state);
  VariableCopy& copy = record.copies[device_];
  copy.value = std::move(value);
  return copy;
}

Tensor DeviceActor::duplicate(const Tensor& tensor) const {
  Tensor copy = gpu_ != nullptr ? gpu_->allocate(tensor.type()) : copy_for_host(tensor);
  if (gpu_ != nullptr) gpu_->compute().copy(copy.mutable_data(), tensor.data(), tensor.bytes());
  std::ignore = Buffer::claim(copy, Holder::state);
  return copy;
}

Tensor DeviceActor::copy_for_host(const Tensor& tensor) const {
  constexpr double nanoseconds_a_byte = 0.1;
  if (tensor.card()) return tensor.to_host();
  Tensor copy = host_.allocate(tensor.type());
  std::byte* const target = copy.mutable_data();
  shard(scheduler_, static_cast<std::int64_t>(tensor.bytes()),
        scheduler_.is_inside() ? nanoseconds_a_byte : 0, [&](std::int64_t begin, std::int64_t end) {
          std::copy(tensor.data() + begin, tensor.data() + end, target + begin);
        });
  return copy;
}

}  // namespace rondo
