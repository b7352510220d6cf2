// One meeting of members, from the first that is known of until the last has arrived.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cluster/assembly.hpp"
#include "collective/member.hpp"

namespace rondo {

struct Instance final : Voter {
  InstanceKey key;
  const Meeting* meeting = nullptr;
  std::shared_ptr<Channel> channel;
  /// By participant: those that are there and have not been ended.
  std::vector<Member*> waiting;
  std::size_t enrolled = 0;
  std::size_t arrived = 0;
  /// The instance is forgotten when this many have arrived: all its participants, unless its key
  /// was reset.
  std::size_t expected = 0;
  /// Once set, the instance is only a marker that tells late members the cause.
  Status failure;
  Instant quiet_until;

  /// What was sent, which may be here long after its sender has gone on.
  Tensor send_buffer;
  /// The numbers of later sends that wait for this one to be received.
  std::vector<std::uint64_t> held_sends;

  // With participants in other processes; see remote/crossing.cpp.
  std::shared_ptr<const Span> span;
  /// Until every vote is in.
  Topic* topic = nullptr;
  Rendezvous* rendezvous = nullptr;
  /// No other instance has it. Once the votes are in, it is the same in every process.
  std::uint64_t name = 0;
  /// Once this process has made its offer: whether the elements went with it.
  bool has_offered_elements = false;

  /// An instance is kept for a moment after its members have gone on together.
  bool has_met = false;
  /// Whether the instance only holds a queued receive, so that this can time out, fail and be
  /// reported.
  bool is_stand_in = false;

  [[nodiscard]] bool is_over() const noexcept { return !failure.ok() || has_met; }

  void on_trouble(Topic& troubled) noexcept override;
  void on_decided(Topic& decided) noexcept override;
  bool combine(std::span<const VoteRange> offers, std::string& combined) const override;
  [[nodiscard]] std::optional<HostCall> host_call() const override;
  [[nodiscard]] bool owes_data() const noexcept override;
};

/// The instance's key, and which use of that it is.
std::string name_of(const Instance& instance);
/// The instance's key, who is there and for how long, and who is missing.
std::string describe(const Instance& instance, Instant now);

}  // namespace rondo
