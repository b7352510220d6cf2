// The sum of a tensor's elements, whatever their dtype.
#pragma once

#include <type_traits>

#include "rondo/tensor.hpp"

namespace rondo {

inline double sum_of(const Tensor& tensor) {
  return visit_dtype(tensor.dtype(), [&]<class T>(std::type_identity<T>) {
    using Plain = std::conditional_t<std::is_arithmetic_v<T>, T, float>;
    double sum = 0;
    for (const T element : tensor.elements<T>()) {
      sum += static_cast<double>(static_cast<Plain>(element));
    }
    return sum;
  });
}

}  // namespace rondo
