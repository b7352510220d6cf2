#include "collective/member.hpp"

#include "core/fail.hpp"

namespace rondo {

Status Member::cite(const Status& problem) const {
  return with_context(label, channel ? with_context(to_string(*meeting), problem) : problem);
}

void Member::blame(const Status& problem) const {
  throw Error(cite(with_context(to_string(device()), problem)));
}

Tensor Member::allocate(const TensorType& type) const try {
  return allocator->allocate(type);
} catch (const Error& error) {
  blame(error.status());
}

}  // namespace rondo
