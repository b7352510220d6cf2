// One member's part in one collective: its memory, its call, and what came of it.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "replicas/block.hpp"
#include "replicas/plot.hpp"
#include "rondo/replica.hpp"
#include "rondo/runtime.hpp"
#include "value.hpp"

namespace rondo::stress {

/// What the members of a collective give, and what the serial reference says that they get.
struct Answers {
  Answers(const Collective& collective, std::int64_t step);

  std::vector<Value> inputs;
  std::vector<Value> results;
};

/// The object must outlive the runtime, whose callbacks use it.
class RankCall {
 public:
  /// `flaw` is the step's fault if this is the call that has it. With a card, most of the
  /// memory that it lends passes for that card's.
  RankCall(const Collective& collective, std::size_t participant, const Answers& answers,
           Fault flaw, bool keeps_poison, std::optional<int> card);

  /// `after` is the call that the part names, if it names one.
  void start(Replica& self, const Group& group, const RankCall* after);
  void start_as_graph(Runtime& runtime, const Group& group);

  /// From `start` until `drop`.
  [[nodiscard]] const Future<void>& future() const { return *future_; }
  /// `wait` and `drop` take the memory back as soon as they may. `wait` throws a Violation for a
  /// hang.
  void wait();
  void drop();

  /// Nothing, if it was never waited for.
  [[nodiscard]] const std::optional<Status>& outcome() const noexcept { return outcome_; }
  /// Throws a Violation if memory was harmed, or if it succeeded with a wrong result.
  void check_result() const;
  /// Throws a Violation for a late write, or a callback not called once. The runtime has ended.
  void check_aftermath() const;
  [[nodiscard]] bool is_feed_held() const noexcept { return has_feed_ && releases_ == 0; }
  [[nodiscard]] std::string name() const;

 private:
  std::byte* lend(std::span<const std::byte> content, std::size_t bytes);
  void lend_memory();
  [[nodiscard]] View view(std::byte* data, std::int64_t rows) const;
  [[nodiscard]] bool is_on_card(const std::byte* data) const;
  [[nodiscard]] View placed(const View& view, bool on_card) const;
  [[nodiscard]] std::vector<View> pieces() const;
  Future<void> call(Replica& self, const Group& group);
  void take_back();

  const Collective& collective_;
  const Operation& node_;
  std::size_t participant_;
  const Part& part_;
  const Answers& answers_;
  Fault flaw_;
  bool keeps_poison_;
  std::optional<int> card_;
  Tensor given_;
  std::vector<std::int64_t> lengths_sent_;

  std::deque<Block> blocks_;
  /// The input, the outputs and `received_` lie in the blocks.
  std::byte* input_ = nullptr;
  std::vector<std::span<std::byte>> outputs_;
  std::span<std::int64_t> received_;
  std::optional<Future<void>> future_;
  std::optional<Status> outcome_;
  bool is_watched_ = false;
  bool has_feed_ = false;
  std::atomic<int> settlements_ = 0;
  std::atomic<int> releases_ = 0;

  /// A callback and a wait may both come to take the memory back.
  std::mutex mutex_;
  bool is_taken_back_ = false;
  Tensor result_;
  std::vector<std::int64_t> lengths_received_;
  /// A literal, if anything was written that should not have been.
  std::atomic<const char*> harm_ = nullptr;
};

}  // namespace rondo::stress
