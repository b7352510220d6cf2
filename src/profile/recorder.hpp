// What each device has done and when, for a runtime that profiles.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "cluster/wire.hpp"
#include "core/time.hpp"
#include "rondo/profile.hpp"

namespace rondo {

/// In each process.
inline constexpr std::size_t max_trace_events = std::size_t{1} << 21;

struct TraceEvent {
  enum class Kind : std::uint8_t { kernel, transfer, member, sender };

  Kind kind = Kind::kernel;
  bool has_failed = false;
  /// Places in the device's `texts`.
  std::uint32_t op = 0;
  std::uint32_t name = 0;
  /// A member waits for the others until `met`. For any other event, that is `begin`.
  Instant begin;
  Instant met;
  Instant end;
  /// For a member. It is the same in every process.
  std::uint64_t instance = 0;

  [[nodiscard]] bool is_member() const noexcept { return kind >= Kind::member; }
};

struct DeviceLog {
  struct Text {
    std::string text;
    /// If it names an op. These count the dropped events too.
    std::size_t calls = 0;
    Duration time{};
  };

  std::vector<Text> texts;
  /// The events' instants count by the system's clock, which is the one that hosts share.
  std::vector<TraceEvent> events;
  Duration waited{};
  std::size_t dropped = 0;
  std::size_t peak_bytes = 0;

  static DeviceLog read(WireReader& reader);
};

/// Safe from any thread.
class Recorder {
 public:
  Recorder(Group devices, Profiling profiling);

  [[nodiscard]] bool keeps_timeline() const noexcept { return keeps_timeline_; }

  /// The event ends now.
  void record(Device device, std::string_view op, std::string_view name, TraceEvent event) noexcept;

  /// Writes what `DeviceLog::read` takes.
  void write(std::size_t rank, std::size_t peak_bytes, WireWriter& writer);

 private:
  struct alignas(64) Shelf {
    std::uint32_t place_of(std::string_view text);

    std::mutex mutex;
    std::map<std::string, std::uint32_t, std::less<>> places;
    DeviceLog log;
  };

  Group devices_;
  bool keeps_timeline_;
  Duration to_system_clock_;
  std::vector<Shelf> shelves_;
  std::atomic<std::size_t> events_ = 0;
};

}  // namespace rondo
