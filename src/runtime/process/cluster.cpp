#include "runtime/process/cluster.hpp"

#include <algorithm>
#include <array>

#include "actor/pool.hpp"
#include "cluster/launch.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/outcome.hpp"
#include "core/trigger.hpp"
#include "core/waiter.hpp"

namespace rondo {

Cluster::Cluster(std::shared_ptr<Scheduler> scheduler, std::unique_ptr<Network> network,
                 const RuntimeOptions& options)
    : scheduler_(std::move(scheduler)),
      devices_(choose_devices(options, network ? network->processes() : 1)),
      spread_(choose_spread(options, network.get())),
      profiling_(options.profiling),
      optimizes_(options.optimizes),
      lists_cards_(!options.cards.empty()) {
  if (spread_.processes() == 1) return;
  count_callbacks_afresh();
  link_.emplace(*scheduler_, std::move(network), spread_,
                to_duration(options.peer_timeout.count()));
}

// After a mistake in the options it goes on with some that will do, to tell the others.
Group Cluster::choose_devices(const RuntimeOptions& options, std::size_t processes) try {
  if (!options.devices) {
    return Group::of_cpus(options.cpus != 0 ? options.cpus
                                            : processes * pool_threads(options.threads));
  }
  if (options.cpus != 0) refuse("give a runtime either cpus or devices, not both");
  return *options.devices;
} catch (const Error& error) {
  note(error.status());
  return Group::of_cpus(1);
}

Spread Cluster::choose_spread(const RuntimeOptions& options, const Network* network) {
  const std::size_t process = network != nullptr ? network->process() : 0;
  const std::size_t processes = network != nullptr ? network->processes() : 1;
  try {
    return {devices_, process, processes, options.devices_per_process,
            network != nullptr ? network->hosts() : std::vector<std::uint32_t>()};
  } catch (const Error& error) {
    note(error.status());
    return {devices_, process, processes, {}};
  }
}

void Cluster::note(const Status& problem) noexcept {
  if (problem_.ok()) problem_ = problem;
}

Future<void> Cluster::greet() {
  Vote own{.status = problem_};
  WireWriter writer(own.payload);
  writer.put_text("is Rondo " + build_name());
  writer.put_text("has " + spread_.summary());
  constexpr std::array recorded{"records nothing", "records a profile", "records a timeline"};
  writer.put_text(recorded.at(static_cast<std::size_t>(profiling_)));
  writer.put_text(optimizes_ ? "optimizes" : "does not optimize");
  writer.put(lists_cards_);
  return confer(hash_text("greeting"), own).then([this](const std::vector<Vote>& votes) {
    check_same_texts(votes,
                     {"process 0 {1}, but process {0} {2}; give all the same build",
                      "process 0 {1}, but process {0} {2}; give all the same devices and layout",
                      "process 0 {1}, but process {0} {2}; give all the same --profile and --trace "
                      "(in C++, profiling)",
                      "process 0 {1}, but process {0} {2}; give all the same --no-optimize (in "
                      "C++, optimizes)"});
    lists_cards_ =
        std::ranges::any_of(votes, [](const Vote& vote) { return vote.payload.back() != 0; });
  });
}

TopicId Cluster::next_topic(std::uint64_t scope) {
  return link_ ? callers_.next(scope, 0).topic : TopicId{scope};
}

Future<std::vector<Vote>> Cluster::gather(std::uint64_t scope, Vote own, bool is_for_first) {
  std::unique_lock lock(mutex_);
  const TopicId topic{scope, gatherings_[scope]++};
  lock.unlock();
  return gather(topic, std::move(own), is_for_first);
}

Future<std::vector<Vote>> Cluster::gather(TopicId topic, Vote own, bool is_for_first) {
  if (!link_) return ready_future(std::vector{own});
  return Gathering::join(*assembly_, topic, spread_.everyone())->vote(std::move(own), is_for_first);
}

Future<std::vector<Vote>> Cluster::confer(std::uint64_t scope, const Vote& own) try {
  return link_ ? confer(callers_.next(scope, 0), "a start, a save or a restore", own)
               : ready_future(std::vector{own});
} catch (const Error& error) {
  return failed_future<std::vector<Vote>>(error.status());
}

Future<std::vector<Vote>> Cluster::confer(const NumberedCall& call, std::string_view what,
                                          const Vote& own) {
  if (!link_) return ready_future(std::vector{own});
  return rondo::gather(*assembly_, call.topic, spread_.everyone(), sealed_vote(own),
                       HostCall{call.thread, std::string(what)})
      .then(opened_votes);
}

Vote sealed_vote(const Vote& own) {
  Vote sealed;
  WireWriter(sealed.payload).put_status(own.status);
  sealed.payload += own.payload;
  return sealed;
}

std::vector<Vote> opened_votes(std::vector<Vote> votes) {
  for (Vote& vote : votes) {
    if (!vote.status.ok()) continue;
    WireReader reader(vote.payload);
    vote.status = reader.take_status();
    vote.payload = std::string(reader.rest());
  }
  return votes;
}

void check_votes(const std::vector<Vote>& votes) {
  const auto failed =
      std::ranges::find_if(votes, [](const Vote& vote) { return !vote.status.ok(); });
  if (failed == votes.end()) return;
  const auto agrees = [&](const Vote& vote) {
    return vote.status.message() == failed->status.message();
  };
  // A lost process is named already, and what all have found is nobody's in particular.
  if (std::ranges::all_of(votes, agrees) || failed->status.message().starts_with("process "))
    throw Error(failed->status);
  throw Error(with_context(fmt::format("process {}", failed - votes.begin()), failed->status));
}

std::vector<WireReader> check_same_texts(const std::vector<Vote>& votes,
                                         std::initializer_list<std::string_view> messages) {
  check_votes(votes);
  std::vector<WireReader> rests;
  for (const Vote& vote : votes) {
    WireReader first(votes[0].payload);
    WireReader other(vote.payload);
    for (const std::string_view message : messages) {
      const std::string_view ours = first.take_text();
      if (const std::string_view theirs = other.take_text(); ours != theirs)
        throw Error(Code::failed_precondition,
                    fmt::format(fmt::runtime(message), rests.size(), ours, theirs));
    }
    rests.push_back(other);
  }
  return rests;
}

}  // namespace rondo
