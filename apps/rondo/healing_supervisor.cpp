#include "healing_supervisor.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "job.hpp"
#include "output.hpp"

namespace rondo::command {

HealingSupervisor::HealingSupervisor(const Arguments& arguments, Children& children,
                                     StartChild start_child, std::stop_token stop)
    : arguments_(arguments),
      children_(children),
      start_child_(std::move(start_child)),
      stop_(std::move(stop)),
      watch_(*arguments.processes) {}

void HealingSupervisor::start_children() {
  while (children_.size() < *arguments_.processes) start_next();
}

void HealingSupervisor::start_next() {
  const int report = reports_.emplace_back().descriptor();
  start_child_({fmt::format("RONDO_LAUNCHER_FILES={} {}", watch_.store(), report)},
               {watch_.store(), report});
}

void HealingSupervisor::note(const std::optional<Children::Ending>& ending) {
  if (ending) note_ending(*ending);
  dismiss_those_left_out();
  watch_stopped_children();
  if (const auto end = watch_.ending())
    end_within(end->status.ok() ? arguments_.runtime.peer_timeout : time_to_follow);
}

void HealingSupervisor::note_ending(const Children::Ending& ending) {
  if (ending.signal != 0) Console().print_line("rondo: " + ending.account());
  const std::vector<std::size_t> members = watch_.members();
  const bool is_member =
      std::ranges::count(members, ending.process) > 0 && !watch_.has_withdrawn(ending.process);
  if (const auto end = watch_.ending()) {
    if (is_member && end->status.ok() && ending.status != 0) {
      Console().print_line("rondo: " + ending.account());
      exit_status_ = ending.status;
    }
    return;
  }
  if (is_member && ending.signal == 0) {
    if (ending.status != 0) exit_status_ = ending.status;
    const bool is_stopped =
        stop_.stop_requested() && ending.status == static_cast<int>(Exit::failed);
    return watch_.end({is_stopped ? Status(Code::cancelled, stopped_while_waiting)
                                  : Status(Code::unavailable, ending.account()),
                       true});
  }
  if (std::ranges::none_of(members, [&](std::size_t id) { return children_.is_running(id); }))
    return watch_.end({{Code::unavailable, ending.account() + ", and no process is left"}, true});
  replace();
  watch_.note_gone(ending.process, ending.fate());
}

void HealingSupervisor::replace() {
  if (!can_replace_ || stop_.stop_requested() ||
      children_.size() - *arguments_.processes == arguments_.replacements)
    return;
  const std::size_t id = watch_.add_replacement();
  const Status started = status_of([&] { start_next(); });
  if (started.ok()) return;
  Console().print_line("rondo: warning: " + started.message());
  watch_.note_gone(id, "could not start");
  can_replace_ = false;
}

// A process that the job has left out may be frozen, with its memory, its cards and a half-written
// file.
void HealingSupervisor::dismiss_those_left_out() {
  const bool has_ended = watch_.ending().has_value();
  const std::vector<std::size_t> members = watch_.members();
  for (std::size_t id = 0; id < children_.size(); ++id) {
    if (!children_.is_running(id) || std::ranges::count(members, id) > 0) continue;
    if (!has_ended && !watch_.is_left_out(id)) continue;
    children_.dismiss(id);
    if (!has_ended) replace();
  }
}

// The job leaves a frozen process out by itself, but not if only such processes have outlived a
// loss, and not soon enough for a user who has asked it to stop.
void HealingSupervisor::watch_stopped_children() {
  const std::vector<std::size_t> members = watch_.members();
  const auto count = [&](bool (Children::*test)(std::size_t) const) {
    return std::ranges::count_if(members, std::bind_front(test, &children_));
  };
  const auto running = count(&Children::is_running);
  const auto stopped = count(&Children::is_stopped);
  const bool is_stuck = stopped == running && running < std::ssize(members);
  if (stopped == 0 || !(is_stuck || stop_.stop_requested())) return end_of_patience_.reset();
  const auto then =
      after(stop_.stop_requested() ? time_to_follow : arguments_.runtime.peer_timeout);
  end_of_patience_ = std::min(end_of_patience_.value_or(then), then);
  if (std::chrono::steady_clock::now() < *end_of_patience_) return;
  children_.kill_stopped();
  end_of_patience_.reset();
}

int HealingSupervisor::conclude() {
  const detail::JobWatch::Ending ending = watch_.ending().value();
  const bool has_printed = std::ranges::any_of(reports_, &ReportFile::print_if_sealed);
  if (ending.status.ok()) return exit_status_.value_or(static_cast<int>(Exit::done));
  print_failure(ending.status, arguments_.json && !has_printed);
  return exit_status_.value_or(
      exit_status_for(ending.status, ending.has_started ? Exit::failed : Exit::refused));
}

}  // namespace rondo::command
