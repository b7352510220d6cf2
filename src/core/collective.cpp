#include "core/collective.hpp"

#include "core/fail.hpp"

namespace rondo {

void check_agreement(const Signature& one, const Signature& other) {
  const auto require = [&](bool same, std::string_view verb, const auto& describe) {
    if (same) return;
    refuse("{} {} {}, {} {} {}", to_string(one.device), verb, describe(one),
           to_string(other.device), verb, describe(other));
  };
  require(one.call.kind == other.call.kind, "calls", [](const Signature& side) {
    return collective_names[static_cast<std::size_t>(side.call.kind)];
  });
  require(one.type.dtype == other.type.dtype && compatible(one.type.shape, other.type.shape),
          "gives", [](const Signature& side) { return to_string(side.type); });
  require(one.call.reduce == other.call.reduce, "has reduce", [](const Signature& side) {
    return reduce_names[static_cast<std::size_t>(side.call.reduce)];
  });
  require(one.call.algorithm == other.call.algorithm, "has algorithm", [](const Signature& side) {
    return algorithm_names[static_cast<std::size_t>(side.call.algorithm)];
  });
  require(one.call.root == other.call.root, "has root",
          [](const Signature& side) { return side.call.root; });
}

}  // namespace rondo
