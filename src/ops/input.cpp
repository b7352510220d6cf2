// The op by which a run is given tensors.

#include "core/fail.hpp"
#include "ops/families.hpp"
#include "ops/support.hpp"

namespace rondo::ops {

void add_input_op(OpRegistry& registry) {
  registry.add({.name = "Input",
                .summary = "Gives a tensor that the run is fed; an extent of -1 takes any.",
                .attributes = {required("dtype", AttributeKind::dtype),
                               required("shape", AttributeKind::integers)},
                .dtype_rule = dtype_from_attribute,
                .shape_rule =
                    [](const Inference& node, std::span<TensorType> results) {
                      results[0].shape = Shape(node.attributes.get<Integers>("shape"));
                      for (const std::int64_t extent : results[0].shape) {
                        if (extent < unknown_extent)
                          refuse("shape holds {}; an extent is 0 or more, or -1 for any", extent);
                      }
                    },
                .is_feed = true});
}

}  // namespace rondo::ops
