#include "jobs.hpp"

#include <fmt/core.h>

#include <atomic>
#include <fstream>
#include <sstream>

#include "support/graphs.hpp"

namespace rondo::test {

std::string bytes_of(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

std::string replaced(std::string text, std::string_view old, std::string_view with) {
  return text.replace(text.find(old), old.size(), with);
}

Job Job::with(const std::string& param, const std::string& value) const {
  Job job = *this;
  job.params.emplace_back(param, value);
  return job;
}

Job Job::saved_in(const std::string& path, std::int64_t every) const {
  Job job = *this;
  job.options.checkpoint = {
      .path = path, .every = every, .resumes = true, .grace = std::chrono::minutes(10)};
  return job;
}

Job Job::stopped_at(int call) const {
  Job job = *this;
  job.stop_at = call;
  return job;
}

ProgramResult Job::run() const {
  const std::stop_source stop;
  std::atomic<int> calls = 0;
  const OpRegistry registry = with_probe([&](KernelContext& context) {
    if (++calls != stop_at) return;
    std::stop_source(stop).request_stop();
    if (after_stop) after_stop(context);
  });
  const Program program =
      Program::parse(text, fixture_folder + "job.yaml", {.params = params, .registry = registry});
  Runtime runtime({.devices = program.devices(),
                   .threads = 2,
                   .memory_limit = memory_limit,
                   .log_level = LogLevel::error});
  ProgramRunOptions given = options;
  given.stop = stop.get_token();
  return program.run(runtime, given).get();
}

std::string Job::result() const {
  const ProgramResult result = run();
  std::string all;
  for (const NamedOutput& output : result.outputs) {
    for (const auto& [device, tensor] : output.components) {
      all += fmt::format("\n{} {} {} ", output.name, to_string(device), to_string(tensor.type()));
      for (const std::byte byte : std::span(tensor.data(), tensor.bytes()))
        all += fmt::format("{:02x}", static_cast<int>(byte));
    }
  }
  for (const Metric& metric : result.metrics) {
    if (metric.name != "samples_per_second")
      all += fmt::format("\n{} {}", metric.name, metric.value);
  }
  return all;
}

Status Job::status() const {
  return status_of([&] { std::ignore = run(); });
}

}  // namespace rondo::test
