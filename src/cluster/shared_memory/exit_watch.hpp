// Noticing that other processes of this host have ended. The end of a socket or a pipe would not
// tell, since a forked child keeps its parent's open.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <span>
#include <vector>

#include "core/descriptor.hpp"

namespace rondo {

/// One thread at a time may use it.
class ExitWatch {
 public:
  /// Without pidfds, which old kernels and some sandboxes lack, it reads /proc ten times a second.
  explicit ExitWatch(bool may_use_pidfds = true);

  /// `name` is the caller's for that process.
  void add(std::size_t name, pid_t id);
  /// The descriptor becomes readable when it is time to `look`.
  [[nodiscard]] int descriptor() const noexcept { return events_.number(); }
  void look();
  /// The names of those that it has seen to have ended, oldest first. A zombie has ended.
  [[nodiscard]] std::span<const std::size_t> ended() const noexcept { return ended_; }

 private:
  struct Unwatched {
    std::size_t name;
    pid_t id;
  };

  void start_timer();

  bool may_use_pidfds_;
  Descriptor events_;
  std::vector<Descriptor> pidfds_;
  /// For the processes that have no pidfd.
  Descriptor timer_;
  std::vector<Unwatched> unwatched_;
  std::vector<std::size_t> ended_;
};

}  // namespace rondo
