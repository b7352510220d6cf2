// Who is missing from a topic whose votes go through a tree. A topic that has been waited for long
// enough gets a *survey*: each process tells its neighbours all that it knows of who has voted, and
// tells them again when that changes. A process that has not come to the topic takes part too.
// News is held for a moment, so that the messages on an edge do not grow with the processes.

#include <algorithm>
#include <utility>

#include "cluster/assembly.hpp"
#include "core/hash.hpp"

namespace rondo {
namespace {

constexpr std::chrono::milliseconds time_to_hold_news{1};
// A wait of this many looks has had its survey for half of the time or more.
constexpr int looks_before_timeout = 8;

std::size_t place_in(const Topic& topic, std::size_t process) {
  return static_cast<std::size_t>(std::ranges::lower_bound(topic.processes, process) -
                                  topic.processes.begin());
}

}  // namespace

void Assembly::watch(Topic& topic, std::optional<Duration> timeout) noexcept {
  if (topic.is_direct()) return;
  if (timeout && *timeout < looks_before_timeout * time_between_looks_) return begin_survey(topic);
  topic.is_watched = true;
  look_at_watched_soon();
}

// One timer serves all the topics, so that a quick one reads no clock.
void Assembly::look_at_watched_soon() noexcept {
  if (std::exchange(is_look_due_, true)) return;
  scheduler_->call_at(scheduler_->now() + time_between_looks_, [this] {
    mailbox_.call([this] {
      is_look_due_ = false;
      for (const auto& [id, topic] : topics_) {
        if (!topic->is_watched) continue;
        std::exchange(topic->was_seen_watched, true) ? begin_survey(*topic)
                                                     : look_at_watched_soon();
      }
    });
  });
}

void Assembly::begin_survey(Topic& topic) noexcept {
  if (topic.is_direct() || topic.survey.name != 0) return;
  topic.survey.name = mix(spread_.process(), ++surveys_) | 1;
  topic.survey.presences.assign(topic.processes.size(), Presence::unknown);
  note_survey_news(topic);
}

void Assembly::note_survey_news(Topic& topic) noexcept {
  topic.survey.has_news = true;
  if (std::exchange(are_surveys_due_, true)) return;
  scheduler_->call_at(scheduler_->now() + time_to_hold_news,
                      [this] { mailbox_.call([this] { send_surveys(); }); });
}

void Assembly::send_surveys() noexcept {
  are_surveys_due_ = false;
  for (const auto& [id, topic] : topics_) {
    Survey& survey = topic->survey;
    if (!std::exchange(survey.has_news, false)) continue;
    Presence& own = survey.presences[place_in(*topic, spread_.process())];
    own = std::max(own, Presence::missing);
    for (const VoteRange& range : topic->votes) {
      const std::size_t first = place_in(*topic, range.first);
      std::fill_n(survey.presences.data() + first, place_in(*topic, range.last) + 1 - first,
                  Presence::voted);
    }
    WireWriter writer = begin_message(*topic, Kind::survey);
    writer.put(survey.name);
    for (const Presence presence : survey.presences) writer.put(presence);
    for (const VoteEdge& edge : topic->edges) send_along(*topic, edge);
  }
}

void Assembly::read_survey(Topic& topic, WireReader& reader) noexcept {
  Survey& survey = topic.survey;
  const auto name = reader.take<std::uint64_t>();
  if (survey.name == 0) survey.presences.assign(topic.processes.size(), Presence::unknown);
  bool is_news = survey.name == 0 || name < survey.name;
  if (is_news) survey.name = name;
  for (Presence& known : survey.presences) {
    const auto told = reader.take<Presence>();
    is_news = is_news || told > known;
    known = std::max(known, told);
  }
  if (is_news) note_survey_news(topic);
}

Presence Assembly::presence_of(const Topic& topic, std::size_t process) const {
  if (topic.votes.find(process) != nullptr) return Presence::voted;
  const auto own = static_cast<std::uint32_t>(spread_.process());
  if (topic.is_direct() || process == own) return Presence::missing;
  if (topic.survey.name == 0) return Presence::unknown;
  const std::vector<Presence>& presences = topic.survey.presences;
  if (const Presence told = presences[place_in(topic, process)]; told != Presence::unknown)
    return told;
  // A process that does not answer is missing, and those behind it are not to blame.
  const std::uint32_t hop =
      next_hop(topic.processes, static_cast<std::uint32_t>(process), own, fanout_);
  return hop == own || presences[place_in(topic, hop)] != Presence::unknown ? Presence::missing
                                                                            : Presence::unknown;
}

std::vector<std::uint64_t> Assembly::unvoted_surveys() const {
  std::vector<std::uint64_t> names;
  for (const auto& [id, topic] : topics_) {
    if (topic->survey.name != 0 && topic->series != nullptr && !topic->has_voted)
      names.push_back(topic->survey.name);
  }
  std::ranges::sort(names);
  return names;
}

const Topic* Assembly::find_surveyed(std::uint64_t name) const noexcept {
  const auto found = std::ranges::find_if(
      topics_, [&](const auto& entry) { return entry.second->survey.name == name; });
  return found != topics_.end() ? found->second.get() : nullptr;
}

}  // namespace rondo
