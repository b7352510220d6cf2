// What is known of a value before its elements are.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "rondo/device.hpp"
#include "rondo/shape.hpp"
#include "runtime/eager/numbers.hpp"

namespace rondo {

class Engine;

/// A value's runtime, its placement and the type of each component. All the values that one planned
/// call gives share one. Safe from any thread.
class Form {
 public:
  Form(Engine& its_engine, Placement its_placement, std::vector<TensorType> its_types);

  /// The address alone could be that of a later runtime.
  [[nodiscard]] bool belongs_to(const Engine& other) const noexcept {
    return address_ == &other && !engine.expired();
  }

  const std::weak_ptr<Engine> engine;
  const Placement placement;
  const std::vector<TensorType> types;
  /// Equal only for equal placements and types.
  const std::string key;
  const std::uint64_t hash;
  mutable RecentNumbers numbers;

 private:
  const Engine* address_;
};

}  // namespace rondo
