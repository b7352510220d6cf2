// A runtime's place among its processes.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>

#include "cluster/gathering.hpp"
#include "cluster/membership/job_member.hpp"
#include "cluster/wire.hpp"
#include "rondo/runtime.hpp"
#include "runtime/process/callers.hpp"

namespace rondo {

/// Safe from any thread.
class Cluster {
 public:
  /// `network` is null for a runtime that is alone.
  Cluster(std::shared_ptr<Scheduler> scheduler, std::unique_ptr<Network> network,
          const RuntimeOptions& options);

  [[nodiscard]] const Group& devices() const noexcept { return devices_; }
  [[nodiscard]] const Spread& spread() const noexcept { return spread_; }
  /// After the greeting: whether any process has listed devices in `RuntimeOptions::cards`.
  [[nodiscard]] bool lists_cards() const noexcept { return lists_cards_; }
  /// Null for a runtime that is alone.
  [[nodiscard]] Link* link() noexcept { return link_ ? &*link_ : nullptr; }
  [[nodiscard]] Assembly& assembly() const noexcept { return *assembly_; }
  /// Call this once, if there is a link, before any call of `assembly`.
  void use(Assembly& assembly) noexcept { assembly_ = &assembly; }

  /// Set, before the runtime is used, if its processes have met through a store.
  [[nodiscard]] std::optional<JobMember>& member() noexcept { return member_; }

  /// What kept this process from starting, which the others must hear before it throws.
  void note(const Status& problem) noexcept;
  /// Fails alike in every process, unless all have started with one build and one layout.
  [[nodiscard]] Future<void> greet();

  [[nodiscard]] Callers& callers() noexcept { return callers_; }

  /// The calling thread's next topic of that scope. Throws for a thread that has no identity.
  [[nodiscard]] TopicId next_topic(std::uint64_t scope);
  /// Every process's vote, by process. All must make these calls in one order for each scope, from
  /// whichever thread.
  [[nodiscard]] Future<std::vector<Vote>> gather(std::uint64_t scope, Vote own,
                                                 bool is_for_first = false);
  /// Every process's vote on a topic that the caller has numbered.
  [[nodiscard]] Future<std::vector<Vote>> gather(TopicId topic, Vote own, bool is_for_first);
  /// Every process's vote on a call of the host's, which meets that of the same thread. A failure
  /// is no refusal, which a process that is late would merely echo.
  [[nodiscard]] Future<std::vector<Vote>> confer(std::uint64_t scope, const Vote& own);
  /// Every process's vote on a call that has been numbered, and that messages know as `what`.
  [[nodiscard]] Future<std::vector<Vote>> confer(const NumberedCall& call, std::string_view what,
                                                 const Vote& own);

 private:
  Group choose_devices(const RuntimeOptions& options, std::size_t processes);
  Spread choose_spread(const RuntimeOptions& options, const Network* network);

  std::shared_ptr<Scheduler> scheduler_;
  Status problem_;
  Group devices_;
  Spread spread_;
  Profiling profiling_;
  bool optimizes_;
  bool lists_cards_;
  std::optional<Link> link_;
  Assembly* assembly_ = nullptr;
  std::optional<JobMember> member_;
  Callers callers_;
  std::mutex mutex_;
  /// By scope.
  std::map<std::uint64_t, std::uint64_t> gatherings_;
};

/// A vote that carries its failure in its payload, and so is no refusal; and the reverse.
Vote sealed_vote(const Vote& own);
std::vector<Vote> opened_votes(std::vector<Vote> votes);

/// Throws the first failure among the votes.
void check_votes(const std::vector<Vote>& votes);

/// For votes that start with one text for each of `messages`. Throws the first failure, or the
/// message of the first text that is not as in process 0, with the process for `{0}`, process 0's
/// text for `{1}` and the other text for `{2}`. Gives the rest of each vote.
std::vector<WireReader> check_same_texts(const std::vector<Vote>& votes,
                                         std::initializer_list<std::string_view> messages);

}  // namespace rondo
