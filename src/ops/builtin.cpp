#include "ops/families.hpp"
#include "rondo/op.hpp"

namespace rondo {

OpRegistry OpRegistry::builtin() {
  OpRegistry registry;
  return registry;
}

}  // namespace rondo
