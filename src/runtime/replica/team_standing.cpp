// A replica's call on a standing channel. It is over when it returns, so it needs no state of its
// own, and nothing can cancel it or wait for it.

#include "runtime/engine.hpp"
#include "runtime/replica/team.hpp"

namespace rondo {
namespace {

// Whether the view is contiguous memory of the host's, which holds that many elements of that
// dtype.
bool is_plain_memory(const ConstView& view, const TensorType& type) noexcept {
  const auto address = reinterpret_cast<std::uintptr_t>(view.data());
  const std::int64_t count = type.shape.count();
  return view.type().dtype == type.dtype && view.type().shape.is_known() &&
         view.type().shape.count() == count && view.is_contiguous() && !view.gpu_memory() &&
         (count == 0 || (address != 0 && (address & (size_of(type.dtype) - 1)) == 0));
}

bool is_valid(const std::optional<std::chrono::duration<double>>& limit) noexcept {
  return !limit || limit->count() > 0;
}

MemoryClaim claim_of(const ConstView& view, bool is_written) noexcept {
  return {{},
          reinterpret_cast<std::uintptr_t>(view.data()),
          static_cast<std::size_t>(view.type().shape.count()) * size_of(view.type().dtype),
          nullptr,
          is_written};
}

}  // namespace

void Team::make_settled_futures() {
  for (const std::size_t rank : local_ranks_) {
    RankState& rank_state = rank_states_[rank];
    // A join or a chain takes its waiter, and whether it borrows, from the futures that it needs.
    const auto state = std::make_shared<detail::FutureState<void>>(rank_state.waiter, nullptr);
    state->mark_borrowing();
    state->settle_unshared({});
    rank_state.settled = counted_apart(state);
  }
}

std::optional<Future<void>> Team::try_standing(std::size_t rank, std::string_view key,
                                               const CollectiveCall& what,
                                               const CallOptions& options, const ConstView& input,
                                               const ConstView& output) {
  if (std::cmp_greater(input.type().shape.count(), most_standing_bytes)) return std::nullopt;
  // The next callback of a chain would run inside this one, and a loop of them would use up the
  // stack.
  if (locals().waits_refused) return std::nullopt;
  const Group& group = options.group ? *options.group : group_;
  const std::shared_ptr<Channel> known = known_channel(rank, key, &group, {}, {});
  StandingChannel* const standing = known ? known->standing() : nullptr;
  if (standing == nullptr) return std::nullopt;
  const Device device = group_[rank];
  const std::size_t place = options.group ? *group.rank_of(device) : rank;
  StandingChannel::Participant& own = standing->participants[place];
  const std::uint64_t ticket = own.ticket.load(std::memory_order_relaxed);
  if (ticket == 0) return std::nullopt;

  const StandingCall call{
      .participant = place,
      .ticket = ticket,
      .signature = {device, what, input.type(), options.site, options.description},
      .input = static_cast<const std::byte*>(input.data()),
      .output = static_cast<std::byte*>(const_cast<void*>(output.data())),
      .may_overlap = true};
  const std::optional<TensorType> result = standing_result(*standing->board, place, call.signature);
  if (!result || !is_plain_memory(input, input.type()) || !is_plain_memory(output, *result) ||
      !is_valid(options.timeout) || !is_valid(options.deadlock_after)) {
    return std::nullopt;
  }

  // What this thread has done before, be it a call, a run, a reset or an abort, is then in effect.
  Rendezvous& rendezvous = engine_->rendezvous();
  const bool is_root = what.kind == CollectiveKind::broadcast && std::cmp_equal(place, what.root);
  const std::uint64_t board_uses = own.board_uses.load(std::memory_order_relaxed) + 1;
  const bool has_met =
      rendezvous.await_idle() && own.ticket.load(std::memory_order_relaxed) == ticket &&
      !is_stopped_ && !engine_->teams().gate().is_closed() &&
      rendezvous.claims().are_free({claim_of(input, false), claim_of(output, !is_root)}) &&
      rendezvous.try_standing(*standing->board, call, key,
                              own.numbered_uses.load(std::memory_order_relaxed) + board_uses);
  own.backoff.note(has_met);
  if (!has_met) return std::nullopt;
  own.board_uses.store(board_uses, std::memory_order_relaxed);
  if (!is_closed_) note_caller(rank, options.deadlock_after.has_value());
  rank_states_[rank].take_turn();
  return detail::FutureAccess::future<void>(rank_states_[rank].settled);
}

}  // namespace rondo
