// The op by which a run is given tensors.

#include "ops/families.hpp"
#include "ops/support.hpp"

namespace rondo::ops {

void add_input_op(OpRegistry& registry) {
  registry.add({.name = "Input",
                .summary = "Gives a tensor that the run is fed; an extent of -1 takes any.",
                .attributes = {required("dtype", AttributeKind::dtype),
                               required("shape", AttributeKind::integers)},
                .dtype_rule = dtype_from_attribute,
                .shape_rule = shape_from_attribute,
                .is_feed = true});
}

}  // namespace rondo::ops
