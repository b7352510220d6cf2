#include "profile/recorder.hpp"

#include <algorithm>
#include <utility>

namespace rondo {
namespace {

// A pause between two readings would shift this process against the others, so the quickest of
// several tries counts.
Duration system_clock_lead() {
  std::pair best(Duration::max(), Duration());
  for (int tries = 0; tries < 8; ++tries) {
    const Instant before = std::chrono::steady_clock::now();
    const Duration system = std::chrono::system_clock::now().time_since_epoch();
    const Duration took = std::chrono::steady_clock::now() - before;
    best = std::min(best, {took, system - before.time_since_epoch() - took / 2});
  }
  return best.second;
}

}  // namespace

Recorder::Recorder(Group devices, Profiling profiling)
    : devices_(std::move(devices)),
      keeps_timeline_(profiling == Profiling::timeline),
      to_system_clock_(system_clock_lead()),
      shelves_(devices_.size()) {}

std::uint32_t Recorder::Shelf::place_of(std::string_view text) {
  if (const auto known = places.find(text); known != places.end()) return known->second;
  log.texts.push_back({std::string(text)});
  return places.emplace(text, log.texts.size() - 1).first->second;
}

void Recorder::record(Device device, std::string_view op, std::string_view name,
                      TraceEvent event) noexcept {
  event.end = std::chrono::steady_clock::now();
  if (!event.is_member()) event.met = event.begin;
  // One that never met the others has only waited.
  if (event.met < event.begin) event.met = event.end;
  Shelf& shelf = shelves_[*devices_.rank_of(device)];
  const std::lock_guard lock(shelf.mutex);
  DeviceLog& log = shelf.log;
  event.op = shelf.place_of(op);
  ++log.texts[event.op].calls;
  log.texts[event.op].time += event.end - event.met;
  log.waited += event.met - event.begin;
  if (!keeps_timeline_ && !event.is_member()) return;
  // Relaxed: only the number matters.
  if (events_.fetch_add(1, std::memory_order_relaxed) >= max_trace_events) {
    ++log.dropped;
    return;
  }
  event.name = shelf.place_of(name);
  for (Instant* instant : {&event.begin, &event.met, &event.end}) *instant += to_system_clock_;
  log.events.push_back(event);
}

void Recorder::write(std::size_t rank, std::size_t peak_bytes, WireWriter& writer) {
  const std::lock_guard lock(shelves_[rank].mutex);
  const DeviceLog& log = shelves_[rank].log;
  writer.put(log.waited);
  writer.put(log.dropped);
  writer.put(peak_bytes);
  writer.put(log.texts.size());
  for (const DeviceLog::Text& each : log.texts) {
    writer.put_text(each.text);
    writer.put(each.calls);
    writer.put(each.time);
  }
  writer.put(log.events.size());
  for (const TraceEvent& event : log.events) writer.put(event);
}

DeviceLog DeviceLog::read(WireReader& reader) {
  DeviceLog log{.waited = reader.take<Duration>(),
                .dropped = reader.take<std::size_t>(),
                .peak_bytes = reader.take<std::size_t>()};
  log.texts.resize(reader.take<std::size_t>());
  for (Text& each : log.texts)
    each = {std::string(reader.take_text()), reader.take<std::size_t>(), reader.take<Duration>()};
  log.events.resize(reader.take<std::size_t>());
  for (TraceEvent& event : log.events) event = reader.take<TraceEvent>();
  return log;
}

}  // namespace rondo
