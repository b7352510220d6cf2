// Where a runtime's time and memory went. See `RuntimeOptions::profiling` and `Runtime::profile`.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "rondo/device.hpp"
#include "rondo/export.h"

namespace rondo {

enum class Profiling { off, summary, timeline };

/// For a collective, the time is that from when all its members had come.
struct OpProfile {
  std::string op;
  Device device;
  std::size_t calls = 0;
  double seconds = 0;
};

struct DeviceProfile {
  Device device;
  /// The most that the tensors which the device made have held at once.
  std::size_t peak_bytes = 0;
  /// How long the device has waited for other members. Waits may overlap each other, and its
  /// kernels.
  double waited_seconds = 0;
  /// The instances to which the device came last, and what the others waited for it in those.
  std::size_t times_last = 0;
  double others_waited_seconds = 0;
};

struct Profile {
  /// The longest first.
  std::vector<OpProfile> ops;
  std::vector<DeviceProfile> devices;
  /// With `Profiling::timeline`: JSON in the Trace Event format, which Perfetto opens.
  std::string timeline;
  /// The events past the limit, which are missing from the timeline and from who came last.
  std::size_t dropped_events = 0;
};

/// All but the timeline, as tables for people.
RONDO_API std::string to_string(const Profile& profile);

}  // namespace rondo
