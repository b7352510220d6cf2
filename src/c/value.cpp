// Values and variables.
#include "c/handles.hpp"

using namespace rondo;
using namespace rondo::c;

static_assert(mirrors(RONDO_COPIES_UNDECLARED, VariableCopies::undeclared) &&
              mirrors(RONDO_COPIES_REPLICATED, VariableCopies::replicated) &&
              mirrors(RONDO_COPIES_PER_RANK, VariableCopies::per_rank));

rondo_error* rondo_value_create(rondo_runtime* runtime, const rondo_tensor* tensor,
                                const rondo_placement* placement, rondo_value** value) {
  return guarded([&] {
    auto& output = given(value, "value");
    const Tensor& held = given(tensor, "tensor").content;
    output =
        make<rondo_value>(runtime_of(runtime).value(held, optional_placement(placement))).release();
  });
}

rondo_error* rondo_value_type(const rondo_value* value, size_t rank, rondo_type* type) {
  return guarded([&] { given(type, "type") = to_c(given(value, "value").content.type(rank)); });
}

rondo_error* rondo_value_placement(const rondo_value* value, rondo_placement** placement) {
  return guarded([&] {
    auto& output = given(placement, "placement");
    output = make<rondo_placement>(given(value, "value").content.placement()).release();
  });
}

rondo_error* rondo_value_get(const rondo_value* value, size_t rank, rondo_tensor** tensor) {
  return guarded([&] {
    auto& output = given(tensor, "tensor");
    output = make<rondo_tensor>(given(value, "value").content.get(rank)).release();
  });
}

rondo_error* rondo_value_get_in_place(const rondo_value* value, size_t rank,
                                      rondo_tensor** tensor) {
  return guarded([&] {
    auto& output = given(tensor, "tensor");
    const Value& held = given(value, "value").content;
    // `type` throws for a rank that the value lacks.
    std::ignore = held.type(rank);
    output = make<rondo_tensor>(held.future_on_gpu().get()[rank]).release();
  });
}

rondo_error* rondo_value_future(const rondo_value* value, rondo_future** future) {
  return guarded([&] {
    auto& output = given(future, "future");
    output = make<rondo_future>(given(value, "value").content.future_on_gpu()).release();
  });
}

rondo_error* rondo_variable_create(const rondo_variable_options* options,
                                   rondo_variable** variable) {
  return guarded([&] {
    auto& output = given(variable, "variable");
    const rondo_variable_options from = sized(options, "options");
    VariableOptions to{
        .name = from.name != nullptr ? from.name : "",
        .placement = optional_placement(from.placement).value_or(cpu(0)),
        .values = contents(from.values, from.value_count, "options.values"),
        .is_reshapable = from.reshapable != 0,
        .copies = enumerator(from.copies, VariableCopies::per_rank, "options.copies")};
    std::vector<TensorType> types;
    for (const rondo_type type : list(from.types, from.type_count, "options.types"))
      types.push_back(type_of(type));
    if (types.empty()) {
      for (const Tensor& value : to.values) types.push_back(value.type());
    }
    if (types.empty()) throw Misuse("options has no types and no values; give it either, or both");
    to.dtype = types[0].dtype;
    for (const TensorType& type : types) {
      if (type.dtype != to.dtype) {
        throw Misuse("one copy is {} and another {}; give them one dtype", to_string(types[0]),
                     to_string(type));
      }
      to.shapes.push_back(type.shape);
    }
    output = make<rondo_variable>(Variable(std::move(to))).release();
  });
}
