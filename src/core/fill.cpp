#include "core/fill.hpp"

#include <algorithm>

namespace rondo {

void fill(const Tensor& scalar, std::byte* out, std::int64_t count) {
  visit_dtype(scalar.dtype(), [&]<class T>(std::type_identity<T>) {
    std::fill_n(reinterpret_cast<T*>(out), count, T{scalar.elements<T>()[0]});
  });
}

}  // namespace rondo
