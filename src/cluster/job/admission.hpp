// How the processes of a job meet through its store, and see that they belong together.
//
// A store may hold the keys of earlier runtimes, and of jobs that have died. So process 0 appends
// an *invitation* to a numbered list, with a fresh token under which the further keys of that
// *round* lie. Each other process answers the latest invitation with a *hello*, which has a token
// of its own. Process 0 judges the hellos, and its *verdict* quotes their tokens. A process heeds
// only a verdict that quotes its own, and otherwise waits for the next invitation.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rondo/status.hpp"
#include "rondo/store.hpp"

namespace rondo {

class Admission {
 public:
  /// Returns once all the processes have come. Those that give the same `host` can share memory.
  /// Throws `unavailable` if one does not come in `seconds`, and `failed_precondition` if one has
  /// another build, count of processes or secret.
  Admission(Membership membership, std::string host, double seconds);

  /// By process, the first process of its host.
  [[nodiscard]] const std::vector<std::uint32_t>& hosts() const noexcept { return hosts_; }
  /// Alike in all the processes, and that of no other start.
  [[nodiscard]] const std::string& round() const noexcept { return round_; }
  /// The result is this round's alone, and the job's own secret cannot be had from it.
  [[nodiscard]] std::string transport_secret() const;

  /// As in `Peers`.
  void tell(const std::string& name, const std::string& value) const;
  [[nodiscard]] std::string ask(std::size_t process, const std::string& name) const;
  void check_others() const;
  /// The processes that are still waiting to connect then fail with `cause`.
  void withdraw(const Status& cause) const noexcept;

 private:
  struct Hello;

  [[nodiscard]] std::string key_of(std::size_t process, const std::string& name) const;
  [[nodiscard]] bool has(const std::string& key) const;
  [[nodiscard]] std::string late(const std::vector<std::size_t>& missing) const;

  // Process 0's part.
  void invite();
  [[nodiscard]] std::vector<std::optional<Hello>> collect_hellos() const;
  [[nodiscard]] Status judge(const std::vector<std::optional<Hello>>& hellos) const;

  // The others' part.
  void answer();
  /// Gives whether it has said hello. If not, that round cannot be this process's.
  bool accept(std::size_t invitation);
  void heed(const std::string& verdict);
  [[noreturn]] void give_up(bool has_said_hello) const;

  Membership own_;
  std::string host_;
  double seconds_;
  std::string token_;
  // What belongs to the present round.
  std::string round_;
  std::string secret_;
  std::size_t invited_ = 0;
  std::vector<std::uint32_t> hosts_;
};

}  // namespace rondo
