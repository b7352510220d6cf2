// What a process has heard of a peer since it gave up on its link.
#pragma once

namespace rondo {

struct PeerNews {
  /// The peer has given up too, and has said so. So its messages arrive here.
  bool has_answered = false;
  /// The peer has said farewell.
  bool has_departed = false;
  /// The transport can no longer reach it.
  bool is_disconnected = false;
  /// The system has said that it has ended.
  bool has_exited = false;

  [[nodiscard]] bool is_silent() const noexcept {
    return !has_answered && !has_departed && !is_disconnected && !has_exited;
  }
};

}  // namespace rondo
