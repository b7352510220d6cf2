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
#include "core/logger.hpp"
#include "gpu/stream.hpp"

namespace rondo {

/// A card that has failed calls nothing back, so cards are also polled while anything is awaited.
/// Other cards may be waiting for its events, so one fault ends the use of all. Any other error of
/// a card's is logged, and the call is made again. Safe from any thread.
class Completions {
 public:
  /// A callback runs on the clock's thread, and must be short.
  using Callback = std::function<void(const Status&)>;

  /// A wait that an error or a fault is holding up gets a warning in each `report_interval`.
  Completions(Scheduler& scheduler, const Logger& logger, Duration report_interval);
  ~Completions();

  /// Names a stream by which to poll its card. Each card needs one, before the first `after`.
  void watch(const Stream& stream, int card_index);

  /// Calls back once what is queued so far can touch no memory: it has run, or its own card has
  /// failed. After a fault on any card, the callback is given that. The stream must last until
  /// `close`. After that, the call is made here.
  void after(const Stream& stream, Callback callback) noexcept;

  /// Waits for the stream, unless there is a fault or an error. So work may still be running.
  void try_to_synchronise(const Stream& stream) noexcept;

  /// Ends the use of the GPUs, though no card has failed.
  void give_up(const Status& cause) noexcept;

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
  struct Watched {
    const Stream* stream = nullptr;
    int index = 0;
    /// Set under the mutex, and sequentially consistent for those who read it without.
    std::atomic<bool> has_failed = false;
  };
  /// A stream's callbacks, oldest first.
  struct Line {
    Bell* bell = nullptr;
    const Stream* stream = nullptr;
    std::deque<Callback> callbacks;
    /// How many of them the stream has got to.
    std::size_t reached = 0;
    /// How many notices the card has refused to queue, which it must be asked for again.
    std::size_t refused = 0;
  };
  /// What a card's thread touches.
  struct Bell {
    /// Guards the rest, and `next_report_`. No card is called under it.
    std::mutex mutex;
    /// Null once closed.
    Completions* owner = nullptr;
    std::unordered_map<const Stream*, std::size_t> places;
    std::deque<Line> lines;
    /// The bells that outlive a fault form a list, so that a host's leak checker can reach them.
    Bell* kept_before = nullptr;
  };

  static void on_reached(void* line) noexcept;
  void deliver() noexcept;
  void poll() noexcept;
  [[nodiscard]] std::vector<Line*> awaited();
  [[nodiscard]] Watched& card_of(const Stream& stream) noexcept;

  /// `attempt`, `ask_for_notices` and `ask_cards` give false if a call must be made again.
  bool attempt(const Stream& stream, FunctionRef<void(Card&)> call) noexcept;
  bool ask_for_notices(Line& line, std::size_t count) noexcept;
  bool ask_cards() noexcept;

  void note_fault(Watched& card, const Status& cause) noexcept;
  [[nodiscard]] bool take_turn_to_report() noexcept;
  void report_sound_card(const Stream& stream) noexcept;

  Scheduler& scheduler_;
  const Logger& logger_;
  Duration report_interval_;
  Instant next_report_ = Instant::min();
  Alarm delivery_;
  Alarm polling_;
  std::deque<Watched> cards_;
  std::unique_ptr<Bell> bell_ = std::make_unique<Bell>();
  std::atomic<bool> has_fault_ = false;
  /// Written once, before the flag is set.
  Status fault_;
};

}  // namespace rondo
