// A runtime's part in eager calls: its ops, its default handler, the plans of recent calls, and its
// functions by name.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "core/recent_cache.hpp"
#include "rondo/function.hpp"
#include "rondo/handler.hpp"
#include "runtime/eager/call_view.hpp"

namespace rondo {

struct CachedCall;

/// Safe from any thread.
class Eager {
 public:
  static constexpr std::size_t most_planned_calls = 4096;
  static constexpr std::uint64_t reads_a_turn = 8192;

  explicit Eager(const RuntimeOptions& options)
      : registry_(options.registry), default_handler_(options.handler) {}

  [[nodiscard]] const OpRegistry& registry();
  /// False for an op that only a handler knows.
  [[nodiscard]] bool stops_gradient(std::string_view op);
  [[nodiscard]] Handler* default_handler() const noexcept { return default_handler_.get(); }

  /// Starts a call whose inputs are unwrapped, as a graph of one node.
  CallResults execute(Engine& engine, const CallView& call);

  /// Counts a read of a value. Relaxed, here and in `must_give_way` and `give_way`: a count that is
  /// lost only puts a turn off.
  void count_read() noexcept {
    reads_.store(reads_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }
  /// Whether the next brief call is to go to the pool. A read of what is ready never waits, so a
  /// coroutine or a fiber that loops on brief calls would otherwise never let go of its thread.
  /// Calls are not what is counted: a chain that nobody reads would queue up behind such a one.
  [[nodiscard]] bool must_give_way() const noexcept {
    return reads_.load(std::memory_order_relaxed) >= reads_a_turn;
  }
  /// Gives `must_give_way`, and starts the next turn if that is so.
  [[nodiscard]] bool give_way() noexcept {
    if (!must_give_way()) return false;
    reads_.store(0, std::memory_order_relaxed);
    return true;
  }

  /// The step for the next call that has an op with a seed. Other calls do not move it.
  std::uint64_t next_draw() noexcept { return draws_++; }
  [[nodiscard]] std::atomic<std::uint64_t>& draws() noexcept { return draws_; }

  void add_function(const std::string& name, Function function);
  [[nodiscard]] Function find_function(const std::string& name);
  void remove_function(const std::string& name);

  /// Lets go of the plans and the functions.
  void close() noexcept;

 private:
  using Functions = std::map<std::string, Function>;

  Functions::iterator named(const std::string& name);
  std::shared_ptr<const CachedCall> plan_and_cache(Engine& engine, const CallView& call,
                                                   std::uint64_t hash);
  /// The plans that use a variable go when the host's last copy of it does.
  void watch_variables(Engine& engine, const Attributes& attributes);
  void forget(const VariableOptions* variable) noexcept;

  std::once_flag registry_made_;
  std::optional<OpRegistry> registry_;
  std::shared_ptr<Handler> default_handler_;
  std::atomic<std::uint64_t> draws_ = 0;
  std::atomic<std::uint64_t> reads_ = 0;

  /// By `CallKey::hash_of`, which calls in files of like names share.
  RecentCache<std::uint64_t, CachedCall> calls_{most_planned_calls, 16};
  /// Guards the two below.
  std::mutex mutex_;
  Functions functions_;
  std::map<std::string, detail::CaptureWatch> name_watches_;
};

}  // namespace rondo
