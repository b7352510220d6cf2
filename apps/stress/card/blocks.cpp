#include "card/blocks.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <utility>
#include <vector>

#include "card/worker.hpp"
#include "random.hpp"

namespace rondo::stress {
namespace {

// A worker runs one thread after another, until one has to wait. So a launch whose
// threads never wait takes one fiber.
class BlockLaunch final : public work::HostBlock {
 public:
  BlockLaunch(const work::Grid& grid, const BlockOptions& options,
              const std::function<void(const work::BlockThread&)>& body)
      : options_(options),
        body_(body),
        random_(options.seed),
        threads_(grid.threads),
        warps_(grid.threads / work::warp_threads),
        shared_(grid.shared_bytes) {}
  BlockLaunch(const BlockLaunch&) = delete;
  BlockLaunch& operator=(const BlockLaunch&) = delete;

  ~BlockLaunch() {
    for (std::unique_ptr<Worker>& worker : workers_) Worker::give(std::move(worker));
  }

  void run_block(std::int64_t block) {
    block_ = block;
    // A NaN in every float dtype.
    std::ranges::fill(shared_, std::byte{0xff});
    std::ranges::fill(threads_, Thread{});
    for (const std::int64_t warp : shuffled(std::ssize(warps_))) {
      for (const std::int64_t lane : shuffled(work::warp_threads))
        ready_.push_back(static_cast<int>(warp * work::warp_threads + lane));
    }
    run_ready();
    if (idle_.size() == workers_.size()) return;
    // The threads that are stuck run on to their ends, which leaves no fiber to unwind.
    is_stuck_ = true;
    release(at_barrier_);
    for (Warp& warp : warps_) release(warp.waiting);
    run_ready();
    throw std::logic_error("some threads of a block wait at a barrier or shuffle that others skip");
  }

  std::vector<std::int64_t> shuffled(std::int64_t count) {
    std::vector<std::int64_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    random_.shuffle(order);
    return order;
  }

  [[nodiscard]] int most_barriers() const { return most_barriers_; }

  void barrier(int thread) override {
    const int number = threads_[thread].barriers++;
    most_barriers_ = std::max(most_barriers_, number + 1);
    if (number != options_.skipped_barrier) meet(thread, at_barrier_, threads_.size());
  }

  void shuffle(int thread, int partner, void* value, std::size_t bytes) override {
    Warp& warp = warps_[thread / work::warp_threads];
    // A thread may reach its next shuffle before its partner has read this one's value.
    Lanes& lanes = warp.values[threads_[thread].shuffles++ % 2];
    lanes.resize(work::warp_threads);
    std::memcpy(lanes[thread % work::warp_threads].data(), value, bytes);
    meet(thread, warp.waiting, work::warp_threads);
    std::memcpy(value, lanes[partner % work::warp_threads].data(), bytes);
  }

 private:
  using Lanes = std::vector<std::array<std::byte, most_shuffled_bytes>>;
  struct Warp {
    std::vector<int> waiting;
    std::array<Lanes, 2> values;
  };
  struct Thread {
    /// Null until it starts.
    Worker* worker = nullptr;
    int barriers = 0;
    int shuffles = 0;
  };

  // The threads that are released go before the rest, which lets one warp get far ahead of the
  // others.
  void release(std::vector<int>& waiting) {
    random_.shuffle(waiting);
    ready_.insert(ready_.end(), waiting.begin(), waiting.end());
    waiting.clear();
  }

  void meet(int thread, std::vector<int>& waiting, std::size_t needed) {
    if (is_stuck_) return;
    waiting.push_back(thread);
    if (waiting.size() == needed) release(waiting);
    threads_[thread].worker->suspend();
  }

  void run_ready() {
    while (!ready_.empty()) {
      if (Worker* const waiting = threads_[ready_.back()].worker) {
        ready_.pop_back();
        waiting->resume();
        continue;
      }
      if (idle_.empty()) idle_.push_back(workers_.emplace_back(Worker::take()).get());
      Worker* const idle = idle_.back();
      idle_.pop_back();
      idle->start(job_);
    }
  }

  void run_new_threads(Worker& worker) {
    while (!ready_.empty() && threads_[ready_.back()].worker == nullptr) {
      const int thread = ready_.back();
      ready_.pop_back();
      threads_[thread].worker = &worker;
      body_({block_, thread, static_cast<int>(threads_.size()), shared_.data(), this});
    }
    idle_.push_back(&worker);
  }

  const BlockOptions& options_;
  const std::function<void(const work::BlockThread&)>& body_;
  Random random_;
  std::int64_t block_ = 0;
  std::vector<Thread> threads_;
  std::vector<Warp> warps_;
  std::vector<std::byte> shared_;
  /// The last goes next.
  std::vector<int> ready_;
  std::vector<int> at_barrier_;
  int most_barriers_ = 0;
  bool is_stuck_ = false;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<Worker*> idle_;
  const Worker::Job job_ = [this](Worker& worker) { run_new_threads(worker); };
};

void check_as_cuda_does(const work::Grid& grid) {
  if (grid.blocks > std::numeric_limits<std::int32_t>::max() || grid.threads <= 0 ||
      grid.threads > work::most_block_threads || grid.threads % work::warp_threads != 0 ||
      grid.shared_bytes > work::most_shared_bytes) {
    throw std::invalid_argument("a grid is too large, or its blocks are not of whole warps");
  }
}

}  // namespace

int run_blocks(const work::Grid& grid, const BlockOptions& options,
               const std::function<void(const work::BlockThread&)>& body) {
  check_as_cuda_does(grid);
  BlockLaunch launch(grid, options, body);
  for (const std::int64_t block : launch.shuffled(grid.blocks)) launch.run_block(block);
  return launch.most_barriers();
}

}  // namespace rondo::stress
