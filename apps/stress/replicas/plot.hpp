// A scenario for replicas, as plain data: steps, each a set of collectives and the moves by which
// their members start them and wait for them.
#pragma once

#include "scenario.hpp"

namespace rondo::stress {

enum class Form : std::uint8_t {
  separate,
  in_place,
  /// A keyed node in a graph of its own, which is fed a borrowed tensor.
  graph,
};

/// One member's part in a collective.
struct Part {
  int device = 0;
  Form form = Form::separate;
  /// An earlier collective, from whose future a callback makes this call.
  std::optional<std::size_t> after;
  /// Whether a callback takes the memory back, sooner than a wait would.
  bool is_watched = false;
};

struct Collective {
  /// The node's `rows` are those of each part's input. A send has two parts: sender and receiver.
  Operation node;
  std::string key;
  std::size_t group = 0;
  /// None, once shrinking has taken it away.
  std::vector<Part> parts;
  /// For an all-reduce of many spans: the elements of each.
  std::vector<std::int64_t> pieces;
  bool is_uneven = false;

  [[nodiscard]] std::optional<std::size_t> participant_of(int device) const noexcept;
};

enum class Fault : std::uint8_t {
  none,
  // The next four faults spoil one collective.
  other_dtype,
  other_shape,
  other_call,
  strided,
  overlap,
  wrong_size,
  drop,
  cancel,
  timeout,
  // The next three faults may spoil the whole step.
  abort,
  raise,
  shutdown,
  // `early_return` and `deadlock` may spoil the whole step too, and need fibers.
  early_return,
  deadlock,
  cancel_replicate,
  drop_replicate,
};

constexpr bool spoils_step(Fault fault) noexcept { return fault >= Fault::abort; }
constexpr bool has_victim(Fault fault) noexcept {
  return fault != Fault::none && !spoils_step(fault);
}

struct Move {
  enum class Kind : std::uint8_t {
    start,
    wait,
    /// A wait with a limit, which may pass.
    poll,
    pause,
    yield,
    /// Waits until the culprit's call has settled.
    linger,
    /// The culprit commits the step's fault.
    offend,
    /// Detaches. Its next call attaches it again.
    detach,
  };

  Kind kind = Kind::start;
  int device = 0;
  std::optional<std::size_t> collective;
  Microseconds time{};
};

struct Step {
  /// The group that is replicated or attached. Other devices take part by graphs.
  std::size_t team = 0;
  bool is_on_fibers = false;
  std::vector<Collective> collectives;
  /// In an order in which one thread could make them all, unless the fault is a deadlock.
  std::vector<Move> moves;

  Fault fault = Fault::none;
  int culprit = 0;
  /// The collective that the fault spoils. A deadlock also has the next one.
  std::optional<std::size_t> victim;
  /// The member that starts the victim only when the culprit's call has settled.
  std::optional<int> straggler;
  /// The collective by which all attached threads hear of an abort. Without one, the host resets.
  std::optional<std::size_t> abort_barrier;
  /// Each member starts it, attached anew, as soon as it has heard. It must succeed.
  std::optional<std::size_t> fresh_start;

  [[nodiscard]] bool is_essential(std::size_t collective) const noexcept {
    return collective == victim || collective == abort_barrier || collective == fresh_start ||
           (fault == Fault::deadlock && collective == *victim + 1);
  }
};

struct Plot {
  /// Only its groups and its tuning are used.
  Scenario stage;
  /// The threads that carry fibers. With none, one thread makes every move and no step is on
  /// fibers.
  std::size_t threads = 0;
  /// Whether poisoned memory is kept, to show a late write, or freed, for a sanitizer to watch.
  bool keeps_poison = false;
  std::vector<Step> steps;
};

inline constexpr std::string_view injected_message = "the injected cause";

Plot generate_plot(std::uint64_t seed, bool is_threaded);

std::string_view name_of(Fault fault) noexcept;
std::string_view name_of(Form form) noexcept;
/// Text for people.
std::string describe(const Plot& plot);

}  // namespace rondo::stress
