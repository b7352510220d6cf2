// The actor at which the members of a collective meet. It matches them by key, checks that they
// agree, and starts their exchange; the data does not pass through it.
#pragma once

#include <atomic>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <memory>
#include <vector>

#include "actor/mailbox.hpp"
#include "collective/exchange.hpp"
#include "collective/member.hpp"
#include "core/hash.hpp"
#include "core/recycler.hpp"

namespace rondo {

/// Every public call is safe from any thread, and returns without waiting.
class Rendezvous {
 public:
  explicit Rendezvous(Scheduler& scheduler, CollectiveTuning tuning = {});

  /// A range of keys that nobody else has.
  [[nodiscard]] std::uint64_t new_scope() noexcept;

  /// Every member of an instance must arrive, if only with an error. A failed instance is kept
  /// until then, so that a late member hears the cause and does not wait.
  void arrive(Member& member) noexcept;

 private:
  struct Instance {
    /// By rank: those that are there and have not been ended.
    std::vector<Member*> waiting;
    std::size_t arrived = 0;
    Status failure;
  };
  struct KeyHash {
    std::size_t operator()(const InstanceKey& key) const noexcept {
      return key.scope * 0x9e3779b97f4a7c15 + key.number;
    }
  };

  void on_arrival(Member& member) noexcept;
  void start(Instance& instance, const Member& last) noexcept;
  static void fail_instance(Instance& instance, const Status& cause) noexcept;

  Scheduler& scheduler_;
  CollectiveTuning tuning_;
  Mailbox mailbox_;
  std::atomic<std::uint64_t> scopes_ = 0;
  Recycler<Exchange> exchanges_;
  Recycler<Instance> spare_instances_;
  boost::unordered_flat_map<InstanceKey, std::unique_ptr<Instance>, KeyHash> instances_;
};

}  // namespace rondo
