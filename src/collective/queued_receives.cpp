// A receive from any member cannot be numbered until a send has come, since the send decides its
// channel. So it is queued, and so is each later receive that could take the same send. The oldest
// receive that can take a send does, and then goes on as if it had just been called for that
// sender.

#include <algorithm>
#include <utility>

#include "collective/rendezvous.hpp"
#include "core/fail.hpp"

namespace rondo {

bool Rendezvous::has_queued_receive(const Channel& channel) const noexcept {
  const auto is_channel = [&](const auto& source) { return source.get() == &channel; };
  return std::ranges::any_of(queued_receives_, [&](const Member* receiver) {
    return std::ranges::any_of(receiver->sources, is_channel);
  });
}

void Rendezvous::queue_receive(Member& receiver) noexcept {
  begin_wait(receiver);
  queued_receives_.push_back(&receiver);
  match_receives();
}

void Rendezvous::drop_queued_receive(const Instance& stand_in) noexcept {
  std::erase_if(queued_receives_, [&](const Member* each) { return each->key == stand_in.key; });
  forget_soon(stand_in);
}

void Rendezvous::match_receives() noexcept {
  // A receive that is matched or failed leaves the queue, and the next takes its index.
  for (std::size_t index = 0; index < queued_receives_.size();) {
    Member& receiver = *queued_receives_[index];
    const std::size_t count = receiver.sources.size();
    // The search starts from each source in turn, so that a busy sender starves no other.
    const auto source = [&](std::size_t step) -> const std::shared_ptr<Channel>& {
      return receiver.sources[(sends_taken_ + step) % count];
    };
    std::size_t step = 0;
    while (step < count && !has_unclaimed_send(*source(step))) ++step;
    if (step < count) {
      queued_receives_.erase(queued_receives_.begin() + static_cast<std::ptrdiff_t>(index));
      take_send(receiver, source(step));
    } else if (const Status lack = lack_of_senders(receiver); !lack.ok()) {
      fail(receiver.key, lack);
    } else {
      ++index;
    }
  }
}

// A send that has failed counts, since it has spent its number, and its receive gets the cause.
bool Rendezvous::has_unclaimed_send(const Channel& channel) const {
  if (const std::shared_ptr<const Span>& span = channel.span)
    return assembly_->has_voted_ahead(common_scope(*span), span->owners[Meeting::sender]);
  if (channel.scope == 0) return false;
  const Instance* const next = find({channel.scope, channel.uses[Meeting::receiver]});
  return next != nullptr && next->arrived > 0;
}

Status Rendezvous::lack_of_senders(const Member& receiver) const {
  Status absence;
  for (const std::shared_ptr<Channel>& source : receiver.sources) {
    if (source->meeting.from == source->meeting.to) continue;
    if (!source->span) return {};
    absence = assembly_->absence_of(source->span->owners[Meeting::sender]);
    if (absence.ok()) return {};
  }
  if (absence.ok() || !receiver.meeting->is_from_any) return absence;
  return receiver.cite(with_context("no other member is left to send", absence));
}

void Rendezvous::take_send(Member& receiver, std::shared_ptr<Channel> source) noexcept {
  ++sends_taken_;
  receiver.report_hook.unlink();
  receiver.timeout_hook.unlink();
  forget_if_over(*instances_.find(receiver.key)->second);
  receiver.channel = std::move(source);
  receiver.meeting = &receiver.channel->meeting;
  receiver.participant = Meeting::receiver;
  receiver.sources = {};
  enrol(receiver);
  admit(receiver);
}

}  // namespace rondo
