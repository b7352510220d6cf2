#include "processes/simulated_network.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <new>

#include "cluster/heartbeats.hpp"

namespace rondo::stress {

class SimulatedNetwork::End final : public Network {
 public:
  End(std::shared_ptr<SimulatedNetwork> whole, std::size_t own)
      : whole_(std::move(whole)),
        own_(own),
        has_company_(!whole_->hosts_.empty() &&
                     std::ranges::count(whole_->hosts_, whole_->hosts_[own]) > 1) {}
  ~End() override {
    const std::lock_guard lock(whole_->mutex_);
    whole_->processes_[own_].clock = nullptr;
    whole_->processes_[own_].match_queues.clear();
    for (Process& other : whole_->processes_)
      std::erase_if(other.match_queues,
                    [&](const auto& match_queue) { return match_queue.first.first == own_; });
    whole_->processes_[own_].abandoned_memory.clear();
  }

  [[nodiscard]] std::size_t process() const noexcept override { return own_; }
  [[nodiscard]] std::size_t processes() const noexcept override {
    return whole_->processes_.size();
  }
  [[nodiscard]] std::vector<std::uint32_t> hosts() const override { return whole_->hosts_; }
  // Few, so that they are used again.
  [[nodiscard]] std::uint32_t tag_count() const noexcept override { return 256; }
  [[nodiscard]] std::size_t chunk_bytes() const noexcept override { return whole_->chunk_bytes_; }

  void send(std::size_t to, std::string_view message) override {
    const std::lock_guard lock(whole_->mutex_);
    if (whole_->is_dead_at_send(own_) || whole_->processes_[own_].is_cut_off) return;
    if (whole_->processes_[to].is_dead || whole_->severed_.contains({own_, to})) return;
    Process& sender = whole_->processes_[own_];
    const bool is_heartbeat = Heartbeats::is_heartbeat(message);
    ++(is_heartbeat ? sender.sent.heartbeats : sender.sent.messages);
    if (!is_heartbeat) sender.sent.message_bytes += message.size();
    whole_->post(to, {.from = own_,
                      .message = std::string(message),
                      .round = is_heartbeat ? 0 : sender.round + 1});
  }
  void send_data(std::size_t to, std::uint32_t tag, std::span<const std::byte> data,
                 void* owner) override {
    const std::lock_guard lock(whole_->mutex_);
    if (whole_->is_dead_at_send(own_) || whole_->severed_.contains({own_, to})) return;
    Process& sender = whole_->processes_[own_];
    ++sender.sent.chunks;
    sender.sent.chunk_bytes += data.size();
    ++whole_->chunks_sent_;
    if (!shares_memory(to)) whole_->bytes_between_hosts_ += data.size();
    Process& receiver = whole_->processes_[to];
    MatchQueue& match_queue = receiver.match_queues[{own_, tag}];
    match_queue.sends.push_back({.due = whole_->ring(to),
                                 .data = {const_cast<std::byte*>(data.data()), data.size()},
                                 .owner = owner,
                                 .round = sender.round + 1});
    if (shares_memory(to)) {
      Carriage& sent = match_queue.sends.back();
      sent.copy.assign(data.begin(), data.end());
      sent.data = sent.copy;
      return;
    }
    // A receiver that has abandoned no longer polls, but a network card needs no help to write.
    if (receiver.has_abandoned && !match_queue.receives.empty())
      whole_->deliver(match_queue, own_, to);
  }
  void receive_data(std::size_t from, std::uint32_t tag, std::span<std::byte> data,
                    void* owner) override {
    const std::lock_guard lock(whole_->mutex_);
    whole_->processes_[own_].match_queues[{from, tag}].receives.push_back(
        {whole_->ring(own_, false), data, owner});
  }

  [[nodiscard]] bool shares_memory(std::size_t process) const noexcept override {
    return !whole_->hosts_.empty() && whole_->hosts_[process] == whole_->hosts_[own_];
  }
  void borrow_data(std::size_t from, std::uint32_t tag, const std::byte*& place,
                   void* owner) override {
    const std::lock_guard lock(whole_->mutex_);
    whole_->processes_[own_].match_queues[{from, tag}].receives.push_back(
        {.due = whole_->ring(own_, false), .owner = owner, .place = &place});
  }
  // The returned chunk is spoilt, so that a later read gives a wrong result.
  void return_data(std::size_t /*from*/, const std::byte* place) noexcept override {
    const std::lock_guard lock(whole_->mutex_);
    auto chunk = whole_->processes_[own_].borrowed.extract(place);
    if (chunk.empty()) std::terminate();
    explicit_bzero(chunk.mapped().data(), chunk.mapped().size());
  }

  [[nodiscard]] std::byte* window_of(std::size_t process) override {
    return has_company_ && shares_memory(process) ? whole_->window_of(process) : nullptr;
  }

  bool poll(Listener& listener) override {
    for (bool has_news = false;; has_news = true) {
      std::unique_lock lock(whole_->mutex_);
      const std::optional<Delivery> delivery = whole_->take(own_);
      lock.unlock();
      if (!delivery) return has_news;
      if (delivery->is_loss) {
        listener.on_lost(delivery->from, "has died");
      } else if (delivery->owner != nullptr) {
        listener.on_carried(delivery->owner);
      } else {
        listener.on_message(delivery->from, delivery->message);
      }
    }
  }
  bool report_news(const std::function<void()>& news) override {
    const std::lock_guard lock(whole_->mutex_);
    whole_->processes_[own_].news = news;
    whole_->ring(own_, false);
    return true;
  }

  void abandon(std::vector<std::shared_ptr<void>> memory) noexcept override {
    const std::lock_guard lock(whole_->mutex_);
    whole_->processes_[own_].has_abandoned = true;
    whole_->processes_[own_].abandoned_memory = std::move(memory);
  }

 private:
  std::shared_ptr<SimulatedNetwork> whole_;
  std::size_t own_;
  /// Whether this process's host has another process.
  bool has_company_;
};

SimulatedNetwork::SimulatedNetwork(std::uint64_t seed, std::size_t processes,
                                   std::size_t segment_bytes, std::vector<std::uint32_t> hosts)
    : hosts_(std::move(hosts)),
      segment_bytes_(segment_bytes),
      random_(seed),
      chunk_bytes_(std::max<std::size_t>(segment_bytes / random_.pick<std::size_t>({1, 2, 7}), 11)),
      processes_(processes) {
  for (Process& each : processes_) each.last_due.resize(processes);
}

SimulatedNetwork::~SimulatedNetwork() {
  if (windows_ != nullptr) munmap(windows_, processes_.size() * Network::window_bytes);
}

// Only the pages that are written take time and memory, so they must not be huge ones.
std::byte* SimulatedNetwork::window_of(std::size_t process) {
  const std::lock_guard lock(mutex_);
  if (windows_ == nullptr) {
    const std::size_t bytes = processes_.size() * Network::window_bytes;
    void* const mapped = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED) throw std::bad_alloc();
    madvise(mapped, bytes, MADV_NOHUGEPAGE);
    windows_ = static_cast<std::byte*>(mapped);
  }
  return windows_ + process * Network::window_bytes;
}

std::unique_ptr<Network> SimulatedNetwork::connect(std::size_t process, Scheduler& clock) {
  const std::lock_guard lock(mutex_);
  processes_[process].clock = &clock;
  return std::make_unique<End>(shared_from_this(), process);
}

void SimulatedNetwork::cut_off(std::size_t process) {
  const std::lock_guard lock(mutex_);
  processes_[process].is_cut_off = true;
}

void SimulatedNetwork::sever(std::size_t from, std::size_t to) {
  const std::lock_guard lock(mutex_);
  severed_.emplace(from, to);
}

void SimulatedNetwork::go_in_rounds(Duration length) {
  const std::lock_guard lock(mutex_);
  round_length_ = length;
  chunk_bytes_ = segment_bytes_;
}

Traffic SimulatedNetwork::take_traffic() {
  const std::lock_guard lock(mutex_);
  Traffic traffic;
  for (Process& each : processes_) {
    traffic.sent.push_back(std::exchange(each.sent, {}));
    traffic.rounds = std::max(traffic.rounds, std::exchange(each.round, 0));
  }
  return traffic;
}

void SimulatedNetwork::kill(std::size_t process, std::size_t sends) {
  const std::lock_guard lock(mutex_);
  processes_[process].sends_before_death = sends;
}

bool SimulatedNetwork::is_dead(std::size_t process) {
  const std::lock_guard lock(mutex_);
  return processes_[process].is_dead;
}

bool SimulatedNetwork::is_dead_at_send(std::size_t process) {
  Process& own = processes_[process];
  if (!own.is_dead && own.sends_before_death && (*own.sends_before_death)-- == 0) die(process);
  return own.is_dead;
}

// The process's runtime is still there, and is told that all the others have died, so that it ends
// soon.
void SimulatedNetwork::die(std::size_t process) {
  Process& dead = processes_[process];
  dead.is_dead = dead.is_cut_off = true;
  dead.deliveries.clear();
  for (std::size_t peer = 0; peer < processes_.size(); ++peer) {
    if (peer == process) continue;
    if (random_.one_in(2)) {
      auto& deliveries = processes_[peer].deliveries;
      const auto is_its = [&](const auto& each) { return each.second.from == process; };
      std::size_t kept = random_.below(std::ranges::count_if(deliveries, is_its) + 1);
      for (auto each = deliveries.begin(); each != deliveries.end();) {
        const bool is_lost = is_its(*each) && kept == 0;
        if (is_its(*each) && kept > 0) --kept;
        each = is_lost ? deliveries.erase(each) : std::next(each);
      }
    }
    post(peer, {.from = process, .is_loss = true});
    for (auto& [source, match_queue] : processes_[peer].match_queues) {
      if (source.first == process)
        match_queue.escaped = random_.below(match_queue.sends.size() + 1);
    }
    post(process, {.from = peer, .is_loss = true});
  }
}

Instant SimulatedNetwork::ring(std::size_t process, bool is_sent) {
  Process& told = processes_[process];
  if (told.clock == nullptr || !told.news) return {};
  Instant due = told.clock->now();
  if (!round_length_) {
    due += std::chrono::nanoseconds(random_.between(0, slowness_) * (random_.one_in(32) ? 20 : 1));
  } else if (is_sent) {
    due += *round_length_ - due.time_since_epoch() % *round_length_;
    if (std::exchange(told.last_ring, due) == due) return due;
  }
  told.clock->call_at(due, told.news);
  return due;
}

// A delivery that must wait for an earlier one is taken by the poll for that.
void SimulatedNetwork::post(std::size_t to, Delivery delivery) {
  Instant& due = processes_[to].last_due[delivery.from];
  const Instant own_due = ring(to, delivery.owner == nullptr);
  if (round_length_ && delivery.owner != nullptr) {
    processes_[to].deliveries.emplace(own_due, std::move(delivery));
    return;
  }
  due = std::max(due, own_due);
  processes_[to].deliveries.emplace(due, std::move(delivery));
}

void* SimulatedNetwork::deliver(MatchQueue& match_queue, std::size_t from, std::size_t to) {
  Carriage sent = std::move(match_queue.sends[0]);
  const Carriage received = std::move(match_queue.receives[0]);
  match_queue.sends.pop_front();
  match_queue.receives.pop_front();
  const bool borrows = received.place != nullptr;
  if ((!borrows && sent.data.size() != received.data.size()) || sent.data.size() > chunk_bytes_)
    throw Error(Code::internal, "a send and its receive differ in length, or are too long");
  if (borrows) {
    *received.place = sent.data.data();
    processes_[to].borrowed.emplace(sent.data.data(), std::move(sent.copy));
  } else {
    std::ranges::copy(sent.data, received.data.begin());
  }
  processes_[to].round = std::max(processes_[to].round, sent.round);
  post(from, {.from = to, .owner = sent.owner, .round = sent.round});
  return received.owner;
}

std::optional<SimulatedNetwork::Delivery> SimulatedNetwork::take(std::size_t process) {
  Process& own = processes_[process];
  const Instant now = own.clock->now();
  if (own.is_cut_off && !own.is_dead) return std::nullopt;
  for (auto& [source, match_queue] : own.match_queues) {
    // Only a poll takes data from shared memory, and none does once that is abandoned.
    const bool is_dropped =
        own.has_abandoned && !hosts_.empty() && hosts_[source.first] == hosts_[process];
    const bool is_stuck = own.is_dead || is_dropped ||
                          (processes_[source.first].is_cut_off && match_queue.escaped == 0);
    if (is_stuck || match_queue.sends.empty() || match_queue.receives.empty() ||
        std::max(match_queue.sends[0].due, match_queue.receives[0].due) > now) {
      continue;
    }
    if (match_queue.escaped > 0) --match_queue.escaped;
    return Delivery{.from = source.first, .owner = deliver(match_queue, source.first, process)};
  }
  if (own.deliveries.empty() || own.deliveries.begin()->first > now) return std::nullopt;
  Delivery delivery = std::move(own.deliveries.extract(own.deliveries.begin()).mapped());
  own.round = std::max(own.round, delivery.round);
  for (auto& [source, match_queue] : own.match_queues) {
    if (delivery.is_loss && source.first == delivery.from) match_queue.escaped = 0;
  }
  return delivery;
}

}  // namespace rondo::stress
