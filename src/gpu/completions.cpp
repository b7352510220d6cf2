#include "gpu/completions.hpp"

#include <algorithm>
#include <optional>

#include "actor/own_threads.hpp"

namespace rondo {
namespace {

constexpr std::chrono::milliseconds poll_interval{50};

}  // namespace

Completions::Completions(Scheduler& scheduler, const Duration& grace)
    : scheduler_(scheduler),
      grace_(grace),
      delivery_(scheduler, [this] { deliver(); }),
      polling_(scheduler, [this] { poll(); }) {
  bell_->owner = this;
}

Completions::~Completions() {
  // A card that is still sound may yet get to a point that was given up on.
  if (!has_fault()) return;
  static std::atomic<Bell*> kept_for_ever = nullptr;
  Bell* const bell = bell_.release();
  bell->kept_before = kept_for_ever.exchange(bell);
}

void Completions::after(const Stream& stream, Callback callback) noexcept {
  std::unique_lock lock(bell_->mutex);
  if (bell_->owner == nullptr) {
    lock.unlock();
    return callback(has_fault() ? fault_ : Status());
  }
  const auto [place, is_new] = bell_->places.try_emplace(&stream, bell_->lines.size());
  if (is_new) bell_->lines.emplace_back(&stream, Line{bell_.get()});
  Line& line = bell_->lines[place->second].second;
  line.callbacks.push_back(std::move(callback));
  lock.unlock();
  // Threads may get here in another order. The n-th notice is still queued after n callbacks were
  // listed, and so after the work of each.
  try {
    // The driver may start the thread that calls back only when it is first needed.
    std::optional<StartingOwnThreads> starting;
    if (is_new) starting.emplace("rondo/gpu");
    stream.card().notify(stream.handle(), on_reached, &line);
    polling_.ring_by(scheduler_.now() + poll_interval);
  } catch (...) {
    note_fault(caught_status());
    give_up_on(stream);
  }
}

void Completions::on_reached(void* line) noexcept {
  Line& self = *static_cast<Line*>(line);
  const std::lock_guard lock(self.bell->mutex);
  ++self.reached;
  if (Completions* const owner = self.bell->owner)
    owner->delivery_.ring_by(owner->scheduler_.now());
}

void Completions::deliver() noexcept {
  std::vector<Callback> due;
  std::unique_lock lock(bell_->mutex);
  const Status outcome = has_fault() ? fault_ : Status();
  for (auto& [stream, line] : bell_->lines) {
    for (; !line.callbacks.empty() && (line.reached > 0 || line.is_lost); --line.reached) {
      due.push_back(std::move(line.callbacks.front()));
      line.callbacks.pop_front();
    }
  }
  lock.unlock();
  for (Callback& callback : due) std::exchange(callback, nullptr)(outcome);
}

void Completions::poll() noexcept {
  if (awaited().empty()) return;
  // A stream that is awaited may be sound, and be waiting for a card that is not.
  call_each(watched_, &Card::poll);
  for (const Stream* stream : has_fault() ? awaited() : std::vector<const Stream*>()) {
    try {
      stream->card().poll(stream->handle());
      if (scheduler_.now() - fault_time_ >= grace_) give_up_on(*stream);
    } catch (...) {
      give_up_on(*stream);
    }
  }
  polling_.ring_by(scheduler_.now() + poll_interval);
}

void Completions::give_up_on(const Stream& stream) noexcept {
  const std::lock_guard lock(bell_->mutex);
  bell_->lines[bell_->places[&stream]].second.is_lost = true;
  if (bell_->owner != nullptr) delivery_.ring_by(scheduler_.now());
}

std::vector<const Stream*> Completions::awaited() {
  std::vector<const Stream*> streams;
  const std::lock_guard lock(bell_->mutex);
  for (const auto& [stream, line] : bell_->lines) {
    if (!line.callbacks.empty()) streams.push_back(stream);
  }
  return streams;
}

void Completions::call_each(const std::vector<const Stream*>& streams,
                            void (Card::*call)(Card::StreamHandle)) noexcept {
  try {
    for (const Stream* stream : streams) {
      if (!has_fault()) (stream->card().*call)(stream->handle());
    }
  } catch (...) {
    note_fault(caught_status());
  }
}

void Completions::note_fault(const Status& cause) noexcept {
  const std::lock_guard lock(bell_->mutex);
  if (!has_fault()) {
    fault_ = {Code::unavailable,
              "a card has failed, and the GPUs cannot be used until the process restarts: " +
                  cause.message()};
    fault_time_ = scheduler_.now();
    has_fault_.store(true, std::memory_order_release);
  }
}

void Completions::close() noexcept {
  while (true) {
    call_each(watched_, &Card::poll);
    call_each(awaited(), &Card::synchronise);
    if (has_fault()) {
      for (const Stream* stream : awaited()) give_up_on(*stream);
    }
    deliver();
    const std::lock_guard lock(bell_->mutex);
    const auto is_idle = [](const auto& entry) { return entry.second.callbacks.empty(); };
    if (!std::ranges::all_of(bell_->lines, is_idle)) continue;
    bell_->owner = nullptr;
    return;
  }
}

}  // namespace rondo
