// Who meets under a key: the members of a group, or a sender and a receiver.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "core/collective.hpp"
#include "rondo/device.hpp"

namespace rondo {

/// A *participant* goes by an index: its rank in the group, or else `sender` or `receiver`.
struct Meeting {
  static constexpr std::size_t sender = 0;
  static constexpr std::size_t receiver = 1;

  std::string key;
  std::optional<Group> group;
  Device from;
  Device to;
  /// Other than 0, it makes the key private to the replicas of one call of `replicate`.
  std::uint64_t team = 0;
  /// Whether the meeting stands for a receive by `to` whose sender may be any member of `group`.
  bool is_from_any = false;

  /// For a call with a key that `device` makes.
  static Meeting of(const CollectiveCall& call, Device device);
  static std::size_t participant_of(const CollectiveCall& call, Device device);

  [[nodiscard]] std::size_t participants() const noexcept { return group ? group->size() : 2; }
  [[nodiscard]] Device device(std::size_t participant) const noexcept {
    return group ? (*group)[participant] : participant == sender ? from : to;
  }

  bool operator==(const Meeting&) const = default;

  struct Hash {
    std::size_t operator()(const Meeting& meeting) const noexcept;
  };
};

/// A hash that tells meetings apart, by their parties too, and is the same in every process.
std::uint64_t digest_of(const Meeting& meeting) noexcept;

/// Picks the keys of the group, and those between its members; or only the one with that name.
std::function<bool(const Meeting&)> keys_of(Group group, std::optional<std::string> key = {});

/// As `key "grad" of group "all"`, or `key "act" from cpu:0 to cpu:1`.
std::string to_string(const Meeting& meeting);

/// As `cpu:0 is` or `cpu:0, cpu:1 are`. A long list is cut short.
std::string devices_are(const Meeting& meeting, std::span<const std::size_t> participants);

}  // namespace rondo
