// The launcher keeps the job's store, so that it outlasts any of the job's processes.

#include <algorithm>
#include <set>

#include "cluster/job/memory_store.hpp"
#include "cluster/job/secret.hpp"
#include "cluster/membership/job_record.hpp"
#include "rondo/launcher.hpp"

namespace rondo::detail {

struct JobWatch::State {
  void catch_up() {
    while (!ending) {
      std::optional<JobView> next = record.view(view.number + 1);
      if (!next) return;
      for (const LostProcess& loss : next->losses) left_out.insert(loss.id);
      ending = next->ending;
      if (!ending) view = *std::move(next);
    }
  }

  /// The latest that has members.
  JobView view;
  std::shared_ptr<MemoryStore> store = std::make_shared<MemoryStore>();
  JobRecord record{store, draw_token()};
  std::set<std::size_t> left_out{};
  std::optional<JobEnding> ending{};
};

JobWatch::JobWatch(std::size_t processes)
    : state_(std::make_unique<State>(JobView::first(processes))) {
  state_->record.publish(state_->view);
}

JobWatch::~JobWatch() = default;

int JobWatch::store() const noexcept { return state_->store->descriptor(); }

std::size_t JobWatch::add_replacement() {
  return state_->record.claim_id(state_->view, draw_token());
}

void JobWatch::note_gone(std::size_t id, const std::string& how) {
  state_->record.note_gone(static_cast<ProcessId>(id), how);
}

void JobWatch::end(const Ending& ending) {
  for (state_->catch_up(); !state_->ending; state_->catch_up()) {
    state_->record.propose({.number = state_->view.number + 1,
                            .ending = JobEnding{ending.status, ending.has_started}});
  }
}

std::optional<JobWatch::Ending> JobWatch::ending() {
  state_->catch_up();
  if (!state_->ending) return std::nullopt;
  return Ending{state_->ending->status, state_->ending->has_started};
}

std::vector<std::size_t> JobWatch::members() {
  state_->catch_up();
  return {state_->view.members.begin(), state_->view.members.end()};
}

bool JobWatch::is_left_out(std::size_t id) {
  state_->catch_up();
  return state_->left_out.contains(id) && !has_withdrawn(id);
}

bool JobWatch::has_withdrawn(std::size_t id) const {
  return state_->record.gone(static_cast<ProcessId>(id)).has_value();
}

}  // namespace rondo::detail
