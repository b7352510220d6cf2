#include "cluster/assembly.hpp"

#include <algorithm>
#include <utility>

namespace rondo {

Assembly::Assembly(std::shared_ptr<Scheduler> scheduler, Mailbox& mailbox, Link& link,
                   const Spread& spread, VoteFanout fanout, std::function<void()> on_news)
    : scheduler_(std::move(scheduler)),
      mailbox_(mailbox),
      link_(link),
      spread_(spread),
      fanout_(fanout),
      on_news_(std::move(on_news)) {
  const auto on_message = [this](std::size_t from, std::string_view message) {
    std::unique_ptr<IncomingMessage> incoming = spare_messages_.take();
    if (!incoming) incoming = std::make_unique<IncomingMessage>();
    incoming->assembly = this;
    incoming->from = from;
    incoming->bytes = message;
    mailbox_.post(*incoming.release(), [](Task& task) noexcept {
      std::unique_ptr<IncomingMessage> posted(static_cast<IncomingMessage*>(&task));
      Assembly& self = *posted->assembly;
      self.read(posted->from, posted->bytes);
      if (posted->bytes.size() < (1U << 16)) self.spare_messages_.give(std::move(posted));
    });
  };
  const auto on_farewell = [this](std::size_t from) {
    mailbox_.call([this, from] {
      departed_.insert(std::ranges::lower_bound(departed_, from), static_cast<std::uint32_t>(from));
      review_all();
      go_on_closing();
    });
  };
  const auto on_loss = [this](const Status& cause) {
    mailbox_.call([this, cause] {
      loss_ = cause;
      review_all();
      go_on_closing();
    });
  };
  link.start({on_message, on_farewell, on_loss});
}

Topic* Assembly::find(TopicId id) const noexcept {
  const auto found = topics_.find(id);
  return found != topics_.end() ? found->second.get() : nullptr;
}

Topic& Assembly::open(TopicId id) {
  std::unique_ptr<Topic>& topic = topics_[id];
  if (topic) return *topic;
  topic = spare_topics_.take();
  if (!topic) topic = std::make_unique<Topic>();
  topic->id = id;
  return *topic;
}

void Assembly::forget(Topic& topic) noexcept {
  const auto entry = topics_.find(topic.id);
  std::unique_ptr<Topic> over = std::move(entry->second);
  topics_.erase(entry);
  if (topic.voter != nullptr) topic.voter->on_decided(topic);
  if (topic.series != nullptr) leave_series(topic);
  topic.processes.clear();
  topic.votes.clear();
  topic.survey.name = topic.looks = 0;
  topic.voter = nullptr;
  topic.trouble = {};
  topic.has_voted = topic.has_passed_up = topic.has_passed_down = topic.survey.has_news = false;
  topic.is_refused = topic.is_for_first = topic.is_for_trouble = topic.is_reported = false;
  topic.is_watched = topic.was_seen_watched = false;
  topic.payload.clear();
  spare_topics_.give(std::move(over));
}

Topic& Assembly::join(TopicId id, const Processes& processes, Voter& voter, bool is_for_trouble) {
  Topic& topic = open(id);
  topic.is_for_trouble = is_for_trouble;
  return enter(topic, processes, voter);
}

Topic& Assembly::enter(Topic& topic, const Processes& processes, Voter& voter) {
  if (topic.processes.empty()) {
    topic.processes = processes;
    pack_processes(topic);
    lay_out(topic);
  }
  topic.voter = &voter;
  topic.serial = joins_++;
  return topic;
}

// Among neighbours, the vote itself is the news.
void Assembly::note_refusal(Topic& topic, const Status& cause, const VoteEdge* source) noexcept {
  if (topic.trouble.ok()) topic.trouble = cause;
  if (!std::exchange(topic.is_refused, true) && !topic.is_direct())
    pass_trouble_on(topic, Kind::refusal, topic.trouble, source);
}

void Assembly::note_heard(Topic& topic, VoteEdge& edge) noexcept {
  edge.has_heard = true;
  --(edge.role == VoteEdge::Role::child ? topic.unheard_below : topic.unheard_above);
  if (topic.series != nullptr) move_due(topic, edge, true);
  if (topic.survey.name != 0) note_survey_news(topic);
}

// A process that has left sent its last votes before its farewell. If those lacked a topic, each of
// its neighbours counts a refusal for everybody on that side, so the topic fails everywhere.
void Assembly::record_absences(Topic& topic) noexcept {
  const auto own = static_cast<std::uint32_t>(spread_.process());
  for (VoteEdge& edge : topic.edges) {
    if (edge.has_heard) continue;
    Status cause;
    if (std::ranges::binary_search(departed_, edge.process) &&
        (!topic.is_for_trouble || !topic.trouble.ok() || !loss_.ok())) {
      // A relay that has refused may leave before it can pass its vote on.
      cause = topic.is_refused && !topic.is_direct() ? topic.trouble : departure_of(edge.process);
    } else if (!loss_.ok() && topic.voter != nullptr) {
      cause = loss_;
    } else {
      continue;
    }
    if (edge.role == VoteEdge::Role::parent) {
      const Processes& all = topic.processes;
      topic.votes.add(all.front(), *(std::ranges::lower_bound(all, own) - 1), cause);
      if (topic.last_below < all.back())
        topic.votes.add(*std::ranges::upper_bound(all, topic.last_below), all.back(), cause);
    } else {
      topic.votes.add(edge.process, edge.last, cause);
    }
    note_heard(topic, edge);
    note_refusal(topic, cause, nullptr);
  }
  // Only its neighbours know whether a process voted before it left, and they may never come to the
  // topic. A survey brings it to them.
  if (topic.voter == nullptr || topic.is_direct() || topic.survey.name != 0) return;
  const auto takes_part = [&](std::uint32_t process) {
    return std::ranges::binary_search(topic.processes, process);
  };
  if (std::ranges::any_of(departed_, takes_part)) begin_survey(topic);
}

void Assembly::pass_votes_on(Topic& topic) noexcept {
  if (!topic.has_voted || topic.unheard_below > 0) return;
  const auto own = static_cast<std::uint32_t>(spread_.process());
  const bool has_children = topic.last_below > own;
  const auto combine = [&](std::span<const VoteRange> votes, std::string& payload) {
    return topic.voter != nullptr && topic.voter->combine(votes, payload);
  };
  if (!std::exchange(topic.has_passed_up, true)) {
    if (has_children) topic.votes.shrink(own, topic.last_below, combine);
    send_votes(topic, false);
  }
  if (topic.unheard_above > 0 || std::exchange(topic.has_passed_down, true) || !has_children)
    return;
  if (topic.edges[0].role == VoteEdge::Role::peer)
    topic.votes.shrink(topic.processes.front(), topic.processes.back(), combine);
  send_votes(topic, true);
}

void Assembly::review(Topic& topic) noexcept {
  if (!loss_.ok() || !departed_.empty()) record_absences(topic);
  pass_votes_on(topic);
  if (topic.voter == nullptr) {
    // A topic that nobody has joined stays, to tell its voter the cause.
    if (topic.trouble.ok() && is_closing_ && (topic.id.number & TopicId::certain) == 0)
      topic.trouble = departure_of(spread_.process());
    if (!topic.trouble.ok()) vote(topic, topic.trouble);
    return;
  }
  if (!topic.trouble.ok()) {
    // The voter may vote, and so end the topic.
    const TopicId id = topic.id;
    topic.voter->on_trouble(topic);
    if (!topics_.contains(id)) return;
  }
  if (topic.has_passed_down) forget(topic);
}

void Assembly::review_all() noexcept {
  std::vector<TopicId> ids;
  for (const auto& [id, topic] : topics_) ids.push_back(id);
  for (const TopicId& id : ids) {
    if (Topic* const topic = find(id)) review(*topic);
  }
  on_news_();
}

void Assembly::vote(Topic& topic, const Status& status) noexcept {
  if (std::exchange(topic.has_voted, true)) return;
  const auto own = static_cast<std::uint32_t>(spread_.process());
  topic.votes.add(own, own, status).payload.swap(topic.payload);
  if (!status.ok()) note_refusal(topic, status, nullptr);
  if (topic.is_for_trouble) record_absences(topic);
  pass_votes_on(topic);
  if (topic.voter == nullptr) return;
  if (topic.has_passed_down) return forget(topic);
  topic.survey.name != 0 ? note_survey_news(topic) : watch(topic);
}

void Assembly::vote_and_review(Topic& topic, const Status& status) noexcept {
  const TopicId id = topic.id;
  vote(topic, status);
  if (topics_.contains(id)) review(topic);
}

void Assembly::request_abort(Topic& topic, const Status& cause) noexcept {
  if (!topic.trouble.ok()) return;
  topic.trouble = cause;
  pass_trouble_on(topic, Kind::stop, cause, nullptr);
}

}  // namespace rondo
