#include "collective/remote/relay.hpp"

#include <cstring>
#include <utility>

#include "actor/float_mode.hpp"
#include "core/fail.hpp"
#include "core/split.hpp"
#include "gpu/copy.hpp"

namespace rondo {
namespace {

// A key's uses are numbered as runs start, which threads and skipped calls can put out of order.
void check_one_call(std::span<Member* const> members) {
  const auto is_of_another = [&](const Member* each) {
    return each->whole_call != members[0]->whole_call;
  };
  if (std::ranges::none_of(members, is_of_another)) return;
  fail(
      Code::failed_precondition,
      "{} is used by different calls in different processes; give each thread and each graph a key "
      "of its own, and after a skipped call, call Runtime::reset in every process",
      to_string(*members[0]->meeting));
}

// Gives a member its result, from the elements of all the inputs.
void compute_result(Member& member, const Roll& roll, const Arrangement& arrangement) {
  const Layout& layout = arrangement.layout();
  const CollectiveKind kind = member.call->kind;
  const std::size_t width = size_of(member.output.dtype());
  const auto element = [&](std::size_t seat, std::int64_t index) {
    return roll.elements(seat) + static_cast<std::size_t>(index) * width;
  };
  if (member.output.count() == 0 || member.is_root() || kind == CollectiveKind::barrier) return;
  if (kind == CollectiveKind::broadcast) {
    std::memcpy(member.output.mutable_data(), element(layout.root, 0), member.output.bytes());
  } else if (kind == CollectiveKind::all_reduce || kind == CollectiveKind::reduce_scatter) {
    const Combiner combiner(member.output.dtype(), member.call->reduce, layout.ranks);
    const std::int64_t first =
        kind == CollectiveKind::all_reduce
            ? 0
            : part_of(layout.count / layout.row, layout.ranks, member.seat).begin * layout.row;
    member.for_each_run(0, 0, member.output.count(), [&](std::int64_t begin, std::int64_t end) {
      for (; begin < end; begin += combiner.block()) {
        const auto term = [&](std::size_t seat) {
          return Combiner::Term{element(seat, first + begin)};
        };
        combiner.combine(layout.ranks, term, member.address(member.output, begin), true,
                         std::min(combiner.block(), end - begin));
      }
    });
  } else {
    const Algorithm& algorithm = *arrangement.algorithm();
    for (std::int64_t index = 0; index < algorithm.step_count(layout, member.seat); ++index) {
      const Step step = algorithm.step(layout, member.seat, index);
      std::byte* const to = member.address(member.output, step.to);
      const std::size_t bytes = static_cast<std::size_t>(step.count) * width;
      step.action == Step::Action::zero ? std::memset(to, 0, bytes)
                                        : std::memcpy(to, element(step.peer, step.from), bytes);
    }
  }
}

}  // namespace

Status Relay::open(std::shared_ptr<const Span> span, std::uint64_t name, Topic& topic,
                   std::span<Member* const> local, Tensor parcel) {
  span_ = std::move(span);
  ready_topic_ = {name, TopicId::certain};
  offers_.resize(topic.votes.size());
  offers_.swap(topic.votes);
  parcel_ = std::move(parcel);
  local_.clear();
  for (const std::size_t seat : span_->local_seats) {
    if (local[seat] != nullptr) local_.push_back(local[seat]);
  }
  try {
    roll_.read(*span_, offers_, local);
    check_one_call(roll_.members());
    check_members_agree(roll_.members());
  } catch (...) {
    return caught_status();
  }
  // Every process finds a disagreement for itself. What follows may fail in only one.
  try {
    if (!is_point_to_point()) arrangement_.arrange(roll_.members(), tuning_);
    if (is_point_to_point() && !parcel_)
      local_[0]->output =
          local_[0]->allocate_on_host(roll_.members()[Meeting::sender]->input.type());
  } catch (...) {
    failure = caught_status();
  }
  return roll_.has_elements() ? std::exchange(failure, {}) : Status();
}

void Relay::start(std::unique_ptr<Relay> relay) noexcept {
  // From here it belongs to whichever of its parts is still going on.
  Relay& self = *relay.release();
  if (self.roll_.has_elements()) {
    if (self.local_.size() <= 2 && (self.scheduler_.is_inside() || has_default_float_mode()))
      return self.take_from_offers();
    return self.scheduler_.spawn(
        self, [](Task& task) noexcept { static_cast<Relay&>(task).take_from_offers(); });
  }
  self.assembly_.begin_transfer();
  self.run = [](Task& task) noexcept {
    auto& started = static_cast<Relay&>(task);
    std::optional<Future<void>> work;
    try {
      if (started.failure.ok())
        work = started.is_point_to_point() ? started.prepare_parcel() : started.prepare_route();
    } catch (...) {
      started.failure = caught_status();
    }
    if (!work) return started.vote_ready();
    work->on_ready([&started, work = *work] {
      started.note(work);
      started.vote_ready();
    });
  };
  self.assembly_.link().resume(self);
}

void Relay::take_from_offers() noexcept {
  for (Member* member : local_) {
    if (!is_point_to_point()) {
      compute_result(*member, roll_, arrangement_);
    } else if (member->expected != nullptr) {
      std::memcpy(member->output.mutable_data(), roll_.elements(Meeting::sender),
                  member->output.bytes());
    }
  }
  end_members();
}

std::optional<Future<void>> Relay::prepare_route() {
  const auto needs_stand_in = [](const Member* member) {
    return member->input.card() || member->output.card() || !member->pieces.empty();
  };
  std::optional<Future<void>> staged;
  if (arrangement_.algorithm() != nullptr && std::ranges::any_of(local_, needs_stand_in))
    staged = staging_.emplace(local_, true).begin();
  try {
    route_ =
        make_route(*span_, assembly_.spread().process(), roll_.members(), arrangement_, tuning_);
  } catch (...) {
    failure = caught_status();
  }
  return staged;
}

std::optional<Future<void>> Relay::prepare_parcel() {
  const bool sends = static_cast<bool>(parcel_);
  std::optional<Future<void>> fetched;
  if (parcel_.card()) {
    Tensor on_host(parcel_.dtype(), parcel_.shape());
    fetched = start_copy(on_host, parcel_);
    parcel_ = std::move(on_host);
  }
  Tensor& data = sends ? parcel_ : local_[0]->output;
  const std::uint32_t peer = span_->owners[sends ? Meeting::receiver : Meeting::sender];
  if (data.count() > 0)
    route_.stages.push_back({.legs = {{peer, sends, {data.mutable_data(), data.bytes()}}}});
  return fetched;
}

void Relay::note(const Future<void>& work) noexcept {
  if (const Status outcome = work.wait(); !outcome.ok() && failure.ok())
    failure = roll_.members()[0]->cite(outcome);
}

void Relay::vote_ready() noexcept {
  mailbox_.post(*this, [](Task& message) noexcept {
    auto& self = static_cast<Relay&>(message);
    Assembly& assembly = self.assembly_;
    Topic& topic = assembly.join(self.ready_topic_, self.span_->processes, self);
    try {
      const std::uint32_t tag = assembly.link().take_tag();
      self.tags_.assign(topic.votes.size(), tag);
      WireWriter(assembly.payload(topic)).put(tag);
    } catch (...) {
      self.failure = caught_status();
    }
    assembly.vote_and_review(topic, Status(self.failure));
  });
}

void Relay::on_decided(Topic& topic) noexcept {
  failure = verdict_of(topic.votes);
  if (!failure.ok()) return finish();
  for (const std::size_t process : span_->processes)
    tags_[process] = WireReader(topic.votes[process].payload).take<std::uint32_t>();
  run = [](Task& task) noexcept { static_cast<Relay&>(task).advance(); };
  assembly_.link().resume(*this);
}

void Relay::advance() noexcept {
  while (failure.ok()) {
    if (begun_ > 0) {
      for (const Chore& chore : route_.stages[begun_ - 1].chores) route_.perform(chore);
    }
    if (begun_ == route_.stages.size()) break;
    const std::vector<Leg>& legs = route_.stages[begun_++].legs;
    if (!legs.empty()) return assembly_.link().carry(*this, legs, tags_, route_.scratch);
  }
  finish();
}

void Relay::finish() noexcept {
  // Owners hear of every failure in the rendezvous.
  const auto end = [this] {
    if (failure.ok()) return end_members();
    mailbox_.post(*this,
                  [](Task& message) noexcept { static_cast<Relay&>(message).end_members(); });
  };
  if (!staging_) return end();
  const Future<void> returned = staging_->finish(failure.ok());
  returned.on_ready([this, returned, end] {
    note(returned);
    end();
  });
}

void Relay::end_members() noexcept {
  staging_.reset();
  route_ = {};
  begun_ = 0;
  parcel_.reset();
  // All inputs go first, so that a result written in place has one owner when it is next used.
  for (Member* member : local_) {
    if (member->call->kind == CollectiveKind::send) member->output = member->input;
    member->input.reset();
  }
  for (Member* member : local_) {
    member->status = failure;
    if (!failure.ok()) member->output = member->lengths = {};
    member->end();
  }
  if (!tags_.empty()) assembly_.link().give_back(tags_[assembly_.spread().process()]);
  if (!roll_.has_elements()) assembly_.end_transfer();
  discard(std::unique_ptr<Relay>(this));
}

void Relay::discard(std::unique_ptr<Relay> relay) noexcept {
  relay->roll_.clear();
  relay->parcel_.reset();
  relay->span_.reset();
  relay->tags_.clear();
  relay->failure = {};
  Recycler<Relay>& home = relay->home_;
  home.give(std::move(relay));
}

}  // namespace rondo
