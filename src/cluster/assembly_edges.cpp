// The messages about one topic, which go along its edges. Each starts with its kind, the topic's
// address and its list of processes, from which a process that has not joined finds its own edges.

#include <algorithm>
#include <cstring>
#include <utility>

#include "cluster/assembly.hpp"

namespace rondo {
namespace {

constexpr std::size_t longest_kept_message = std::size_t{1} << 16;

// Processes at even steps, as the rows and the columns of a mesh are.
struct Stride {
  std::uint32_t first;
  std::uint32_t step;
  std::uint32_t count;
};

// Without their payloads, all the votes between two refusals are equal.
void write_votes(WireWriter& writer, std::span<const VoteRange> votes, bool with_payloads) {
  for (auto range = votes.begin(); range != votes.end(); ++range) {
    writer.put(range->first);
    while (!with_payloads && range->status.ok() && range + 1 != votes.end() && range[1].status.ok())
      ++range;
    writer.put(range->last);
    writer.put_status(range->status);
    writer.put_text(with_payloads ? std::string_view(range->payload) : std::string_view());
  }
}

}  // namespace

void Assembly::lay_out(Topic& topic) const {
  const auto own = static_cast<std::uint32_t>(spread_.process());
  topic.is_few = topic.processes.size() <= fanout_.top;
  find_vote_edges(topic.processes, own,
                  topic.is_for_trouble ? VoteFanout{.top = topic.processes.size()} : fanout_,
                  topic.edges);
  topic.last_below = own;
  topic.unheard_below = 0;
  for (const VoteEdge& edge : topic.edges) {
    if (edge.role != VoteEdge::Role::child) continue;
    topic.last_below = std::max(topic.last_below, edge.last);
    ++topic.unheard_below;
  }
  topic.unheard_above = topic.edges.size() - topic.unheard_below;
}

// The list of all the processes is left out.
void Assembly::pack_processes(Topic& topic) const {
  const Processes& all = topic.processes;
  topic.packed_processes.clear();
  if (all.size() == spread_.processes()) return;
  for (std::size_t place = 0; place < all.size();) {
    Stride stride{all[place], place + 1 < all.size() ? all[place + 1] - all[place] : 0, 1};
    for (++place; place < all.size() && all[place] - all[place - 1] == stride.step; ++place)
      ++stride.count;
    WireWriter(topic.packed_processes).put(stride);
  }
}

void Assembly::unpack_processes(Topic& topic, std::string_view packed) const {
  topic.packed_processes = packed;
  if (packed.empty()) topic.processes = spread_.everyone();
  for (WireReader reader(packed); !reader.rest().empty();) {
    const auto [first, step, count] = reader.take<Stride>();
    for (std::uint32_t index = 0; index < count; ++index)
      topic.processes.push_back(first + index * step);
  }
}

WireWriter Assembly::begin_message(const Topic& topic, Kind kind) {
  message_.clear();
  WireWriter writer(message_);
  writer.put(kind);
  writer.put(Address{topic.id});
  writer.put_text(topic.packed_processes);
  return writer;
}

void Assembly::send_along(const Topic& topic, const VoteEdge& edge) noexcept {
  Address address = address_of(topic, edge.process);
  address.is_late = edge.has_told;
  address.is_for_first = topic.is_for_first;
  address.is_for_trouble = topic.is_for_trouble;
  std::memcpy(message_.data() + sizeof(Kind), &address, sizeof address);
  link_.send(edge.process, message_);
}

void Assembly::send_votes(Topic& topic, bool goes_down) noexcept {
  const auto own = static_cast<std::uint32_t>(spread_.process());
  const std::span<const VoteRange> votes =
      goes_down ? std::span(topic.votes) : topic.votes.between(own, topic.last_below);
  std::optional<bool> has_payloads;
  for (VoteEdge& edge : topic.edges) {
    if ((edge.role == VoteEdge::Role::child) != goes_down) continue;
    const bool needs_payloads =
        !topic.is_for_first || edge.process == 0 || edge.role == VoteEdge::Role::parent;
    if (std::exchange(has_payloads, needs_payloads) != needs_payloads) {
      WireWriter writer = begin_message(topic, Kind::votes);
      write_votes(writer, votes, needs_payloads);
    }
    send_along(topic, edge);
    edge.has_told = true;
    if (topic.series != nullptr) move_due(topic, edge, false);
  }
  if (message_.capacity() >= 2 * longest_kept_message) std::string().swap(message_);
}

void Assembly::pass_trouble_on(const Topic& topic, Kind kind, const Status& cause,
                               const VoteEdge* source) noexcept {
  begin_message(topic, kind).put_status(cause);
  const bool is_from_above = source != nullptr && source->role != VoteEdge::Role::child;
  for (const VoteEdge& edge : topic.edges) {
    if (is_from_above ? edge.role == VoteEdge::Role::child : &edge != source)
      send_along(topic, edge);
  }
}

void Assembly::notify(const Topic& topic, std::string_view notice) noexcept {
  begin_message(topic, Kind::notice);
  message_ += notice;
  for (const std::uint32_t process : topic.processes) {
    if (process != spread_.process()) link_.send(process, message_);
  }
}

// What a parent sends has the votes from below in it again.
void Assembly::read_votes(Topic& topic, VoteEdge& edge, WireReader& reader) noexcept {
  if (edge.role == VoteEdge::Role::parent) topic.votes.clear();
  note_heard(topic, edge);
  while (!reader.rest().empty()) {
    const auto first = reader.take<std::uint32_t>();
    const auto last = reader.take<std::uint32_t>();
    const Status status = reader.take_status();
    topic.votes.add(first, last, status).payload = reader.take_text();
    if (!status.ok()) note_refusal(topic, status, &edge);
  }
}

void Assembly::read(std::size_t from, std::string_view message) noexcept {
  if (!loss_.ok()) return;
  WireReader reader(message);
  const auto kind = reader.take<Kind>();
  if (kind >= Kind::ask) return compare_calls(from, kind, reader);
  const auto address = reader.take<Address>();
  const std::string_view packed = reader.take_text();
  if (kind == Kind::notice) {
    const Topic* const topic = find(from, address);
    if (topic != nullptr && topic->voter != nullptr) topic->voter->on_notice(from, reader.rest());
    return;
  }
  if (address.is_late && find(from, address) == nullptr) return;
  Topic& topic = open(from, address);
  topic.is_for_first = topic.is_for_first || address.is_for_first;
  if (topic.processes.empty()) {
    topic.is_for_trouble = address.is_for_trouble;
    unpack_processes(topic, packed);
    lay_out(topic);
  }
  const auto edge = std::ranges::find(topic.edges, from, &VoteEdge::process);
  // Processes that give one topic different lists never meet, which is reported as any wait is.
  if (edge == topic.edges.end() || packed != topic.packed_processes) return;
  if (kind == Kind::votes) {
    read_votes(topic, *edge, reader);
  } else if (kind == Kind::refusal) {
    note_refusal(topic, reader.take_status(), &*edge);
  } else if (kind == Kind::survey) {
    read_survey(topic, reader);
  } else if (topic.trouble.ok()) {
    topic.trouble = reader.take_status();
    pass_trouble_on(topic, Kind::stop, topic.trouble, &*edge);
  }
  const bool is_joined = topic.voter != nullptr;
  review(topic);
  if (is_joined) return;
  // Where votes are relayed, those that end a team can overtake news of its calls.
  if (spread_.processes() > fanout_.top && std::ranges::count(retired_, address.owner) > 0)
    refuse_unjoined(address.owner);
  on_news_();
}

}  // namespace rondo
