// Going on in a new runtime, with the processes that are left.

#include <algorithm>

#include "cluster/membership/view_change.hpp"
#include "core/fail.hpp"
#include "runtime/engine.hpp"

namespace rondo {
namespace {

// Why the processes that have not noticed anything must stop what they are doing.
Status reason_to_shrink(Cluster& cluster) {
  const Spread& spread = cluster.spread();
  for (const std::uint32_t process : spread.everyone()) {
    if (cluster.link()->has_left(process)) return spread.loss_of(process, "has ended its runtime");
  }
  // Then all have been told already, and this is only how the caller's own errors start.
  if (cluster.link()->is_lost()) return loss_of({Code::unavailable, "a process was lost"});
  return loss_of({Code::unavailable,
                  spread.name_of(spread.process()) + " has called shrink, and so must this one"});
}

// The store in which the survivors meet again. No launcher notes a death during that, so this asks
// the old link; the others would wait for the dead for the whole timeout. Only the new runtime's
// constructor uses it, so the link may end afterwards.
class ExitNotingStore final : public Store {
 public:
  ExitNotingStore(const JobMember& member, const JobView& old, Link& link)
      : store_(member.membership().store),
        record_(member.record()),
        ids_(old.members),
        has_noted_(ids_.size()),
        link_(link) {}

  void set(const std::string& key, const std::string& value) override { store_->set(key, value); }

  std::optional<std::string> get(const std::string& key,
                                 std::chrono::duration<double> timeout) override {
    const std::vector<PeerNews> news = link_.poll_for_news().value_or(std::vector<PeerNews>());
    for (std::size_t place = 0; place < news.size(); ++place) {
      if (!news[place].has_exited || has_noted_[place]) continue;
      record_.note_gone(ids_[place], "has exited or been killed");
      has_noted_[place] = true;
    }
    return store_->get(key, timeout);
  }

 private:
  std::shared_ptr<Store> store_;
  JobRecord record_;
  // `ids_` and `has_noted_` are by place in the link.
  std::vector<ProcessId> ids_;
  std::vector<bool> has_noted_;
  Link& link_;
};

// `old` is the view in which the devices had that spread.
RuntimeOptions options_for_survivors(Engine& engine, const JobView& old, const JobMember& member) {
  RuntimeOptions options = engine.options();
  std::vector<Device> devices;
  options.devices_per_process.clear();
  for (const ProcessId id : member.view().members) {
    const std::span<const Device> own = engine.spread().devices_of(old.place_of(id).value());
    devices.insert(devices.end(), own.begin(), own.end());
    options.devices_per_process.push_back(own.size());
  }
  if (devices.empty()) fail(Code::unavailable, "none of the processes that are left has a device");
  options.cpus = 0;
  options.devices = Group(engine.devices().name(), std::move(devices));
  std::erase_if(options.cards,
                [&](const auto& entry) { return !options.devices->rank_of(entry.first); });
  options.membership = member.membership();
  options.membership->store =
      std::make_shared<ExitNotingStore>(member, old, *engine.cluster().link());
  return options;
}

}  // namespace

std::unique_ptr<Runtime> Runtime::shrink() try {
  if (locals().waits_refused || engine_->scheduler().is_forked()) {
    fail(Code::failed_precondition,
         "shrink blocks, so it is not for a kernel, a callback or a forked child");
  }
  Cluster& cluster = engine_->cluster();
  if (processes() == 1) {
    RuntimeOptions options = engine_->options();
    options.is_alone = true;
    options.membership.reset();
    options.communicator.reset();
    return std::make_unique<Runtime>(options);
  }
  if (!cluster.member()) {
    fail(Code::unimplemented,
         "a runtime that MPI carries cannot shrink; let the processes meet through a store");
  }
  const JobView old = cluster.member()->view();
  JobMember member = *cluster.member();
  const MembershipRules rules{.peer_timeout = cluster.link()->peer_timeout()};
  Setback setback{reason_to_shrink(cluster)};
  for (const std::uint32_t process : engine_->spread().everyone())
    setback.names.push_back(engine_->spread().name_of(process));
  member.change_view(rules, std::move(setback), cluster.link());
  while (!member.view().ending) {
    try {
      auto smaller = std::make_unique<Runtime>(options_for_survivors(*engine_, old, member));
      smaller->engine_->cluster().member() = member;
      return smaller;
    } catch (const Error& error) {
      if (!is_loss(error.status())) throw;
      member.change_view(rules, {.cause = error.status(), .has_started_here = false}, nullptr);
    }
  }
  throw Error(member.view().ending->status);
} catch (...) {
  throw Error(caught_status());
}

}  // namespace rondo
