#include "runtime/eager/form.hpp"

#include <functional>

#include "graph/keys.hpp"
#include "runtime/engine.hpp"

namespace rondo {
namespace {

std::string key_of_form(const Placement& placement, const std::vector<TensorType>& types) {
  std::string key;
  key.reserve(64);
  append_key(key, placement);
  for (const TensorType& type : types) append_key(key, type);
  return key;
}

}  // namespace

Form::Form(Engine& its_engine, Placement its_placement, std::vector<TensorType> its_types)
    : engine(its_engine.weak_from_this()),
      placement(std::move(its_placement)),
      types(std::move(its_types)),
      key(key_of_form(placement, types)),
      hash(std::hash<std::string>()(key)),
      address_(&its_engine) {}

}  // namespace rondo
