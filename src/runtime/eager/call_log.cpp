#include "runtime/eager/call_log.hpp"

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>
#include <set>

namespace rondo {
namespace {

// A tape belongs to no runtime, so there is one for the process.
struct SharedLog {
  std::uint64_t number(const ValueData& data) {
    if (data.serial == 0) data.serial = next_serial++;
    return data.serial;
  }

  /// Guards the rest, and each value's `serial`.
  std::mutex mutex;
  std::uint64_t next_serial = 1;
  std::multiset<std::uint64_t> starts;
  std::deque<LoggedCall> calls;
};

// Never destroyed, since threads may make calls while the process exits.
SharedLog& shared_log() {
  static auto* const log = new SharedLog;
  return *log;
}

// Relaxed: a call that races with the opening of a tape may count as earlier than it.
constinit std::atomic<std::size_t> open_logs = 0;

}  // namespace

CallLog::CallLog() {
  SharedLog& log = shared_log();
  const std::lock_guard lock(log.mutex);
  start_ = log.next_serial;
  log.starts.insert(start_);
  open_logs.fetch_add(1, std::memory_order_relaxed);
}

CallLog::~CallLog() {
  SharedLog& log = shared_log();
  const std::lock_guard lock(log.mutex);
  open_logs.fetch_sub(1, std::memory_order_relaxed);
  log.starts.erase(log.starts.find(start_));
  const std::uint64_t oldest = log.starts.empty() ? log.next_serial : *log.starts.begin();
  while (!log.calls.empty() && log.calls.front().first_result < oldest) log.calls.pop_front();
}

bool CallLog::is_open() noexcept { return open_logs.load(std::memory_order_relaxed) > 0; }

void CallLog::add(std::span<const Value> inputs, std::span<const VariableVersion> reads,
                  std::span<const Value> results) {
  LoggedCall call{.result_count = results.size()};
  call.inputs.reserve(inputs.size() + reads.size());
  SharedLog& log = shared_log();
  const std::lock_guard lock(log.mutex);
  for (const Value& input : inputs) {
    const ValueData& data = ValueData::of(input);
    if (is_float(data.form->types[0].dtype))
      call.inputs.push_back({log.number(data), data.version});
  }
  for (const VariableVersion& read : reads) call.inputs.push_back({log.next_serial++, read});
  if (log.starts.empty() || call.inputs.empty() || results.empty()) return;
  call.first_result = log.next_serial;
  for (const Value& result : results) log.number(ValueData::of(result));
  log.calls.push_back(std::move(call));
}

std::uint64_t CallLog::serial_of(const Value& value) {
  const ValueData* data = &ValueData::of(value);
  while (data->inner() != nullptr) data = data->inner();
  SharedLog& log = shared_log();
  const std::lock_guard lock(log.mutex);
  return log.number(*data);
}

std::optional<LoggedCall> CallLog::maker_of(std::uint64_t serial) const {
  if (serial < start_) return std::nullopt;
  SharedLog& log = shared_log();
  const std::lock_guard lock(log.mutex);
  const auto after = std::ranges::upper_bound(log.calls, serial, {}, &LoggedCall::first_result);
  if (after == log.calls.begin()) return std::nullopt;
  const LoggedCall& call = *std::prev(after);
  return serial - call.first_result < call.result_count ? std::optional(call) : std::nullopt;
}

}  // namespace rondo
