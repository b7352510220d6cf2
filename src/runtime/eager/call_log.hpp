// Which eager values were computed from which, on any thread, for as long as some tape is open. A
// tape sees only its own thread's calls, and learns from this that a gradient would miss a path.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "runtime/eager/value_data.hpp"

namespace rondo {

/// A logged call holds numbers, and keeps no value alive. Values are numbered after those that they
/// are computed from.
struct LoggedCall {
  struct Input {
    std::uint64_t serial = 0;
    std::optional<VariableVersion> version;
  };

  /// The serial numbers of its results follow one another.
  std::uint64_t first_result = 0;
  std::size_t result_count = 0;
  std::vector<Input> inputs;
};

/// Calls are kept from when the oldest of these that still lives was made. Safe from any thread.
class CallLog {
 public:
  CallLog();
  CallLog(const CallLog&) = delete;
  CallLog& operator=(const CallLog&) = delete;
  ~CallLog();

  [[nodiscard]] static bool is_open() noexcept;
  /// The results are new, and nobody else has them yet. `reads` are further inputs.
  static void add(std::span<const Value> inputs, std::span<const VariableVersion> reads,
                  std::span<const Value> results);
  /// A value shares it with the one that it wraps.
  [[nodiscard]] static std::uint64_t serial_of(const Value& value);

  /// The call that gave that value, if it came after this was made.
  [[nodiscard]] std::optional<LoggedCall> maker_of(std::uint64_t serial) const;

 private:
  std::uint64_t start_;
};

}  // namespace rondo
