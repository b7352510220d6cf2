#include "collective/remote/remote_exchange.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "actor/float_mode.hpp"
#include "core/fail.hpp"
#include "gpu/copy.hpp"

namespace rondo {
namespace {

// With more ranks than this to compute, small steps are too long for the rendezvous's thread.
constexpr std::size_t most_ranks_in_actor = 16;
// With more, planning a route twice is a small part of following it.
constexpr std::int64_t most_likely_scratch = std::int64_t{256} << 10;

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

}  // namespace

Status RemoteExchange::open(std::shared_ptr<const Span> span, Votes& offers,
                            std::span<Member* const> local, Tensor send_buffer) {
  span_ = std::move(span);
  std::swap(offers_, offers);
  send_buffer_ = std::move(send_buffer);
  local_.clear();
  for (const std::size_t participant : span_->local_participants) {
    if (local[participant] != nullptr) local_.push_back(local[participant]);
  }
  try {
    participants_.read(*span_, offers_, local, tuning_);
    check_one_call(participants_.members());
    check_members_agree(participants_.members());
  } catch (...) {
    return caught_status();
  }
  // Every process finds a disagreement for itself. What follows may fail in only one.
  try {
    if (participants_.has_common_result()) {
      arrangement_.arrange(participants_.members(), tuning_);
      return {};
    }
    if (!is_point_to_point()) {
      arrangement_.arrange(participants_.members(), fitted_tuning(), span_.get(),
                           participants_.has_elements());
    }
    if (has_steps() && participants_.has_elements()) prepare_offered_steps();
    if (is_point_to_point() && !send_buffer_)
      local_[0]->output =
          local_[0]->allocate_on_host(participants_.members()[Meeting::sender]->input.type());
  } catch (...) {
    failure = caught_status();
  }
  return participants_.has_elements() ? std::exchange(failure, {}) : Status();
}

// Where chunks can be borrowed, a segment fits in one, even as the wider partials of f16 and bf16.
CollectiveTuning RemoteExchange::fitted_tuning() const noexcept {
  CollectiveTuning fitted = tuning_;
  const std::optional<std::size_t> most = assembly_.link().most_borrowed(span_->processes);
  if (!most) return fitted;
  const DType dtype = participants_.members()[0]->input.dtype();
  const std::size_t widening = dtype == DType::f16 || dtype == DType::bf16 ? 2 : 1;
  fitted.network_segment_bytes = std::min(fitted.network_segment_bytes, *most / widening);
  return fitted;
}

void RemoteExchange::start(std::unique_ptr<RemoteExchange> exchange) noexcept {
  // From here it belongs to whichever of its parts is still going on.
  RemoteExchange& self = *exchange.release();
  if (self.participants_.has_elements()) {
    Scheduler& scheduler = *self.assembly_.scheduler();
    if (self.local_.size() <= 2 && self.computed_ranks_.size() <= most_ranks_in_actor &&
        (scheduler.is_inside() || has_default_float_mode()))
      return self.take_from_offers();
    return scheduler.spawn(
        self, [](Task& task) noexcept { static_cast<RemoteExchange&>(task).take_from_offers(); });
  }
  self.assembly_.begin_transfer();
  self.run = [](Task& task) noexcept {
    auto& started = static_cast<RemoteExchange&>(task);
    std::optional<Future<void>> work;
    try {
      if (started.failure.ok())
        work =
            started.is_point_to_point() ? started.prepare_send_buffer() : started.prepare_route();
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

// A rank of another process is computed here if one that is computed here reads what it writes.
void RemoteExchange::prepare_offered_steps() {
  const Algorithm& algorithm = *arrangement_.algorithm();
  const Layout& layout = arrangement_.layout();
  computed_ranks_ = span_->local_participants;
  for (std::size_t done = 0; done < computed_ranks_.size(); ++done) {
    const std::size_t rank = computed_ranks_[done];
    for (std::int64_t index = algorithm.step_count(layout, rank); index-- > 0;) {
      const Step step = algorithm.step(layout, rank, index);
      Member& peer = *participants_.members()[step.peer];
      if (step.source == Area::input || peer.output) continue;
      peer.output = peer.allocate_on_host({peer.input.dtype(), {peer.proxy_output_count}});
      computed_ranks_.push_back(step.peer);
    }
  }
  access_.open(participants_.members(), algorithm);
}

void RemoteExchange::take_from_offers() noexcept {
  if (has_steps())
    participants_.has_common_result() ? write_common_result() : perform_offered_steps();
  if (is_point_to_point() && !local_.empty() && local_[0]->expected != nullptr) {
    const Tensor& sent = participants_.members()[Meeting::sender]->input;
    std::memcpy(local_[0]->output.mutable_data(), sent.data(), sent.bytes());
  }
  end_members();
}

// The terms are copies, so a result may be written over its input.
void RemoteExchange::write_common_result() noexcept {
  const std::span<const OfferedTerm> terms = participants_.terms();
  Member& first = *local_[0];
  const std::size_t width = size_of(first.input.dtype());
  const auto copy = [&](Member& member, const auto& source_at) {
    member.for_each_run(0, 0, member.input.count(), [&](std::int64_t begin, std::int64_t end) {
      std::memcpy(member.address(Area::output, begin), source_at(begin),
                  static_cast<std::size_t>(end - begin) * width);
    });
  };
  if (first.input.count() == 0) return;
  if (first.call->kind == CollectiveKind::broadcast) {
    const auto sent = [&](std::int64_t element) {
      return terms[0].data.data() + static_cast<std::size_t>(element) * width;
    };
    for (Member* member : local_) {
      if (!member->is_root()) copy(*member, sent);
    }
    return;
  }
  const Combiner combiner(first.input.dtype(), first.call->reduce, span_->owners.size(),
                          Order::pairwise);
  first.for_each_run(0, 0, first.input.count(), [&](std::int64_t begin, std::int64_t end) {
    const auto term = [&](std::size_t index) {
      const auto& [participant, ranks, data] = terms[index];
      return Combiner::Term{data.data() + combiner.bytes_of(begin, ranks > 1), ranks > 1, ranks};
    };
    for (; begin < end; begin += combiner.block()) {
      combiner.combine_block(terms.size(), term, first.address(Area::output, begin), true,
                             std::min(combiner.block(), end - begin));
    }
  });
  for (Member* member : std::span(local_).subspan(1))
    copy(*member, [&](std::int64_t element) { return first.address(Area::output, element); });
}

void RemoteExchange::perform_offered_steps() noexcept {
  const Algorithm& algorithm = *arrangement_.algorithm();
  const Layout& layout = arrangement_.layout();
  // Any rank's `fold_all` writes to the outputs here.
  const bool looks_at_all = !algorithm.only_copies_inputs;
  const std::size_t ranks = looks_at_all ? layout.ranks : computed_ranks_.size();
  for (std::int64_t round = 0, rounds = 1; round < rounds; ++round) {
    for (std::size_t index = 0; index < ranks; ++index) {
      const std::size_t rank = looks_at_all ? index : computed_ranks_[index];
      const std::int64_t steps = algorithm.step_count(layout, rank);
      rounds = std::max(rounds, steps);
      if (round >= steps) continue;
      const Step step = algorithm.step(layout, rank, round);
      const Member& member = *participants_.members()[rank];
      if (step.count > 0 && (member.output || step.action == Step::Action::fold_all))
        access_.perform(rank, round, step);
    }
  }
}

std::optional<Future<void>> RemoteExchange::prepare_route() {
  if (!has_steps()) return std::nullopt;
  const auto needs_stand_in = [](const Member* member) {
    return member->input.card() || member->output.card() || !member->pieces.empty();
  };
  std::optional<Future<void>> staged;
  if (std::ranges::any_of(local_, needs_stand_in)) staged = fetch_inputs();
  try {
    access_.open(participants_.members(), *arrangement_.algorithm());
    route_ = make_route(*span_, arrangement_, access_, *local_[0], staging_ ? &*staging_ : nullptr,
                        likely_scratch_);
    const std::int64_t scratch = route_.scratch ? route_.scratch.count() : 0;
    likely_scratch_ = scratch <= most_likely_scratch ? scratch : 0;
  } catch (...) {
    failure = caught_status();
  }
  return staged;
}

// The inputs are all down before this process votes that it is ready. Past that vote it could not
// tell the others that a copy had failed, and they would take what it sent for its input.
Future<void> RemoteExchange::fetch_inputs() {
  const auto fetched = std::make_shared<Tally>();
  staging_.emplace(local_, true).begin(*fetched);
  staging_->fetch_inputs(Staging::everything, fetched);
  delivered_ = std::make_shared<Tally>();
  return fetched->future();
}

std::optional<Future<void>> RemoteExchange::prepare_send_buffer() {
  const bool sends = static_cast<bool>(send_buffer_);
  std::optional<Future<void>> fetched;
  if (send_buffer_.card()) {
    Tensor on_host(send_buffer_.dtype(), send_buffer_.shape());
    fetched = start_copy(on_host, send_buffer_);
    send_buffer_ = std::move(on_host);
  }
  Tensor& data = sends ? send_buffer_ : local_[0]->output;
  const std::uint32_t peer = span_->owners[sends ? Meeting::receiver : Meeting::sender];
  if (data.count() > 0)
    route_.stages.push_back({.transfers = {{peer, sends, {data.mutable_data(), data.bytes()}}}});
  return fetched;
}

void RemoteExchange::note(const Future<void>& work) noexcept {
  if (const Status outcome = work.wait(); !outcome.ok() && failure.ok())
    failure = participants_.members()[0]->cite(outcome);
}

void RemoteExchange::vote_ready() noexcept {
  assembly_.mailbox().post(*this, [](Task& message) noexcept {
    auto& self = static_cast<RemoteExchange&>(message);
    Assembly& assembly = self.assembly_;
    Topic& topic = assembly.join({self.name(), TopicId::certain}, self.span_->processes, self);
    try {
      const std::uint32_t tag = assembly.link().take_tag();
      self.tags_.assign(assembly.spread().processes(), tag);
      WireWriter(topic.payload).put(tag);
    } catch (...) {
      self.failure = caught_status();
    }
    assembly.vote_and_review(topic, Status(self.failure));
  });
}

void RemoteExchange::on_decided(Topic& topic) noexcept {
  failure = verdict_of(topic.votes);
  if (!failure.ok()) return finish();
  for (const std::size_t process : span_->processes)
    tags_[process] = WireReader(topic.votes.find(process)->payload).take<std::uint32_t>();
  run = [](Task& task) noexcept { static_cast<RemoteExchange&>(task).advance(); };
  assembly_.link().resume(*this);
}

void RemoteExchange::advance() noexcept {
  while (failure.ok() && next_stage_ < route_.stages.size()) {
    const Route::Stage& stage = route_.stages[next_stage_++];
    for (const auto& operation : stage.operations) operation();
    assembly_.link().return_borrowed(*this);
    if (stage.transfers.empty()) continue;
    if (staging_) staging_->deliver_results(staging_->window(), delivered_);
    return assembly_.link().carry(*this, stage.transfers, tags_, route_.scratch);
  }
  finish();
}

void RemoteExchange::finish() noexcept {
  // Owners hear of every failure in the rendezvous.
  const auto end = [this] {
    if (failure.ok()) return end_members();
    assembly_.mailbox().post(
        *this, [](Task& message) noexcept { static_cast<RemoteExchange&>(message).end_members(); });
  };
  if (!staging_) return end();
  if (failure.ok()) staging_->deliver_results(0, delivered_);
  staging_->end();
  const Future<void> returned = std::exchange(delivered_, nullptr)->future();
  returned.on_ready([this, returned, end] {
    note(returned);
    end();
  });
}

void RemoteExchange::end_members() noexcept {
  staging_.reset();
  route_ = {};
  next_stage_ = 0;
  send_buffer_.reset();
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
  if (!participants_.has_elements()) assembly_.end_transfer();
  discard(std::unique_ptr<RemoteExchange>(this));
}

void RemoteExchange::discard(std::unique_ptr<RemoteExchange> exchange) noexcept {
  exchange->participants_.clear();
  exchange->computed_ranks_.clear();
  exchange->send_buffer_.reset();
  exchange->span_.reset();
  exchange->tags_.clear();
  exchange->failure = {};
  Recycler<RemoteExchange>& home = exchange->home_;
  home.give(std::move(exchange));
}

}  // namespace rondo
