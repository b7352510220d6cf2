// Hearing of bad data from a run's GPUs. A kernel's job ends when its work is queued, so later
// kernels may compute on a bad result. Whatever would let that out of the run first waits until the
// error words have been read.
//
// A run that is sure to end *defers* that. Its updates of variables are queued behind a *gate*, a
// flag on the card which is set if any word is, and its end reads the words and the gates. Any
// other run might wait for ever on account of its bad data, and so reads each word when it can.
#pragma once

#include <functional>
#include <mutex>
#include <vector>

#include "core/spin_lock.hpp"
#include "gpu/work/error_word.hpp"
#include "runtime/device/run_state.hpp"

namespace rondo {

class GpuChecks {
 public:
  using Complain = std::function<void(const work::ErrorWord&)>;

  explicit GpuChecks(Run& run);

  /// Before the run opens.
  void plan(bool defers) noexcept { defers_ = defers; }
  [[nodiscard]] bool defers() const noexcept { return defers_; }
  /// Whether the run's end has anything to read from the cards.
  [[nodiscard]] bool has_news() noexcept;

  /// In pinned memory. The caller is the job's kernel, and calls `watch` when it has queued all.
  [[nodiscard]] work::ErrorWord* word_of(const Job& job);
  void watch(const Job& job, Complain complain) noexcept;
  /// Has the words so far read when their work has run.
  void read_later() noexcept;
  /// For a job that `awaits_checks`. Gives whether it has paused the segment, after which the run
  /// may be gone.
  [[nodiscard]] bool pause(const Job& job, SegmentState& segment) noexcept;
  /// As `pause`, for a job with variables. A run that takes no turns at them must not see an update
  /// that may yet be undone.
  [[nodiscard]] bool pause_for_others(const Job& job, SegmentState& segment) noexcept;

  /// For a job that is about to write to variables. Null if nothing can be wrong yet.
  [[nodiscard]] const std::uint32_t* gate_for(const Job& job, SegmentState& segment);
  /// For a gated job that has ended: has `Turns::conclude_gated` called at the run's end.
  void judge_later(Index job, const SegmentState& segment) noexcept;

  /// Has the pinned bytes copied into `to` at the run's end.
  void copy_later(Tensor to, Tensor pinned);

  /// When the last job has ended, and with it all the work on the cards that has news.
  void conclude() noexcept;
  /// When the run's last hold has gone.
  void clear() noexcept;

 private:
  struct Watch {
    const Job* job = nullptr;
    Complain complain;
  };
  /// One GPU's gates, by the place of the job that set each up.
  struct Gates {
    Tensor flags;
    const std::byte* last_block = nullptr;
  };

  [[nodiscard]] work::ErrorWord* words() noexcept;
  /// Beside the words: whether the gate at each place has been closed.
  [[nodiscard]] std::uint32_t* records() noexcept;
  void read(const Watch& watch, const Status& outcome) noexcept;
  void end_check() noexcept;

  Run& run_;
  bool defers_ = false;
  std::mutex gates_mutex_;
  /// By partition.
  std::vector<Gates> gates_;
  /// Guards the rest. No card is called under it.
  SpinLock lock_;
  Tensor pinned_;
  const std::byte* last_block_ = nullptr;
  std::vector<Watch> unread_;
  /// Words that are being read, and the segments that wait for those.
  std::size_t pending_ = 0;
  Task* paused_ = nullptr;
  /// Each job, and the place of its gate.
  std::vector<std::pair<Index, Index>> gated_;
  std::vector<std::pair<Tensor, Tensor>> downloads_;
};

/// Work that fails once the GPU's stream has run. A check that was queued before it, or a fault of
/// the card, is the earlier cause.
[[nodiscard]] Future<void> fail_in_turn(Gpu& gpu, Status failure);

}  // namespace rondo
