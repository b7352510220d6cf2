// Where a runtime's messages go: to standard error, unless the host gives it a sink.
#pragma once

#include <functional>
#include <string_view>

namespace rondo {

enum class LogLevel { trace, debug, info, warning, error, off };

/// Called one message at a time, on any thread. It must not call the runtime, or drop its futures
/// and values.
using LogSink = std::function<void(LogLevel, std::string_view)>;

}  // namespace rondo
