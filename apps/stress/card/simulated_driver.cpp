#include "card/simulated_driver.hpp"

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <thread>

#include "card/execute.hpp"
#include "card/heap.hpp"
#include "card/queues.hpp"

namespace rondo::stress {
namespace {

class Machine final : public SimulatedDriver, public std::enable_shared_from_this<Machine> {
 public:
  Machine(std::uint64_t seed, const SimulatedMachine& its_options, CudaModule::Fail its_fail,
          std::function<void()> on_work)
      : options(its_options),
        fail(its_fail),
        queues(seed, its_options.cards),
        on_work_(std::move(on_work)),
        block_seeds_(seed) {}

  ~Machine() override {
    if (!thread_.joinable()) return;
    std::unique_lock lock(mutex);
    is_ending_ = true;
    lock.unlock();
    woken_.notify_one();
    thread_.join();
  }

  void start_thread() {
    thread_ = std::thread([this] {
      std::unique_lock lock(mutex);
      while (!is_ending_) {
        if (!queues.step()) {
          is_idle_ = true;
          woken_.wait(lock, [&] { return is_ending_ || !is_idle_; });
        }
        lock.unlock();
        std::this_thread::yield();
        lock.lock();
      }
    });
  }

  std::vector<CardInfo> cards() override {
    return {static_cast<std::size_t>(options.cards), {"simulated card", options.memory_bytes, 90}};
  }
  std::shared_ptr<Card> open(int card) override;

  bool step() override {
    const std::lock_guard lock(mutex);
    is_idle_ = !queues.step();
    return !is_idle_;
  }
  void break_card(int card) override {
    const std::lock_guard lock(mutex);
    queues.break_card(card, !options.waits_outlast_faults);
    wake();
  }
  std::size_t refuse_calls(std::size_t count) override {
    const std::lock_guard lock(mutex);
    return std::exchange(refusals, count);
  }
  std::size_t leftovers() override {
    const std::lock_guard lock(mutex);
    return heap.live_blocks() + streams.size() + events + graphs;
  }
  Counts counts() override {
    const std::lock_guard lock(mutex);
    return tally;
  }

  // The caller holds the mutex.
  void add(Card::StreamHandle stream, Queue::Item item) {
    queues.add(streams.at(stream), std::move(item));
    wake();
  }
  void wake() {
    if (!std::exchange(is_idle_, false)) return;
    on_work_ ? on_work_() : woken_.notify_one();
  }

  // The caller holds the mutex.
  void run(const work::Work& work) {
    const Executed executed = execute(work, {block_seeds_.bits(), options.skipped_barrier});
    if (!std::holds_alternative<work::Move>(work)) tally.kernel_bytes += executed.bytes;
    tally.most_barriers = std::max(tally.most_barriers, executed.barriers);
  }

  const SimulatedMachine options;
  const CudaModule::Fail fail;
  /// Guards the rest, and is held while work runs.
  std::mutex mutex;
  Heap heap;
  Queues queues;
  std::map<Card::StreamHandle, std::shared_ptr<Queue>> streams;
  std::size_t events = 0;
  std::size_t refusals = 0;
  /// The bytes' addresses are the cards' contexts.
  std::vector<std::byte> contexts = std::vector<std::byte>(options.cards);
  std::size_t graphs = 0;
  Counts tally;

 private:
  std::function<void()> on_work_;
  Random block_seeds_;
  bool is_idle_ = true;
  bool is_ending_ = false;
  std::condition_variable woken_;
  std::thread thread_;
};

thread_local std::vector<Card::ContextHandle> thread_contexts;

class SimulatedCard final : public Card {
 public:
  SimulatedCard(std::shared_ptr<Machine> machine, int index)
      : machine_(std::move(machine)), index_(index) {}

  void enter() override { thread_contexts.insert(thread_contexts.begin(), context()); }
  void leave() noexcept override { thread_contexts.erase(thread_contexts.begin()); }
  ContextHandle context() noexcept override { return &machine_->contexts[index_]; }
  void swap_contexts(std::vector<ContextHandle>& contexts) noexcept override {
    thread_contexts.swap(contexts);
  }
  bool connect(Card& /*other*/) override { return machine_->options.cards_are_peers; }
  bool reaches_loan(const std::byte* /*memory*/) override {
    return machine_->options.peers_reach_loans;
  }

  StreamHandle create_stream() override {
    const auto lock = enter_sound();
    const std::shared_ptr<Queue> queue = machine_->queues.make(index_);
    return machine_->streams.emplace(queue.get(), queue).first->first;
  }
  void destroy_stream(StreamHandle stream) noexcept override {
    const std::lock_guard lock(machine_->mutex);
    machine_->streams.erase(stream);
  }
  void synchronise(StreamHandle stream) override {
    const auto lock = enter_unless_refused();
    run_all_of(stream);
  }
  void poll(StreamHandle /*stream*/) override { const auto lock = enter_unless_refused(); }

  EventHandle record(StreamHandle stream) override {
    const auto lock = enter_sound();
    ++machine_->events;
    // The default stream is always idle here.
    if (stream == nullptr) return std::make_unique<Mark>().release();
    const std::shared_ptr<Queue>& queue = machine_->streams.at(stream);
    if (queue->card != index_) machine_->fail(Code::internal, "the stream is another card's");
    return std::make_unique<Mark>(Mark{queue, queue->done + queue->items.size()}).release();
  }
  void wait(StreamHandle stream, EventHandle event) override {
    const auto lock = enter_sound();
    if (!machine_->options.ignores_waits)
      machine_->add(stream, {.after = *static_cast<Mark*>(event)});
  }
  void release(EventHandle event) noexcept override {
    const std::lock_guard lock(machine_->mutex);
    const std::unique_ptr<Mark> mark(static_cast<Mark*>(event));
    --machine_->events;
  }

  std::byte* allocate(StreamHandle stream, std::size_t bytes) override {
    const auto lock = enter_sound();
    Heap& heap = machine_->heap;
    ++machine_->tally.allocations;
    if (heap.used(index_) + bytes > machine_->options.memory_bytes) return nullptr;
    std::byte* const memory = heap.allocate(index_, bytes);
    machine_->add(stream, {[&heap, memory] { heap.poison(memory); }});
    return memory;
  }
  void free(StreamHandle stream, std::byte* memory) noexcept override {
    const std::lock_guard lock(machine_->mutex);
    machine_->heap.forget(memory);
    machine_->add(stream, {[&heap = machine_->heap, memory] { heap.free(memory); }});
  }
  std::byte* allocate_pinned(std::size_t bytes) override {
    const auto lock = enter_sound();
    ++machine_->tally.allocations;
    return machine_->heap.allocate(Heap::host, bytes);
  }
  void free_pinned(std::byte* memory) noexcept override {
    const std::lock_guard lock(machine_->mutex);
    machine_->heap.forget(memory);
    machine_->heap.free(memory);
  }

  void copy(StreamHandle stream, std::byte* to, const std::byte* from, std::size_t bytes) override {
    const auto lock = enter_sound();
    count_copy(to, from, bytes);
    ++machine_->tally.single_commands;
    machine_->add(stream, {[=] { std::memcpy(to, from, bytes); }});
  }
  void zero(StreamHandle stream, std::byte* to, std::size_t bytes) override {
    const auto lock = enter_sound();
    ++machine_->tally.single_commands;
    machine_->add(stream, {[=] { std::memset(to, 0, bytes); }});
  }
  void launch(StreamHandle stream, const Launch& launch) override {
    const auto lock = enter_sound();
    ++machine_->tally.single_commands;
    queue(stream, launch);
  }
  GraphHandle capture(StreamHandle /*stream*/, std::span<const Launch> launches) noexcept override {
    const std::lock_guard lock(machine_->mutex);
    ++machine_->graphs;
    ++machine_->tally.captures;
    return std::make_unique<std::vector<Launch>>(launches.begin(), launches.end()).release();
  }
  void replay(StreamHandle stream, GraphHandle graph) override {
    const auto lock = enter_sound();
    ++machine_->tally.graph_launches;
    for (const Launch& launch : *static_cast<std::vector<Launch>*>(graph)) queue(stream, launch);
  }
  void destroy_graph(GraphHandle graph) noexcept override {
    const std::lock_guard lock(machine_->mutex);
    const std::unique_ptr<std::vector<Launch>> launches(static_cast<std::vector<Launch>*>(graph));
    --machine_->graphs;
  }
  void notify(StreamHandle stream, void (*function)(void*), void* data) override {
    const auto lock = enter_unless_refused();
    ++machine_->tally.notices;
    machine_->add(stream, {[=] { function(data); }});
  }

  void read(std::byte* to, const std::byte* from, std::size_t bytes,
            std::optional<StreamHandle> producer) override {
    const auto lock = enter_sound();
    if (producer.value_or(nullptr) != nullptr) run_all_of(*producer);
    machine_->tally.bytes_from_cards += bytes;
    std::memcpy(to, from, bytes);
  }

 private:
  [[nodiscard]] std::unique_lock<std::mutex> enter_sound() {
    std::unique_lock lock(machine_->mutex);
    if (machine_->queues.is_broken(index_))
      machine_->fail(Code::unavailable, "the simulated card is broken");
    return lock;
  }

  [[nodiscard]] std::unique_lock<std::mutex> enter_unless_refused() {
    std::unique_lock lock = enter_sound();
    if (machine_->refusals == 0) return lock;
    --machine_->refusals;
    machine_->fail(Code::internal, "the simulated card is busy");
    return lock;
  }

  // Gives the card of the memory. What is not from the heap is the host's own.
  int reach(const std::byte* address) {
    const int card = machine_->heap.card_at(address).value_or(Heap::host);
    if (card != Heap::host && card != index_ && !machine_->options.cards_are_peers)
      machine_->fail(Code::internal, "the memory is on a card that this one cannot reach");
    return card;
  }

  void count_copy(const std::byte* to, const std::byte* from, std::size_t bytes) {
    const int target = reach(to);
    const int source = reach(from);
    SimulatedDriver::Counts& tally = machine_->tally;
    if (source == Heap::host) tally.bytes_to_cards += bytes;
    if (target == Heap::host) tally.bytes_from_cards += bytes;
    if (source != Heap::host && target != Heap::host && source != target)
      tally.bytes_between_cards += bytes;
  }

  void queue(StreamHandle stream, const Launch& launch) {
    if (const auto* const step = std::get_if<work::Combine>(&launch.work)) {
      for (const std::byte* each : std::span(step->sources).first(step->source_count)) reach(each);
      for (const std::byte* each : std::span(step->targets).first(step->target_count)) reach(each);
    }
    if (const auto* const move = std::get_if<work::Move>(&launch.work)) {
      count_copy(move->out, move->in, static_cast<std::size_t>(move->bytes));
    } else {
      ++machine_->tally.launches;
    }
    machine_->add(stream, {[&machine = *machine_, launch] {
                    if (launch.gate == nullptr || *launch.gate == 0) machine.run(launch.work);
                  }});
  }

  void run_all_of(StreamHandle stream) {
    ++machine_->tally.host_waits;
    while (!machine_->streams.at(stream)->items.empty()) {
      if (!machine_->queues.step()) machine_->fail(Code::internal, "the stream would never end");
    }
  }

  std::shared_ptr<Machine> machine_;
  int index_;
};

std::shared_ptr<Card> Machine::open(int card) {
  return std::make_shared<SimulatedCard>(shared_from_this(), card);
}

}  // namespace

std::shared_ptr<SimulatedDriver> SimulatedDriver::make(std::uint64_t seed,
                                                       const SimulatedMachine& machine,
                                                       CudaModule::Fail fail,
                                                       std::function<void()> on_work) {
  return std::make_shared<Machine>(seed, machine, fail, std::move(on_work));
}

std::shared_ptr<SimulatedDriver> make_threaded_driver(std::uint64_t seed,
                                                      const SimulatedMachine& machine,
                                                      CudaModule::Fail fail) {
  const auto made = std::make_shared<Machine>(seed, machine, fail, nullptr);
  made->start_thread();
  return made;
}

}  // namespace rondo::stress
