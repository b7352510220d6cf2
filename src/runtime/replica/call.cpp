#include "runtime/replica/call.hpp"

#include <algorithm>
#include <cstring>
#include <exception>

#include "core/fail.hpp"
#include "gpu/copy.hpp"
#include "runtime/engine.hpp"
#include "runtime/replica/team.hpp"

namespace rondo {
namespace {

// A longer copy would hold the rendezvous up.
constexpr std::size_t most_bytes_copied_at_once = std::size_t{16} << 10;

}  // namespace

Call::Call(std::shared_ptr<Team> team, std::size_t rank, std::shared_ptr<Channel> key_channel,
           std::size_t key_participant, const CollectiveCall& what, const CallOptions& options)
    : FutureState(team->waiter(rank), [this] { ask_to_stop(); }),
      team_(std::move(team)),
      rank_(rank),
      what_(what) {
  mark_borrowing();
  channel = std::move(key_channel);
  meeting = &channel->meeting;
  participant = key_participant;
  call = &what_;
  label = team_->label(rank);
  if (!options.site.empty() || !options.description.empty()) {
    annotations_.reserve(options.site.size() + options.description.size());
    annotations_.append(options.site).append(options.description);
    site = std::string_view(annotations_).substr(0, options.site.size());
    description = std::string_view(annotations_).substr(options.site.size());
  }
  if (options.deadlock_after && options.deadlock_after->count() > 0)
    deadlock_after_ = to_duration(options.deadlock_after->count());
  allocator = &team_->actor(rank).host_allocator();
  gpu = team_->actor(rank).gpu();
  rendezvous = &team_->engine().rendezvous();
  ended = on_end;
  if (!team_->is_closed()) {
    blocked_thread = [](const Member& member) {
      const auto& self = static_cast<const Call&>(member);
      return self.team_->thread_blocked_on(self);
    };
    return;
  }
  idle_work = &team_->engine().teams().carriers().idle_work();
  thread_index = team_->fiber(rank).thread_index();
}

void Call::accept(const ConstView& view) {
  check_borrowed(view.data(), view.type());
  if (!view.is_contiguous()) {
    refuse("the memory for {} is strided; copy it into contiguous, row-major memory first",
           to_string(view.type()));
  }
  const std::optional<GpuMemory>& where = view.gpu_memory();
  if (!where) return;
  if (gpu == nullptr || gpu->card() != where->card) {
    refuse("the memory for {} is on card {}, but this device is {}", to_string(view.type()),
           where->card, gpu != nullptr ? fmt::format("on card {}", gpu->card()) : "a CPU");
  }
  if (where->stream) gpu->follow(*where->stream);
}

Tensor Call::lend(Loan& loan, const ConstView& view, const TensorType& type) noexcept {
  const void* const data = view.data();
  if (view.gpu_memory()) loan.residence_ = &gpu->residence();
  // Relaxed: the call is not yet shared.
  holds_.store(holds_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  // An empty view may have no address, and memcpy needs one.
  return loan.adopt(static_cast<std::byte*>(data != nullptr ? const_cast<void*>(data) : &loan),
                    type);
}

void Call::add_claim(const void* data, std::size_t bytes, bool is_written) {
  if (bytes == 0) return;
  const auto begin = reinterpret_cast<std::uintptr_t>(data);
  // A call in place writes what it reads.
  if (claims_.empty() || claims_.back().begin != begin || claims_.back().bytes != bytes)
    claims_.push_back({{}, begin, bytes, this});
  claims_.back().is_written = is_written;
}

void Call::claim_memory() noexcept {
  if (claims_.empty() || !status.ok()) return;
  status = rendezvous->claims().take({claims_.data(), claims_.size()});
  has_claimed_ = status.ok();
}

void Call::read_from(const ConstView& view) {
  accept(view);
  input = lend(input_loan_, view, view.type());
  add_claim(view.data(), input.bytes(), false);
}

void Call::write_to(const View& view) {
  accept(view);
  destination = lend(output_loan_, view, view.type());
  add_claim(view.data(), destination.bytes(), !is_root());
  if (what_.kind == CollectiveKind::receive) expected = &destination.type();
}

void Call::update_parts(std::span<const View> parts) {
  TensorType whole{parts.empty() ? DType::f32 : parts[0].type().dtype, {0}};
  for (const View& part : parts) {
    accept(part);
    if (part.type().dtype != whole.dtype) {
      refuse("part {} is {}, but part 0 is {}; give each dtype a call of its own", pieces_.size(),
             to_string(part.type()), to_string(parts[0].type()));
    }
    if (part.gpu_memory().has_value() != parts[0].gpu_memory().has_value())
      refuse("of parts 0 and {}, only one is on a card; give each a call of its own",
             pieces_.size());
    whole.shape[0] += part.type().shape.count();
    check_size(whole);
    pieces_.push_back({static_cast<std::byte*>(const_cast<void*>(part.data())),
                       part.type().shape.count(), whole.shape[0]});
    add_claim(part.data(), static_cast<std::size_t>(pieces_.back().count) * size_of(whole.dtype),
              true);
  }
  pieces = pieces_;
  const ConstView first = parts.empty() ? View(std::span<float>()) : parts[0];
  input = lend(input_loan_, first, whole);
  destination = lend(output_loan_, first, whole);
}

void Call::exchange_lengths(std::span<const std::int64_t> given, std::span<std::int64_t> received) {
  if (received.size() != meeting->participants()) {
    refuse("it needs room for the lengths from {} ranks, but has room for {}",
           meeting->participants(), received.size());
  }
  lengths = Tensor::of<std::int64_t>({static_cast<std::int64_t>(given.size())}, given);
  received_ = received;
  add_claim(received.data(), received.size_bytes(), true);
}

void Call::queue_for(std::vector<std::shared_ptr<Channel>> channels, Meeting stand_in) {
  sources_ = std::move(channels);
  sources = sources_;
  channel = std::make_shared<Channel>(std::move(stand_in), nullptr);
  meeting = &channel->meeting;
}

Future<void> Call::start(std::shared_ptr<Call> call) {
  Call& self = *call;
  Future<void> future = detail::FutureAccess::future<void>(call);
  self.self_ = std::move(call);
  self.team_->begin_call(self);
  // Most calls are waited for at once, and waking a thread to poll would take longer than they do.
  Locals& here = locals();
  const bool would_poll = std::exchange(here.will_poll, !here.waits_refused);
  self.rendezvous->post(self, [](Task& message) noexcept {
    auto& posted = static_cast<Call&>(message);
    fetch_for_writing(&posted, sizeof posted);
    posted.team_->admit(posted);
  });
  here.will_poll = would_poll;
  return future;
}

void Call::ask_to_stop() {
  std::size_t holds = holds_.load();
  while (holds != 0 && !holds_.compare_exchange_weak(holds, holds + 1)) {
  }
  if (holds == 0) return;
  is_recalled_ = true;
  // This thread may still be handling the rendezvous's messages when the runtime has shut down.
  const std::shared_ptr<Team> keeps_engine = team_;
  const char* const reason = std::uncaught_exceptions() > 0
                                 ? "its future was dropped by an exception"
                                 : "its future was cancelled or dropped";
  rendezvous->call([this, reason] {
    if (owner_hook.is_linked()) rendezvous->abandon(*this, cite({Code::cancelled, reason}));
    let_go();
  });
}

void Call::on_end(Member& member) noexcept {
  auto& self = static_cast<Call&>(member);
  if (!self.status.ok()) self.team_->note_failure();
  if (self.expected == nullptr || !self.status.ok()) return self.take_results();
  if (self.output.bytes() <= most_bytes_copied_at_once && !self.output.card() &&
      !self.destination.card()) {
    return self.take_send_buffer();
  }
  self.team_->engine().scheduler().spawn(
      self, [](Task& task) noexcept { static_cast<Call&>(task).take_send_buffer(); });
}

void Call::take_send_buffer() noexcept {
  if (!output.card() && !destination.card()) {
    std::memmove(destination.mutable_data(), output.data(), output.bytes());
    return take_results();
  }
  const Future<void> copy = start_copy(destination, output);
  copy.on_ready([this, copy] {
    if (const Status outcome = copy.wait(); !outcome.ok()) status = cite(outcome);
    rendezvous->post(*this, [](Task& message) noexcept {
      auto& self = static_cast<Call&>(message);
      if (!self.status.ok()) self.team_->note_failure();
      self.take_results();
    });
  });
}

void Call::take_results() noexcept {
  if (status.ok() && !received_.empty())
    std::ranges::copy(lengths.elements<std::int64_t>(), received_.begin());
  for (Tensor* tensor : {&input, &output, &destination, &lengths}) tensor->reset();
  let_go();
}

void Call::let_go() noexcept {
  // Pairs with itself: every use of the memory comes before the future settles.
  if (holds_.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  if (has_claimed_) rendezvous->claims().give_back({claims_.data(), claims_.size()});
  // A cause that came from elsewhere does not say which call it has ended.
  if (!status.ok() && !site.empty() && status.message().find(site) == std::string::npos)
    status = cite(status);
  listeners_due_ = publish(status);
  if (listeners_due_ == nullptr) return finish();
  // They are the host's code, which must not run in a handler.
  team_->engine().scheduler().spawn(*this, [](Task& task) noexcept {
    auto& self = static_cast<Call&>(task);
    notify(self.listeners_due_);
    self.finish();
  });
}

void Call::finish() noexcept {
  const std::shared_ptr<Call> self = std::move(self_);
  std::exchange(team_, nullptr)->end_call(rank_);
}

}  // namespace rondo
