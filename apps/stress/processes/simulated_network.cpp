#include "processes/simulated_network.hpp"

#include <algorithm>
#include <cstring>
#include <exception>

namespace rondo::stress {

class SimulatedNetwork::End final : public Network {
 public:
  End(std::shared_ptr<SimulatedNetwork> whole, std::size_t own)
      : whole_(std::move(whole)), own_(own) {}
  ~End() override {
    const std::lock_guard lock(whole_->mutex_);
    whole_->processes_[own_].clock = nullptr;
    whole_->processes_[own_].lanes.clear();
    for (Process& other : whole_->processes_)
      std::erase_if(other.lanes, [&](const auto& lane) { return lane.first.first == own_; });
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
    if (whole_->processes_[to].is_dead) return;
    whole_->processes_[to].letters[own_].push_back({whole_->ring(to), std::string(message)});
  }
  void send_data(std::size_t to, std::uint32_t tag, std::span<const std::byte> data,
                 void* owner) override {
    const std::lock_guard lock(whole_->mutex_);
    if (whole_->is_dead_at_send(own_)) return;
    ++whole_->chunks_sent_;
    if (!shares_memory(to)) whole_->bytes_between_hosts_ += data.size();
    Process& receiver = whole_->processes_[to];
    Lane& lane = receiver.lanes[{own_, tag}];
    lane.sends.push_back(
        {whole_->ring(to), {const_cast<std::byte*>(data.data()), data.size()}, owner});
    if (shares_memory(to)) {
      Carriage& sent = lane.sends.back();
      sent.copy.assign(data.begin(), data.end());
      sent.data = sent.copy;
      return;
    }
    // It no longer polls, but a network card needs no help to write.
    if (receiver.has_abandoned && !lane.receives.empty()) whole_->deliver(lane, own_, to);
  }
  void receive_data(std::size_t from, std::uint32_t tag, std::span<std::byte> data,
                    void* owner) override {
    const std::lock_guard lock(whole_->mutex_);
    whole_->processes_[own_].lanes[{from, tag}].receives.push_back(
        {whole_->ring(own_), data, owner});
  }

  [[nodiscard]] bool shares_memory(std::size_t process) const noexcept override {
    return !whole_->hosts_.empty() && whole_->hosts_[process] == whole_->hosts_[own_];
  }
  void borrow_data(std::size_t from, std::uint32_t tag, const std::byte*& place,
                   void* owner) override {
    const std::lock_guard lock(whole_->mutex_);
    whole_->processes_[own_].lanes[{from, tag}].receives.push_back(
        {.due = whole_->ring(own_), .owner = owner, .place = &place});
  }
  // It is spoilt, so that a later read gives a wrong result.
  void return_data(std::size_t /*from*/, const std::byte* place) noexcept override {
    const std::lock_guard lock(whole_->mutex_);
    auto chunk = whole_->processes_[own_].borrowed.extract(place);
    if (chunk.empty()) std::terminate();
    explicit_bzero(chunk.mapped().data(), chunk.mapped().size());
  }

  bool poll(Listener& listener) override {
    for (bool has_news = false;; has_news = true) {
      std::unique_lock lock(whole_->mutex_);
      const auto taken = whole_->take(own_);
      lock.unlock();
      if (!taken) return has_news;
      const auto& [from, letter] = *taken;
      if (letter.is_loss) {
        listener.on_lost(from, "has died");
      } else if (letter.owner != nullptr) {
        listener.on_carried(letter.owner);
      } else {
        listener.on_message(from, letter.message);
      }
    }
  }
  bool report_news(const std::function<void()>& news) override {
    const std::lock_guard lock(whole_->mutex_);
    whole_->processes_[own_].news = news;
    whole_->ring(own_);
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
};

SimulatedNetwork::SimulatedNetwork(std::uint64_t seed, std::size_t processes,
                                   std::size_t segment_bytes, std::vector<std::uint32_t> hosts)
    : hosts_(std::move(hosts)),
      random_(seed),
      chunk_bytes_(std::max<std::size_t>(segment_bytes / random_.pick<std::size_t>({1, 2, 7}), 11)),
      processes_(processes) {
  for (Process& each : processes_) each.letters.resize(processes);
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

void SimulatedNetwork::kill(std::size_t process, std::size_t sends) {
  const std::lock_guard lock(mutex_);
  processes_[process].sends_before_death = sends;
}

bool SimulatedNetwork::is_dead_at_send(std::size_t process) {
  Process& own = processes_[process];
  if (!own.is_dead && own.sends_before_death && (*own.sends_before_death)-- == 0) die(process);
  return own.is_dead;
}

// Its runtime is still there, and is told that all the others have died, so that it ends soon.
void SimulatedNetwork::die(std::size_t process) {
  Process& dead = processes_[process];
  dead.is_dead = dead.is_cut_off = true;
  for (std::size_t peer = 0; peer < processes_.size(); ++peer) {
    if (peer == process) continue;
    std::deque<Letter>& letters = processes_[peer].letters[process];
    if (random_.one_in(2)) letters.resize(random_.below(letters.size() + 1));
    letters.push_back({.due = ring(peer), .is_loss = true});
    for (auto& [source, lane] : processes_[peer].lanes) {
      if (source.first == process) lane.escaped = random_.below(lane.sends.size() + 1);
    }
    dead.letters[peer] = {{.due = ring(process), .is_loss = true}};
  }
}

Instant SimulatedNetwork::ring(std::size_t process) {
  const Process& told = processes_[process];
  if (told.clock == nullptr || !told.news) return {};
  const std::chrono::nanoseconds delay(random_.between(0, slowness_) *
                                       (random_.one_in(32) ? 20 : 1));
  const Instant due = told.clock->now() + delay;
  told.clock->call_at(due, told.news);
  return due;
}

void* SimulatedNetwork::deliver(Lane& lane, std::size_t from, std::size_t to) {
  Carriage sent = std::move(lane.sends[0]);
  const Carriage received = std::move(lane.receives[0]);
  lane.sends.pop_front();
  lane.receives.pop_front();
  const bool borrows = received.place != nullptr;
  if ((!borrows && sent.data.size() != received.data.size()) || sent.data.size() > chunk_bytes_)
    throw Error(Code::internal, "a send and its receive differ in length, or are too long");
  if (borrows) {
    *received.place = sent.data.data();
    processes_[to].borrowed.emplace(sent.data.data(), std::move(sent.copy));
  } else {
    std::ranges::copy(sent.data, received.data.begin());
  }
  processes_[from].letters[to].push_back({ring(from), {}, sent.owner});
  return received.owner;
}

std::optional<std::pair<std::size_t, SimulatedNetwork::Letter>> SimulatedNetwork::take(
    std::size_t process) {
  Process& own = processes_[process];
  const Instant now = own.clock->now();
  if (own.is_cut_off && !own.is_dead) return std::nullopt;
  for (auto& [source, lane] : own.lanes) {
    const bool is_stuck = own.is_dead || (processes_[source.first].is_cut_off && lane.escaped == 0);
    if (is_stuck || lane.sends.empty() || lane.receives.empty() ||
        std::max(lane.sends[0].due, lane.receives[0].due) > now) {
      continue;
    }
    if (lane.escaped > 0) --lane.escaped;
    return std::pair(source.first, Letter{.owner = deliver(lane, source.first, process)});
  }
  for (std::size_t from = 0; from < own.letters.size(); ++from) {
    std::deque<Letter>& letters = own.letters[from];
    if (letters.empty() || letters[0].due > now) continue;
    std::pair taken(from, std::move(letters[0]));
    letters.pop_front();
    for (auto& [source, lane] : own.lanes) {
      if (taken.second.is_loss && source.first == from) lane.escaped = 0;
    }
    return taken;
  }
  return std::nullopt;
}

}  // namespace rondo::stress
