#include "core/logger.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include <cstdio>
#include <mutex>

namespace rondo {
namespace {

static_assert(static_cast<int>(LogLevel::trace) == spdlog::level::trace &&
              static_cast<int>(LogLevel::error) == spdlog::level::err);

class HostSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit HostSink(LogSink host) : sink_(std::move(host)) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    try {
      sink_(static_cast<LogLevel>(message.level), {message.payload.data(), message.payload.size()});
    } catch (...) {
      // A sink's failure is ignored: there is nowhere left to report it.
    }
  }
  void flush_() override {}

  LogSink sink_;
};

// In one call, so that the lines of several runtimes and processes do not mix.
void write_to_standard_error(LogLevel level, std::string_view message) {
  fmt::print(stderr, "rondo: {}: {}\n",
             spdlog::level::to_string_view(static_cast<spdlog::level::level_enum>(level)), message);
}

}  // namespace

Logger::Logger(LogSink sink, LogLevel level)
    : level_(level),
      logger_(std::make_shared<spdlog::logger>(
          "rondo", std::make_shared<HostSink>(sink ? std::move(sink) : write_to_standard_error))) {
  logger_->set_level(spdlog::level::trace);
}

void Logger::write_formatted(LogLevel level, fmt::string_view format,
                             fmt::format_args arguments) const {
  const std::string text = fmt::vformat(format, arguments);
  logger_->log(static_cast<spdlog::level::level_enum>(level), spdlog::string_view_t(text));
}

}  // namespace rondo
