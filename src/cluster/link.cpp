#include "cluster/link.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "actor/float_mode.hpp"
#include "cluster/wire.hpp"
#include "core/fail.hpp"

namespace rondo {
namespace {

using namespace std::chrono_literals;

constexpr Duration quiet_after = 1ms;
constexpr Duration shortest_tick = 1ms;
// A waiter outlasts a peer's tick. Otherwise two could take turns at sleeping through each other's
// messages.
constexpr Duration waiters_patience = 3 * shortest_tick;
constexpr Duration longest_tick = 10ms;
constexpr int polls_a_turn = 32;
// A waiter keeps its core for some tens of microseconds, in which a peer with its own answers.
constexpr int turns_before_yielding = 16;
// A yield that takes longer has let another thread run.
constexpr Duration longest_idle_yield = 2us;

// A message that starts with this tells of a loss.
constexpr char loss_mark = '\0';
constexpr std::string_view farewell = "\xff";

}  // namespace

Link::Link(Scheduler& scheduler, std::unique_ptr<Network> network, const Spread& spread,
           Duration peer_timeout)
    : scheduler_(scheduler),
      network_(std::move(network)),
      spread_(spread),
      peer_timeout_(peer_timeout),
      peers_(spread.processes()),
      heartbeats_(spread),
      ticking_(scheduler, [this] { tick(); }) {}

void Link::start(Callbacks callbacks) {
  callbacks_ = std::move(callbacks);
  reports_news_ = network_->report_news([this] { poll(false); });
  for (const int descriptor : network_->descriptors())
    signals_.emplace_back().descriptor = descriptor;
  clock_since_ = next_beat_ = scheduler_.now();
  ticking_.ring_by(next_beat_);
}

void Link::send_unless_parted(std::size_t to, std::string_view message) {
  Peer& peer = peers_[to];
  const std::lock_guard lock(peer.lock);
  if (peer.was_told_farewell) return;
  peer.was_told_farewell = message == farewell;
  network_->send(to, message);
}

void Link::leave() noexcept {
  heartbeats_.note_leaving();
  for (std::size_t peer = 0; peer < peers_.size(); ++peer) {
    if (peer != spread_.process()) send(peer, farewell);
  }
}

void Link::send(std::size_t to, std::string_view message) noexcept try {
  if (is_lost_) return;
  bytes_sent_.fetch_add(message.size(), std::memory_order_relaxed);
  send_unless_parted(to, message);
  heartbeats_.note_sent(to);
  stir();
} catch (...) {
  lose(with_context(spread_.name_of(to) + " cannot be reached", caught_status()));
}

std::uint32_t Link::take_tag() {
  const std::lock_guard lock(mutex_);
  if (tags_.size() == network_->tag_count())
    fail(Code::resource_exhausted, "{} large transfers are under way already", tags_.size());
  do {
    next_tag_ = (next_tag_ + 1) % network_->tag_count();
  } while (!tags_.insert(next_tag_).second);
  return next_tag_;
}

void Link::give_back(std::uint32_t tag) noexcept {
  const std::lock_guard lock(mutex_);
  tags_.erase(tag);
}

void Link::carry(Flow& flow, std::span<const Transfer> transfers,
                 std::span<const std::uint32_t> tags, const Tensor& scratch) noexcept {
  std::unique_lock lock(mutex_);
  if (is_lost_) flow.failure = loss_;
  if (is_lost_ || (transfers.empty() && reports_news_)) {
    lock.unlock();
    return scheduler_.spawn(flow);
  }
  ++flow_count_;
  transfers.empty() ? void(flow.next = std::exchange(ready_, &flow)) : void(carried_.insert(&flow));
  try {
    for (const Transfer& transfer : transfers) {
      if (!transfer.is_sent) continue;
      bytes_sent_.fetch_add(transfer.data.size(), std::memory_order_relaxed);
      heartbeats_.note_sent(transfer.peer);
    }
    if (!transfers.empty())
      flow.pipeline.begin(flow, *network_, spare_buffers_, transfers, tags, scratch);
    lock.unlock();
    // The network knows nothing of a flow that is only resumed.
    if (is_armed_) resume_ticking();
    stir();
  } catch (...) {
    lock.unlock();
    lose(with_context("the network has failed", caught_status()));
  }
}

std::optional<std::size_t> Link::most_borrowed(const Processes& processes) const noexcept {
  const auto is_near = [&](std::size_t process) {
    return process == spread_.process() || network_->shares_memory(process);
  };
  if (!std::ranges::all_of(processes, is_near)) return std::nullopt;
  return network_->chunk_bytes();
}

void Link::on_message(std::size_t from, std::string_view message) noexcept {
  heartbeats_.note_heard(from);
  if (message == farewell) peers_[from].news.has_departed = true;
  if (message.starts_with(loss_mark)) peers_[from].news.has_answered = true;
  if (is_lost_) return;
  if (Heartbeats::is_heartbeat(message)) return take_heartbeat(from, message);
  if (message[0] == loss_mark) return lose(WireReader(message.substr(1)).take_status());
  note_activity();
  if (message != farewell) return callbacks_.on_message(from, message);
  send(from, farewell);
  heartbeats_.note_farewell(from);
  ++farewells_;
  callbacks_.on_farewell(from);
}

void Link::on_carried(void* owner) noexcept try {
  if (has_wound_up_) return;
  auto& slot = *static_cast<Pipeline::Slot*>(owner);
  note_activity();
  const std::lock_guard lock(mutex_);
  Flow& flow = *slot.flow;
  if (!flow.pipeline.advance(slot)) return;
  carried_.erase(&flow);
  flow.next = std::exchange(ready_, &flow);
} catch (...) {
  lose(with_context("the network has failed", caught_status()));
}

void Link::on_lost(std::size_t process, std::string_view how) noexcept {
  peers_[process].news.is_disconnected = true;
  if (!heartbeats_.has_left(process)) lose(spread_.loss_of(process, how));
}

void Link::poll(bool may_compute) noexcept {
  // The acquire pairs with the release below.
  if (is_stopped_ || is_polling_.exchange(true, std::memory_order_acquire)) return;
  if (is_armed_ && is_armed_.exchange(false)) {
    network_->disarm();
    resume_ticking();
  }
  try {
    if (!is_lost_) network_->poll(*this);
  } catch (...) {
    lose(with_context("the network has failed", caught_status()));
  }
  if (is_lost_) wind_up();
  is_polling_.store(false, std::memory_order_release);

  if (flow_count_ == 0) return;
  std::unique_lock lock(mutex_);
  Task* ready = std::exchange(ready_, nullptr);
  lock.unlock();
  while (ready != nullptr) {
    Task& flow = *std::exchange(ready, ready->next);
    --flow_count_;
    may_compute ? flow.run(flow) : scheduler_.spawn(flow);
  }
}

bool Link::arm() noexcept {
  // The acquire pairs with the release below, and with that in poll.
  if (signals_.empty() || is_stopped_ || is_lost_ ||
      is_polling_.exchange(true, std::memory_order_acquire)) {
    return false;
  }
  // The flag is set first, so that either a flow that is resumed is seen here, or `carry` sees the
  // flag.
  const bool was_armed = is_armed_.exchange(true);
  bool is_idle = false;
  try {
    std::unique_lock lock(mutex_);
    const bool has_ready_flow = ready_ != nullptr;
    lock.unlock();
    is_idle = !has_ready_flow && network_->arm() && watch_signals();
  } catch (...) {
    lose(with_context("the network has failed", caught_status()));
  }
  if (!is_idle) is_armed_ = false;
  is_polling_.store(false, std::memory_order_release);
  if (!is_idle && was_armed) resume_ticking();
  return is_idle;
}

bool Link::watch_signals() {
  return std::ranges::all_of(signals_, [this](Signal& signal) {
    if (signal.is_watched.exchange(true)) return true;
    const bool can_watch = scheduler_.call_when_readable(signal.descriptor, [this, &signal] {
      signal.is_watched = false;
      tick();
    });
    if (!can_watch) signal.is_watched = false;
    return can_watch;
  });
}

void Link::resume_ticking() noexcept { ticking_.ring_by(scheduler_.now() + shortest_tick); }

// Relaxed, as everywhere, and a count may be lost: activity only decides how eagerly to poll.
void Link::note_activity() noexcept {
  activity_.store(activity_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

void Link::stir() noexcept {
  note_activity();
  // A replica polls when it comes to wait.
  if (const Locals& here = locals(); here.parker == nullptr && !here.will_poll) hurry();
}

void Link::hurry() noexcept {
  // A waiter that is still polling sets it again, and so sends the task away.
  if (was_helped_) was_helped_ = false;
  start_poller();
}

void Link::start_poller() noexcept {
  if (reports_news_ || is_stopped_ || has_poller_.load() || has_poller_.exchange(true)) return;
  poller_since_ = scheduler_.now();
  scheduler_.spawn_behind(*this,
                          [](Task& task) noexcept { static_cast<Link&>(task).poll_as_task(); });
}

bool Link::is_quiet(std::uint64_t& seen, Instant& since, Duration length) noexcept {
  const Instant now = scheduler_.now();
  const std::uint64_t activity = activity_.load(std::memory_order_relaxed);
  if (std::exchange(seen, activity) != activity) since = now;
  return now - since > length || is_stopped_ || is_lost_;
}

bool Link::may_stop_polling() noexcept {
  return arm() || flow_count_ == 0 || is_stopped_ || is_lost_;
}

void Link::poll_as_task() noexcept {
  const std::uint64_t before = activity_.load(std::memory_order_relaxed);
  int polls = 0;
  while (polls++ < polls_a_turn && activity_.load(std::memory_order_relaxed) == before) poll(true);
  // The peer that is awaited may need this core.
  if (polls > polls_a_turn) std::this_thread::yield();
  if (was_helped_ || (is_quiet(poller_seen_, poller_since_, quiet_after) && may_stop_polling())) {
    has_poller_ = false;
    return;
  }
  scheduler_.spawn_behind(*this);
}

void Link::help_until(FunctionRef<bool()> is_done) noexcept {
  if (reports_news_) return;
  const bool may_compute = has_default_float_mode();
  const bool would_poll = std::exchange(locals().will_poll, true);
  const auto take_turn = [&] {
    was_helped_.store(true, std::memory_order_relaxed);
    for (int polls = 0; polls < polls_a_turn; ++polls) {
      poll(may_compute);
      if (is_done()) return true;
    }
    return false;
  };
  std::uint64_t seen = ~std::uint64_t{0};
  Instant since;
  int turns_to_keep = is_core_shared_.load(std::memory_order_relaxed) ? 0 : turns_before_yielding;
  while (!take_turn()) {
    if (turns_to_keep > 1) {
      --turns_to_keep;
      continue;
    }
    const Instant before = scheduler_.now();
    std::this_thread::yield();
    // Relaxed: it is only a hint.
    is_core_shared_.store(scheduler_.now() - before > longest_idle_yield,
                          std::memory_order_relaxed);
    if (!is_quiet(seen, since, waiters_patience)) continue;
    was_helped_ = false;
    if (may_stop_polling()) break;
  }
  locals().will_poll = would_poll;
}

void Link::tick() noexcept {
  // Taking a message from under a waiter would hand its work to the pool.
  const bool was_helped = was_helped_.exchange(false);
  const bool was_armed = is_armed_.exchange(false);
  if (was_armed) network_->disarm();
  if (!was_helped || was_armed || is_lost_) poll(false);
  const Instant now = scheduler_.now();
  if (now >= next_beat_) {
    next_beat_ = now + peer_timeout_ / Heartbeats::beats_a_timeout;
    beat();
  }
  if (is_stopped_) return;
  // More is likely to follow news, and a task takes that for less than a wake-up each.
  const bool has_news = !is_quiet(clock_seen_, clock_since_, quiet_after);
  if (!was_helped && !has_news && arm()) return ticking_.ring_by(next_beat_);
  if (flow_count_ > 0) clock_since_ = now;
  if (!was_helped && (has_news || flow_count_ > 0) && !is_lost_) start_poller();
  const Duration pause = std::clamp((now - clock_since_) / 8, shortest_tick, longest_tick);
  ticking_.ring_by(reports_news_ ? next_beat_ : std::min(next_beat_, now + pause));
}

void Link::beat() noexcept try {
  if (is_lost_) return;
  const std::optional<std::size_t> silent = heartbeats_.beat(
      [this](std::size_t to, std::string_view message) { send_unless_parted(to, message); });
  if (!silent) return;
  lose(spread_.loss_of(*silent, fmt::format("has not answered for {} s; it is frozen or gone",
                                            to_seconds(peer_timeout_))));
} catch (...) {
  lose(with_context("the network has failed", caught_status()));
}

void Link::take_heartbeat(std::size_t from, std::string_view heartbeat) noexcept try {
  if (heartbeats_.take(from, heartbeat)) send_unless_parted(from, Heartbeats::answer);
} catch (...) {
  lose(with_context("the network has failed", caught_status()));
}

void Link::lose(const Status& cause) noexcept {
  {
    const std::lock_guard lock(mutex_);
    if (is_lost_) return;
    loss_ = is_loss(cause) ? cause : loss_of(cause);
    is_lost_ = true;
  }
  ticking_.ring_by(scheduler_.now());
}

std::optional<std::vector<PeerNews>> Link::poll_for_news() {
  std::vector<PeerNews> news(peers_.size());
  // The acquire pairs with the release below, and with that in poll.
  if (!has_wound_up_ || is_polling_.exchange(true, std::memory_order_acquire)) return std::nullopt;
  try {
    network_->poll(*this);
  } catch (...) {
    // The failure is ignored: a network that has failed leaves the peers silent.
  }
  for (std::size_t peer = 0; peer < peers_.size(); ++peer) {
    news[peer] = peers_[peer].news;
    news[peer].has_exited = peer != spread_.process() && network_->has_exited(peer);
  }
  is_polling_.store(false, std::memory_order_release);
  return news;
}

// Every process tells every other itself. Otherwise one might see this process exit before it had
// heard of the first loss, and name the wrong one.
void Link::wind_up() noexcept {
  if (has_wound_up_.exchange(true)) return;
  std::string notice(1, loss_mark);
  WireWriter(notice).put_status(loss_);
  for (std::size_t peer = 0; peer < peers_.size(); ++peer) {
    try {
      if (peer != spread_.process()) send_unless_parted(peer, notice);
    } catch (...) {
      // The failure is ignored: this process's neighbours will miss its beats, and tell that peer.
    }
  }
  std::unique_lock lock(mutex_);
  std::vector<std::shared_ptr<void>> memory;
  for (Flow* flow : std::exchange(carried_, {})) {
    memory.push_back(flow->pipeline.abandon());
    flow->failure = loss_;
    flow->next = std::exchange(ready_, flow);
  }
  network_->abandon(std::move(memory));
  lock.unlock();
  callbacks_.on_loss(loss_);
}

}  // namespace rondo
