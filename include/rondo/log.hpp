// Where a runtime's messages go. Rondo itself prints nothing.
#pragma once

#include <functional>
#include <string_view>

namespace rondo {

enum class LogLevel { trace, debug, info, warning, error, off };

/// Called one message at a time, on any thread. It must not call the runtime.
using LogSink = std::function<void(LogLevel, std::string_view)>;

}  // namespace rondo
