#include "runtime/device_actor.hpp"

#include "core/fail.hpp"
#include "core/fill.hpp"

namespace rondo {
namespace {

Tensor initial_value(const Variable& variable, Device device, Allocator& allocator) {
  const VariableOptions& options = variable.options();
  if (options.values.empty()) return {};
  const std::size_t rank = *options.placement.rank_of(device);
  const Tensor& given = options.values[rank % options.values.size()];
  if (given.shape() == variable.shape(rank)) return given;
  try {
    Tensor filled = allocator.allocate({options.dtype, variable.shape(rank)});
    fill(given, filled.mutable_data(), filled.count());
    return filled;
  } catch (const Error& error) {
    throw Error(with_context(fmt::format("variable \"{}\" on {}", options.name, to_string(device)),
                             error.status()));
  }
}

}  // namespace

VariableCopy& DeviceActor::copy_of(const Variable& variable) {
  const std::lock_guard lock(variables_mutex_);
  auto found = variables_.find(&variable.options());
  if (found == variables_.end()) {
    Tensor value = initial_value(variable, device_, allocator_);
    found = variables_.try_emplace(&variable.options(), variable).first;
    found->second.copy.value = std::move(value);
  }
  return found->second.copy;
}

}  // namespace rondo
