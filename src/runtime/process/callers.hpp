// Which of the host's calls in one process meets which in another. A call is known by its thread,
// by what it is (its source line, its key or its graph), and by how many such calls that thread has
// made before. Nothing tells two threads apart in the same way in every process but their names.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "actor/host_threads.hpp"
#include "cluster/topic_id.hpp"

namespace rondo {

/// How far a thread has come. After a throw it may have skipped calls that the others made.
struct CallProgress {
  /// A hash of its earlier calls that span the same processes, in whichever order they came.
  std::uint64_t history = 0;
  /// Of the thread's calls that threw and that no other process takes part in.
  std::uint64_t local_throws = 0;
  /// Whether any call has thrown. One that spans processes is in `history` all the same.
  bool has_thrown = false;

  /// Whether two processes that come to one call are sure to mean the same one.
  [[nodiscard]] bool fits(const CallProgress& other) const noexcept {
    return local_throws == other.local_throws &&
           (history == other.history || !(has_thrown || other.has_thrown));
  }
};

struct NumberedCall {
  TopicId topic;
  std::uint64_t thread = 0;
  /// How often its thread has called `agree`.
  std::uint64_t agreements = 0;
  CallProgress progress;
};

/// Safe from any thread. A call that needs the caller's identity throws `failed_precondition` if it
/// has none.
class Callers {
 public:
  using ListThreads = std::function<std::vector<pid_t>()>;

  /// The thread that makes it needs no name. Callbacks count as that thread, wherever they run.
  explicit Callers(ListThreads list_threads = host_threads);

  void name_thread(const std::string& name);
  /// An id that is the same in every process for threads whose calls meet.
  [[nodiscard]] std::uint64_t thread_id();
  /// Empty for a thread that has no identity yet.
  [[nodiscard]] std::optional<std::uint64_t> known_thread();

  /// `processes` is a hash of those that make the call, or 0 if `scope` alone tells.
  [[nodiscard]] NumberedCall next(std::uint64_t scope, std::uint64_t processes);
  /// For `Runtime::agree`, after which the thread counts its calls afresh. The progress is that of
  /// its calls since the last, of which `everyone` is the hash of all the processes.
  [[nodiscard]] NumberedCall next_agreement(std::uint64_t everyone);
  void note_throw(bool spans_processes) noexcept;
  [[nodiscard]] std::uint64_t local_throws();

 private:
  /// The calls of one thread that span one set of processes.
  struct Sequence {
    std::uint64_t history = 0;
    /// How often the counts have been cleared for their size.
    std::uint64_t clearings = 0;
    boost::unordered_flat_map<std::uint64_t, std::uint64_t> counts;
  };
  struct Caller {
    std::uint64_t id = 0;
    std::uint64_t agreements = 0;
    CallProgress progress;
    std::map<std::uint64_t, Sequence> sequences;
  };
  struct Thread {
    /// Expires as the thread ends.
    std::weak_ptr<const pid_t> life;
    Caller* caller = nullptr;
  };

  [[nodiscard]] Caller* find_caller() noexcept;
  [[nodiscard]] Caller& caller();
  [[nodiscard]] bool is_only_other_thread();
  void bind(Caller& caller);

  ListThreads list_threads_;
  std::mutex mutex_;
  Caller creator_;
  Caller other_;
  /// Once one thread without a name has been refused, another could pass for it.
  bool has_refused_ = false;
  std::map<std::string, Caller> named_;
  std::vector<Thread> threads_;
};

}  // namespace rondo
