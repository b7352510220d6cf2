// One runtime's log. It is in no global registry.
#pragma once

#include <fmt/core.h>

#include <memory>

#include "rondo/log.hpp"

namespace spdlog {
class logger;  // NOLINT(readability-identifier-naming)
}

namespace rondo {

/// Safe from any thread.
class Logger {
 public:
  /// Without a sink, it writes to standard error.
  Logger(LogSink sink, LogLevel level);

  [[nodiscard]] bool wants(LogLevel level) const noexcept { return level >= level_; }

  template <class... Arguments>
  void write(LogLevel level, fmt::format_string<Arguments...> format,
             Arguments&&... arguments) const {
    if (wants(level)) write_formatted(level, format, fmt::make_format_args(arguments...));
  }

 private:
  void write_formatted(LogLevel level, fmt::string_view format, fmt::format_args arguments) const;

  LogLevel level_;
  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace rondo
