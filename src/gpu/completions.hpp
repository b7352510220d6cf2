// Hearing that a stream has got to some point, or that a card has failed, with no thread waiting.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "actor/alarm.hpp"
#include "gpu/stream.hpp"

namespace rondo {

/// A card that has failed calls nothing back, so streams are also polled while anything is awaited.
/// Other cards may be waiting for its events, so one fault ends the use of all. Safe from any
/// thread.
class Completions {
 public:
  /// It runs on the clock's thread, and must be short.
  using Callback = std::function<void(const Status&)>;

  Completions(Scheduler& scheduler, const Duration& grace);
  ~Completions();

  /// Names a stream by which to poll its card. Each card needs one, before the first `after`.
  void watch(const Stream& stream) { watched_.push_back(&stream); }

  /// Calls back once what is queued so far has run, or with the fault. A sound card may be using
  /// the host's memory, so after a fault it still gets `grace` to come to that point. The stream
  /// must last until `close`. After that, the call is made here.
  void after(const Stream& stream, Callback callback) noexcept;

  /// Waits for the stream, or for a fault.
  void synchronise(const Stream& stream) noexcept { call_each({&stream}, &Card::synchronise); }

  /// Throws `unavailable` once there has been a fault.
  void check() const {
    if (has_fault()) throw Error(fault_);
  }
  /// The acquire pairs with the release in `note_fault`.
  [[nodiscard]] bool has_fault() const noexcept {
    return has_fault_.load(std::memory_order_acquire);
  }

  /// Waits for the streams that are awaited, and calls what is left. The clock has stopped.
  void close() noexcept;

 private:
  struct Bell;
  /// A stream's callbacks, oldest first.
  struct Line {
    Bell* bell = nullptr;
    std::deque<Callback> callbacks;
    /// How many of them the stream has got to.
    std::size_t reached = 0;
    /// Whether it is taken never to get any further.
    bool is_lost = false;
  };
  /// What a card's thread touches.
  struct Bell {
    /// Guards the rest. No card is called under it.
    std::mutex mutex;
    /// Null once closed.
    Completions* owner = nullptr;
    std::unordered_map<const Stream*, std::size_t> places;
    std::deque<std::pair<const Stream*, Line>> lines;
    /// Those that outlive a fault form a list, so that a host's leak checker can reach them.
    Bell* kept_before = nullptr;
  };

  static void on_reached(void* line) noexcept;
  void deliver() noexcept;
  void poll() noexcept;
  void give_up_on(const Stream& stream) noexcept;
  [[nodiscard]] std::vector<const Stream*> awaited();
  void call_each(const std::vector<const Stream*>& streams,
                 void (Card::*call)(Card::StreamHandle)) noexcept;
  void note_fault(const Status& cause) noexcept;

  Scheduler& scheduler_;
  const Duration& grace_;
  Alarm delivery_;
  Alarm polling_;
  std::vector<const Stream*> watched_;
  std::unique_ptr<Bell> bell_ = std::make_unique<Bell>();
  std::atomic<bool> has_fault_ = false;
  /// Both are written once, before the flag is set.
  Status fault_;
  Instant fault_time_;
};

}  // namespace rondo
