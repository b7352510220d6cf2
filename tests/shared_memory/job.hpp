// A job on this host for the tests, whose processes may be threads or forked children.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "cluster/peers.hpp"
#include "rondo/function_ref.hpp"

namespace rondo::test {

/// Its store lies in memory that forked children share.
class Job {
 public:
  explicit Job(std::size_t processes);

  [[nodiscard]] Peers peers(std::size_t process) const;
  [[nodiscard]] std::unique_ptr<Network> join(std::size_t process) const;
  /// Every process's network, in this one.
  [[nodiscard]] std::vector<std::unique_ptr<Network>> join_all() const;

 private:
  struct Entry;
  std::size_t processes_;
  std::shared_ptr<Entry[]> entries_;
};

/// It runs `body` and exits, with 1 if that throws. It is killed if it outlives this object.
class Child {
 public:
  explicit Child(FunctionRef<void()> body);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  [[nodiscard]] pid_t id() const noexcept { return id_; }
  /// Returns once it is a zombie.
  void kill() const;
  /// Waits for it to exit, and leaves it a zombie.
  [[nodiscard]] int exit_status() const;

 private:
  pid_t id_;
};

/// What a network has told.
struct Heard final : Network::Listener {
  void on_message(std::size_t from, std::string_view message) noexcept override {
    messages[from].emplace_back(message);
  }
  void on_carried(void* owner) noexcept override { carried.push_back(owner); }
  void on_lost(std::size_t process, std::string_view how) noexcept override {
    losses.push_back({process, std::string(how), messages[process].size(), carried.size()});
  }

  struct Loss {
    std::size_t process;
    std::string how;
    /// What had been told by then.
    std::size_t messages;
    std::size_t carried;
  };
  std::map<std::size_t, std::vector<std::string>> messages;
  std::vector<void*> carried;
  std::vector<Loss> losses;
};

/// Whether one of them can be read within that time.
bool is_any_readable(const std::vector<int>& descriptors, int milliseconds);
/// Polls, and sleeps whenever it may. Throws if it is not woken for a minute.
void poll_until(Network& network, Heard& heard, FunctionRef<bool()> is_done);

/// Bytes that depend on the seed and on their places.
std::string patterned(std::size_t seed, std::size_t length);

}  // namespace rondo::test
