#include "cluster/assembly.hpp"

#include <algorithm>
#include <cstring>

namespace rondo {

Status verdict_of(const std::vector<Vote>& votes) {
  Status found;
  for (const Vote& each : votes) {
    if (found.ok() || (found.code() == Code::cancelled && !each.status.ok() &&
                       each.status.code() != Code::cancelled)) {
      found = each.status;
    }
  }
  return found;
}

Assembly::Assembly(std::shared_ptr<Scheduler> scheduler, Mailbox& mailbox, Link& link,
                   const Spread& spread, std::function<void()> on_news)
    : scheduler_(std::move(scheduler)),
      mailbox_(mailbox),
      link_(link),
      spread_(spread),
      on_news_(std::move(on_news)) {
  const auto on_message = [this](std::size_t from, std::string_view message) {
    std::unique_ptr<Letter> letter = spare_letters_.take();
    if (!letter) letter = std::make_unique<Letter>();
    letter->assembly = this;
    letter->from = from;
    letter->bytes = message;
    mailbox_.post(*letter.release(), [](Task& task) noexcept {
      std::unique_ptr<Letter> posted(static_cast<Letter*>(&task));
      Assembly& self = *posted->assembly;
      self.read(posted->from, posted->bytes);
      if (posted->bytes.size() < (1U << 16)) self.spare_letters_.give(std::move(posted));
    });
  };
  const auto on_farewell = [this](std::size_t from) {
    mailbox_.call([this, from] {
      departed_.push_back(from);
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
  if (!topic)
    topic = std::make_unique<Topic>(Topic{.votes = std::vector<Vote>(spread_.processes())});
  topic->id = id;
  return *topic;
}

void Assembly::forget(Topic& topic) noexcept {
  const auto entry = topics_.find(topic.id);
  std::unique_ptr<Topic> over = std::move(entry->second);
  topics_.erase(entry);
  if (topic.voter != nullptr) topic.voter->on_decided(topic);
  for (Vote& each : topic.votes) {
    each.is_cast = false;
    each.status = {};
    each.payload.size() < (1U << 16) ? each.payload.clear() : std::string().swap(each.payload);
  }
  if (topic.series != nullptr) leave_series(topic);
  topic.processes.clear();
  topic.cast = topic.looks = 0;
  topic.voter = nullptr;
  topic.trouble = {};
  topic.is_refused = topic.is_for_first = topic.is_for_trouble = topic.is_reported = false;
  spare_topics_.give(std::move(over));
}

Topic& Assembly::join(TopicId id, const Processes& processes, Voter& voter) {
  return enter(open(id), processes, voter);
}

Topic& Assembly::enter(Topic& topic, const Processes& processes, Voter& voter) {
  topic.processes = processes;
  topic.voter = &voter;
  topic.serial = joins_++;
  return topic;
}

void Assembly::record(Topic& topic, std::size_t process, const Status& status) noexcept {
  topic.votes[process].is_cast = true;
  ++topic.cast;
  if (topic.series != nullptr && topic.series->due[process] == topic.id.number)
    pass_votes(*topic.series, process);
  if (status.ok()) return;
  topic.votes[process].status = status;
  topic.is_refused = true;
  if (topic.trouble.ok()) topic.trouble = status;
}

// A process that has left sent its last vote before its farewell, so all record the same for it.
void Assembly::record_absences(Topic& topic) noexcept {
  for (const std::size_t process : topic.processes) {
    if (process == spread_.process() || topic.votes[process].is_cast) continue;
    if (std::ranges::count(departed_, process) > 0 &&
        (!topic.is_for_trouble || !topic.trouble.ok() || !loss_.ok())) {
      record(topic, process, departure_of(process));
    } else if (!loss_.ok() && topic.voter != nullptr) {
      record(topic, process, loss_);
    }
  }
}

void Assembly::review(Topic& topic) noexcept {
  if (!loss_.ok() || !departed_.empty()) record_absences(topic);
  if (topic.voter == nullptr) {
    // A topic that nobody has joined stays, to tell its voter the cause.
    if (topic.trouble.ok() && is_closing_ && (topic.id.number & TopicId::certain) == 0)
      topic.trouble = departure_of(spread_.process());
    if (!topic.trouble.ok() && !has_voted(topic)) vote(topic, topic.trouble);
    return;
  }
  if (!topic.trouble.ok()) {
    // The voter may vote, and so end the topic.
    const TopicId id = topic.id;
    topic.voter->on_trouble(topic);
    if (!topics_.contains(id)) return;
  }
  if (topic.cast == topic.processes.size()) forget(topic);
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
  if (has_voted(topic)) return;
  tell(topic, Kind::vote, status, payload(topic));
  record(topic, spread_.process(), status);
  if (topic.is_for_trouble) record_absences(topic);
  if (topic.voter != nullptr && topic.cast == topic.processes.size()) forget(topic);
}

void Assembly::vote_and_review(Topic& topic, const Status& status) noexcept {
  const TopicId id = topic.id;
  vote(topic, status);
  if (topics_.contains(id)) review(topic);
}

void Assembly::request_abort(Topic& topic, const Status& cause) noexcept {
  if (!topic.trouble.ok()) return;
  topic.trouble = cause;
  tell(topic, has_voted(topic) ? Kind::late_stop : Kind::stop, cause, {});
}

void Assembly::notify(const Topic& topic, std::string_view notice) noexcept {
  tell(topic, Kind::notice, {}, notice);
}

void Assembly::tell(const Topic& topic, Kind kind, const Status& status,
                    std::string_view payload) noexcept {
  message_.clear();
  WireWriter writer(message_);
  writer.put(kind);
  writer.put(address_of(topic));
  writer.put_status(status);
  // With these, a process that has not joined knows whom to answer.
  writer.put(static_cast<std::uint32_t>(topic.processes.size()));
  const bool is_everyone = topic.processes.size() == spread_.processes();
  for (std::size_t index = 0; !is_everyone && index < topic.processes.size(); ++index)
    writer.put(topic.processes[index]);
  const std::size_t head = message_.size();
  message_ += payload;
  for (const std::size_t process : topic.processes) {
    const bool is_whole = process == 0 || !topic.is_for_first;
    if (process != spread_.process())
      link_.send(process, std::string_view(message_).substr(0, is_whole ? message_.size() : head));
  }
  if (message_.size() >= (1U << 16)) std::string().swap(message_);
}

void Assembly::read(std::size_t from, std::string_view message) noexcept {
  if (!loss_.ok()) return;
  WireReader reader(message);
  const auto kind = reader.take<Kind>();
  if (kind >= Kind::ask) return compare_calls(from, kind, reader);
  const auto address = reader.take<Address>();
  const Status status = reader.take_status();
  const auto count = reader.take<std::uint32_t>();
  const std::size_t listed = count == spread_.processes() ? 0 : count;
  const std::byte* const list = reader.take_bytes(listed * sizeof(std::uint32_t));
  if (kind == Kind::notice) {
    const Topic* const topic = find(from, address);
    if (topic != nullptr && topic->voter != nullptr) topic->voter->on_notice(from, reader.rest());
    return;
  }
  // The sender's vote came first, so the topic has been decided.
  if (kind == Kind::late_stop && find(from, address) == nullptr) return;
  Topic& topic = open(from, address);
  if (topic.processes.empty() && listed == 0) topic.processes = spread_.everyone();
  if (topic.processes.empty()) {
    topic.processes.resize(listed);
    std::memcpy(topic.processes.data(), list, listed * sizeof(std::uint32_t));
  }
  if (kind == Kind::vote) {
    topic.votes[from].payload = reader.rest();
    record(topic, from, status);
  } else if (topic.trouble.ok()) {
    topic.trouble = status;
  }
  const bool is_joined = topic.voter != nullptr;
  review(topic);
  if (!is_joined) on_news_();
}

}  // namespace rondo
