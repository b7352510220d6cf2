// Topics that wait long for votes. Each gets a warning. Two processes are *out of step* if the same
// thread of each has made a call that the other's has not, and both calls are that old. A process
// that is only late has made no such call, and one that is slow has joined the topic. Deadlocks
// among the members of one team are found sooner, by runtime/replica/wait_reports.hpp.
//
//   ask      A to B: A's old calls
//   answer   B to A: the first of those that B has not made, and B's old calls
//   confirm  A to B: the first of those that A has not made
//   fail     B to A: the error
//
// A call that a process has made and finished looks like one that it has not made. But its vote
// then came before the message that says so, which is why each call's own process has the last
// word. Where votes go through other processes, they may come later. There a call counts as not
// made only while a survey has told of its topic, and nobody here has joined that.

#include <algorithm>
#include <set>
#include <utility>

#include "cluster/assembly.hpp"

namespace rondo {
namespace {

// The first look may come at once, and the next two take the whole time.
constexpr std::size_t looks_when_old = 3;

}  // namespace

std::string Assembly::find_late_processes() {
  std::set<std::size_t> late;
  for (const auto& [id, topic] : topics_) {
    if (topic->voter == nullptr) continue;
    if (++topic->looks == looks_when_old - 1) begin_survey(*topic);
    if (topic->looks < looks_when_old || !topic->has_voted ||
        std::exchange(topic->is_reported, true)) {
      continue;
    }
    for (const std::uint32_t process : topic->processes) {
      if (presence_of(*topic, process) == Presence::missing) late.insert(process);
    }
  }
  if (late.empty()) return {};
  const std::string first = spread_.name_of(*late.begin());
  return late.size() == 1 ? first : fmt::format("{} and {} more", first, late.size() - 1);
}

void Assembly::report_waits(const Logger& logger, Duration after) {
  mailbox_.call([this, &logger, after] {
    logger_ = &logger;
    // The first stall report can then say who is missing.
    time_between_looks_ =
        std::clamp<Duration>(after / 4, std::chrono::milliseconds(1), time_between_looks_);
  });
  after = std::max<Duration>(after, std::chrono::milliseconds(200));
  scheduler_->call_at(scheduler_->now() + after / 2, [this, &logger, after] {
    mailbox_.call([this, &logger, after] {
      if (is_closing_ || !loss_.ok()) return;
      if (const std::string late = find_late_processes(); !late.empty()) {
        logger.write(LogLevel::warning,
                     "process {} has waited over {} s for {}, which is slow or has made another "
                     "call; all must make the same runs, eager ops and saves",
                     spread_.process(), to_seconds(after), late);
      }
      for (const std::size_t process : spread_.everyone()) {
        if (process != spread_.process()) ask_about_calls(process);
      }
      report_waits(logger, after);
    });
  });
}

std::map<std::uint64_t, std::vector<Assembly::CallName>> Assembly::calls_missing(
    std::size_t process) const {
  std::map<std::uint64_t, std::vector<CallName>> found;
  for (const auto& [id, topic] : topics_) {
    if (topic->looks < looks_when_old || !topic->trouble.ok() ||
        !std::ranges::binary_search(topic->processes, process) ||
        presence_of(*topic, process) == Presence::voted) {
      continue;
    }
    if (const std::optional<HostCall> call = topic->voter->host_call())
      found[call->thread].push_back(
          {address_of(*topic, process), topic->survey.name, id, topic->serial});
  }
  for (auto& [thread, calls] : found) std::ranges::sort(calls, {}, &CallName::serial);
  return found;
}

Topic* Assembly::still_missing(const CallName& call, std::size_t process) const {
  Topic* const topic = find(call.id);
  return topic != nullptr && topic->voter != nullptr && topic->serial == call.serial &&
                 topic->trouble.ok() && presence_of(*topic, process) != Presence::voted
             ? topic
             : nullptr;
}

std::optional<Assembly::CallName> Assembly::first_not_made(std::size_t from,
                                                           WireReader& calls) const {
  while (!calls.rest().empty()) {
    const auto call = calls.take<CallName>();
    const Topic* const topic =
        call.survey != 0 ? find_surveyed(call.survey) : find(from, call.address);
    if (topic != nullptr ? topic->voter == nullptr : call.survey == 0) return call;
  }
  return std::nullopt;
}

void Assembly::ask_about_calls(std::size_t process) {
  for (const auto& [thread, calls] : calls_missing(process)) {
    std::string message;
    WireWriter writer(message);
    writer.put(Kind::ask);
    writer.put(thread);
    for (const CallName& call : calls) writer.put(call);
    link_.send(process, message);
  }
}

void Assembly::compare_calls(std::size_t from, Kind kind, WireReader& reader) {
  std::string reply;
  WireWriter writer(reply);
  if (kind == Kind::ask) {
    const auto thread = reader.take<std::uint64_t>();
    const std::optional<CallName> theirs = first_not_made(from, reader);
    if (!theirs) return;
    const std::vector<CallName> own = std::move(calls_missing(from)[thread]);
    if (own.empty()) return;
    writer.put(Kind::answer);
    writer.put(*theirs);
    for (const CallName& call : own) writer.put(call);
    return link_.send(from, reply);
  }

  const auto own = reader.take<CallName>();
  Topic* const topic = still_missing(own, from);
  if (topic == nullptr) return;
  const auto give_up = [&](const Status& cause) {
    request_abort(*topic, cause);
    review(*topic);
  };
  if (kind == Kind::fail) {
    give_up(reader.take_status());
    // The calls behind these two may be unmatched as well.
    return ask_about_calls(from);
  }
  const std::optional<HostCall> call = topic->voter->host_call();
  if (!call) return;
  if (kind == Kind::answer) {
    const std::optional<CallName> theirs = first_not_made(from, reader);
    if (!theirs) return;
    writer.put(Kind::confirm);
    writer.put(*theirs);
    writer.put(own);
    writer.put_text(call->text);
    return link_.send(from, reply);
  }
  writer.put(Kind::fail);
  writer.put(reader.take<CallName>());
  const std::pair<std::size_t, std::string_view> here(spread_.process(), call->text);
  const std::pair<std::size_t, std::string_view> there(from, reader.take_text());
  const auto [first, second] = std::minmax(here, there);
  const Status cause(Code::deadlock,
                     fmt::format("process {} has called {}, but process {} has called {}; they can "
                                 "never meet, since every process must make the same calls",
                                 first.first, first.second, second.first, second.second));
  writer.put_status(cause);
  link_.send(from, reply);
  give_up(cause);
}

}  // namespace rondo
