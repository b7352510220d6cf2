// Which process has each device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rondo/device.hpp"
#include "rondo/status.hpp"

namespace rondo {

/// In ascending order.
using Processes = std::vector<std::uint32_t>;

/// As `process 1 (cpu:2 to cpu:3)`.
std::string process_name(std::size_t number, std::span<const Device> devices);

/// Immutable. Each process has a block of the devices, which may be empty.
class Spread {
 public:
  /// Without `counts`, the blocks are as even as they can be. Throws if the counts do not fit.
  /// `hosts` are those of `Network::hosts`.
  Spread(Group devices, std::size_t process, std::size_t processes,
         std::span<const std::size_t> counts, std::vector<std::uint32_t> hosts = {});

  [[nodiscard]] std::size_t process() const noexcept { return process_; }
  [[nodiscard]] std::size_t processes() const noexcept { return everyone_.size(); }
  [[nodiscard]] const Processes& everyone() const noexcept { return everyone_; }
  /// The first process of the host of `process`. Where hosts are not known, each process has its
  /// own.
  [[nodiscard]] std::uint32_t host_of(std::uint32_t process) const noexcept {
    return hosts_.empty() ? process : hosts_[process];
  }

  /// `process_of`, `is_local` and `processes_of` throw `not_found` for a device that the runtime
  /// lacks.
  [[nodiscard]] std::uint32_t process_of(Device device) const;
  [[nodiscard]] bool is_local(Device device) const { return process_of(device) == process_; }
  [[nodiscard]] Processes processes_of(std::span<const Device> devices) const;

  [[nodiscard]] std::span<const Device> devices_of(std::size_t process) const;

  /// As `process 1 (cpu:2 to cpu:3)`.
  [[nodiscard]] std::string name_of(std::size_t process) const {
    return process_name(process, devices_of(process));
  }
  /// The `unavailable` that names the process and its ranks. `how` is as in "has exited".
  [[nodiscard]] Status loss_of(std::size_t process, std::string_view how) const;
  /// Equal only for equal ones, and fit for a message.
  [[nodiscard]] std::string summary() const;

 private:
  Group devices_;
  std::size_t process_;
  std::vector<std::uint32_t> hosts_;
  Processes everyone_;
  /// By rank.
  std::vector<std::uint32_t> owners_;
};

}  // namespace rondo
