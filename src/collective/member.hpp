// One device's part in one instance of a collective.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "actor/scheduler.hpp"
#include "core/buffer.hpp"
#include "core/collective.hpp"

namespace rondo {

class Rendezvous;

/// Members that give the same one meet.
struct InstanceKey {
  /// From `Rendezvous::new_scope`.
  std::uint64_t scope = 0;
  std::uint64_t number = 0;

  bool operator==(const InstanceKey&) const = default;
};

/// Its owner lends it, and the tensors in it, from `Rendezvous::arrive` until `ended` is called.
/// That happens exactly once, and only when no peer can still touch its memory.
struct Member : Task {
  const Group* group = nullptr;
  std::size_t rank = 0;
  const CollectiveCall* call = nullptr;
  /// What messages call the instance.
  std::string_view label;
  Allocator* allocator = nullptr;
  /// Called on any thread. It must be short.
  void (*ended)(Member&) noexcept = nullptr;

  InstanceKey key;
  /// If nothing else shares it, the result may be written over it.
  Tensor input;
  /// A member that arrives with an error fails the instance. At the end it holds the outcome.
  Status status;
  Tensor output;

  Rendezvous* rendezvous = nullptr;

  [[nodiscard]] Device device() const noexcept { return (*group)[rank]; }
};

}  // namespace rondo
