#include "collective/standing/standing_call.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "actor/float_mode.hpp"
#include "collective/arrangement.hpp"
#include "collective/combiner.hpp"
#include "core/fail.hpp"
#include "core/split.hpp"

namespace rondo {
namespace {

// Each second miss halves the share of calls that try, down to one in 128.
constexpr std::uint8_t most_misses = 14;

std::uint32_t low_half(const std::byte* address) noexcept {
  return static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(address));
}

// This also holds of ranges that lie a multiple of 4 GiB apart, which the rendezvous then clears.
bool may_intersect(std::uint32_t one, std::size_t one_bytes, std::uint32_t other,
                   std::size_t other_bytes) noexcept {
  return other - one < one_bytes || one - other < other_bytes;
}

class BoardRound {
 public:
  BoardRound(Board& board, const StandingCall& call) noexcept
      : board_(board),
        call_(call),
        what_(call.signature.call),
        type_(call.signature.type),
        count_(type_.shape.count()),
        width_(size_of(type_.dtype)),
        bytes_(what_.kind == CollectiveKind::barrier ? 0 : bytes_of(count_)),
        visit_(board, call.participant) {}

  [[nodiscard]] bool meet(const CollectiveTuning& tuning) noexcept {
    if (!visit_.has_claim() || (call_.may_overlap && overlaps_itself())) return false;
    const std::uint64_t fingerprint = tuning.fingerprint(call_.signature) ^ call_.ticket;
    const bool gives_elements = what_.kind != CollectiveKind::broadcast || is_root();
    if (!visit_.meet({fingerprint, low_half(call_.input), low_half(call_.output), {}},
                     {call_.input, gives_elements ? bytes_ : 0}, call_.ticket,
                     tuning.standing_polls)) {
      return false;
    }
    // Every member reads the same posts, and so comes to the same verdict.
    for (std::size_t participant = 0; participant < board_.participants(); ++participant) {
      if (visit_.post(participant).fingerprint != fingerprint) return false;
    }
    return !call_.may_overlap || !members_overlap();
  }

  void write_output() noexcept {
    if (bytes_ == 0) return;
    const std::size_t participants = board_.participants();
    if (what_.kind == CollectiveKind::broadcast) {
      if (!is_root()) std::memcpy(call_.output, posted(root()), bytes_);
    } else if (what_.kind == CollectiveKind::all_gather) {
      for (std::size_t participant = 0; participant < participants; ++participant)
        std::memmove(call_.output + participant * bytes_, posted(participant), bytes_);
    } else if (what_.kind == CollectiveKind::reduce_scatter) {
      fold(Order::serial, 0, scattered_to(call_.participant), call_.output);
    } else if (what_.algorithm != AlgorithmChoice::ring) {
      fold(what_.algorithm == AlgorithmChoice::direct ? Order::serial : Order::pairwise, 0,
           {0, count_}, call_.output);
    } else {
      // A ring starts each chunk from the rank of its own number.
      for (std::size_t first = 0; first < participants; ++first) {
        const Part chunk = part_of(count_, participants, first);
        fold(Order::serial, first, chunk, call_.output + bytes_of(chunk.begin));
      }
    }
  }

 private:
  [[nodiscard]] std::size_t root() const noexcept { return static_cast<std::size_t>(what_.root); }
  [[nodiscard]] bool is_root() const noexcept { return call_.participant == root(); }
  [[nodiscard]] std::size_t bytes_of(std::int64_t count) const noexcept {
    return static_cast<std::size_t>(count) * width_;
  }
  // The others' reads may have taken this member's own post out of its cache.
  [[nodiscard]] const std::byte* posted(std::size_t participant) const noexcept {
    return participant == call_.participant ? call_.input : visit_.elements(participant, bytes_);
  }
  [[nodiscard]] Part scattered_to(std::size_t participant) const noexcept {
    const Part rows = part_of(type_.shape[0], board_.participants(), participant);
    const std::int64_t row = count_ / type_.shape[0];
    return {rows.begin * row, rows.count * row};
  }
  [[nodiscard]] std::size_t output_bytes(std::size_t participant) const noexcept {
    if (what_.kind == CollectiveKind::reduce_scatter)
      return bytes_of(scattered_to(participant).count);
    return what_.kind == CollectiveKind::all_gather ? bytes_ * board_.participants() : bytes_;
  }

  [[nodiscard]] bool overlaps_itself() const noexcept {
    if (bytes_ == 0) return false;
    const std::size_t place =
        what_.kind == CollectiveKind::all_gather ? call_.participant * bytes_ : 0;
    if (what_.kind != CollectiveKind::reduce_scatter && call_.input == call_.output + place)
      return false;
    return may_intersect(low_half(call_.input), bytes_, low_half(call_.output),
                         output_bytes(call_.participant));
  }

  [[nodiscard]] bool members_overlap() const noexcept {
    for (std::size_t writer = 0; bytes_ > 0 && writer < board_.participants(); ++writer) {
      const std::uint32_t output = visit_.post(writer).output;
      const std::size_t written = output_bytes(writer);
      for (std::size_t participant = 0; participant < board_.participants(); ++participant) {
        if (participant == writer || !board_.are_in_one_process(participant, writer)) continue;
        // Of two outputs that overlap, one starts inside the other.
        const Board::Post& other = visit_.post(participant);
        if (other.output - output < written || may_intersect(output, written, other.input, bytes_))
          return true;
      }
    }
    return false;
  }

  // Combines that part of every post, from participant `first` round to the one before.
  void fold(Order order, std::size_t first, Part part, std::byte* out) const noexcept {
    const std::size_t participants = board_.participants();
    const Combiner combiner(type_.dtype, what_.reduce, participants, order);
    for (std::int64_t done = 0; done < part.count; done += combiner.block()) {
      const auto term = [&](std::size_t index) {
        const std::size_t participant =
            first + index < participants ? first + index : first + index - participants;
        return Combiner::Term{posted(participant) + bytes_of(part.begin + done)};
      };
      combiner.combine_block(participants, term, out + bytes_of(done), true,
                             std::min(combiner.block(), part.count - done));
    }
  }

  const Board& board_;
  const StandingCall& call_;
  const CollectiveCall& what_;
  const TensorType& type_;
  std::int64_t count_;
  std::size_t width_;
  /// The bytes that a member with elements posts.
  std::size_t bytes_;
  Board::Visit visit_;
};

}  // namespace

std::optional<TensorType> standing_result(const Board& board, std::size_t participant,
                                          const Signature& signature) noexcept try {
  const CollectiveCall& call = signature.call;
  if (checked_bytes(signature.type) > board.capacity() || !has_default_float_mode())
    return std::nullopt;
  check_enum(call.reduce, reduce_names.size(), "Reduce");
  check_enum(call.algorithm, algorithm_names.size(), "AlgorithmChoice");
  check_reduce(call.reduce, signature.type.dtype);
  check_root(call.root, board.participants());
  check_inputs(call.kind, signature.type, nullptr, board.participants());
  std::optional<TensorType> result = signature.type;
  switch (call.kind) {
    case CollectiveKind::all_gather:
      if (__builtin_mul_overflow(result->shape[0], board.participants(), &result->shape[0]))
        result.reset();
      break;
    case CollectiveKind::reduce_scatter:
      result->shape[0] = part_of(result->shape[0], board.participants(), participant).count;
      break;
    case CollectiveKind::all_reduce:
    case CollectiveKind::broadcast:
    case CollectiveKind::barrier:
      break;
    default:
      result.reset();
  }
  return result;
} catch (...) {
  // The rendezvous finds the same fault, and tells every member.
  return std::nullopt;
}

bool try_standing(Board& board, const StandingCall& call, const CollectiveTuning& tuning) noexcept {
  BoardRound round(board, call);
  if (!round.meet(tuning)) return false;
  round.write_output();
  return true;
}

bool Backoff::allows(std::uint64_t ticket) const noexcept {
  const unsigned halvings = misses_.load(std::memory_order_relaxed) / 2U;
  return (ticket >> 32) % (std::uint64_t{1} << halvings) == 0;
}

void Backoff::note(bool has_met) noexcept {
  const std::uint8_t misses = misses_.load(std::memory_order_relaxed);
  misses_.store(has_met ? 0 : std::min<std::uint8_t>(misses + 1, most_misses),
                std::memory_order_relaxed);
}

}  // namespace rondo
