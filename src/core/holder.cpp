#include "core/holder.hpp"

#include <algorithm>

namespace rondo {

Tensor copy_of(const Tensor& tensor) {
  if (tensor.card()) return tensor.to_host();
  Tensor copy(tensor.dtype(), tensor.shape());
  std::copy_n(tensor.data(), tensor.bytes(), copy.mutable_data());
  return copy;
}

Tensor for_state(Tensor tensor) {
  if (!tensor || tensor.card() || Buffer::holder_of(tensor) == Holder::state) return tensor;
  if (!tensor.is_unique()) tensor = copy_of(tensor);
  std::ignore = Buffer::claim(tensor, Holder::state);
  return tensor;
}

}  // namespace rondo
