// How a process leaves. It cannot know whether its host is about to exit with a failure, which must
// end the job, so it does not wait for the other hosts. It stays only to finish its transfers, to
// send what it owes, and to hear each process answer its farewell.

#include <algorithm>
#include <utility>

#include "cluster/assembly.hpp"
#include "core/text.hpp"

namespace rondo {
namespace {

using namespace std::chrono_literals;

// Work that was cancelled gets this long to be voted on. A peer's kernel may hold its vote up.
constexpr Duration time_for_votes = 1s;

}  // namespace

Status Assembly::departure_of(std::size_t process) const {
  return spread_.loss_of(process, "has ended its runtime");
}

Status Assembly::absence_of(std::size_t process) const {
  if (!loss_.ok()) return loss_;
  return std::ranges::binary_search(departed_, process) ? departure_of(process) : Status();
}

void Assembly::begin_closing(bool has_failed) {
  mailbox_.call([this, has_failed] {
    if (has_failed) patience_ = std::min(patience_, patience_after_failure);
    if (std::exchange(is_closing_, true)) return;
    waiting_since_ = scheduler_->now();
    review_all();
    close_by_clock();
  });
}

Future<void> Assembly::close() {
  const auto closed = std::make_shared<Promise<void>>([] {}, scheduler_);
  Future<void> future = closed->future();
  begin_closing(false);
  mailbox_.call([this, closed] {
    if (is_closed_) return closed->set_value();
    closings_.push_back(closed);
    go_on_closing();
  });
  return future;
}

void Assembly::close_by_clock() {
  const Instant now = scheduler_->now();
  scheduler_->call_at(now + std::clamp<Duration>((now - waiting_since_) / 8, 1ms, 20ms), [this] {
    mailbox_.call([this] {
      go_on_closing();
      if (!is_closed_) close_by_clock();
    });
  });
}

// The processes below this process would take its farewell for a refusal, while the rest might
// succeed. The abort has the processes that are missing vote, so the outcome comes soon.
bool Assembly::abort_relayed_topics() noexcept {
  bool is_needed = false;
  for (const auto& [id, topic] : topics_) {
    if (topic->last_below == spread_.process() || !topic->has_passed_up || topic->has_passed_down ||
        topic->is_refused) {
      continue;
    }
    request_abort(*topic, departure_of(spread_.process()));
    is_needed = true;
  }
  return is_needed;
}

void Assembly::pass_on_refusals() noexcept {
  for (const auto& [id, topic] : topics_) {
    if (!topic->is_refused || topic->is_direct()) continue;
    begin_message(*topic, Kind::refusal).put_status(topic->trouble);
    for (const VoteEdge& edge : topic->edges) {
      if (!edge.has_told) send_along(*topic, edge);
    }
  }
}

void Assembly::go_on_closing() {
  if (!is_closing_ || is_closed_) return;
  const Duration waited = scheduler_->now() - waiting_since_;
  const bool is_overdue = waited >= patience_;
  if (transfers_ > 0 || (!loss_.ok() && !link_.is_over())) {
    if (is_overdue) link_.lose(departure_of(spread_.process()));
    return;
  }
  if (loss_.ok()) {
    const auto owed = std::ranges::count_if(topics_, [](const auto& entry) {
      return entry.second->voter != nullptr && entry.second->voter->owes_data();
    });
    if (!is_overdue && (owed > 0 || (closings_.empty() && waited < time_for_votes))) return;
    if (!is_overdue && abort_relayed_topics()) return;
    if (owed > 0 && logger_ != nullptr) {
      logger_->write(
          LogLevel::warning,
          "process {} has waited {} s for others to receive {} that it sent, and ends its "
          "runtime; if they are only slow, raise --peer-timeout (in C++, peer_timeout)",
          spread_.process(), to_seconds(patience_),
          counted(static_cast<std::size_t>(owed), "value"));
    }
    pass_on_refusals();
    link_.leave();
    waiting_since_ = scheduler_->now();
    loss_ = {Code::cancelled, "the runtime is shutting down"};
    review_all();
  }
  if (closings_.empty() || !link_.is_over()) return;
  is_closed_ = true;
  link_.stop();
  for (const auto& closing : std::exchange(closings_, {})) closing->set_value();
}

}  // namespace rondo
