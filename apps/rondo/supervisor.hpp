// What the launcher does when a child ends. A job that runs a program heals, and any other ends.
#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>

#include "children.hpp"

namespace rondo::command {

class Supervisor {
 public:
  /// After one has failed, the others get this long to say why, and to end by themselves.
  static constexpr std::chrono::seconds time_to_follow{3};

  virtual ~Supervisor() = default;

  virtual void start_children() = 0;
  /// `note` is also called without an ending, whenever the launcher has been woken.
  virtual void note(const std::optional<Children::Ending>& ending) = 0;
  /// Says what no child has been able to, and gives the job's exit status.
  [[nodiscard]] virtual int conclude() = 0;

  /// When to kill the children that are left.
  [[nodiscard]] std::optional<std::chrono::steady_clock::time_point> limit() const {
    return limit_;
  }

  /// When to call `note`, if nothing happens before.
  [[nodiscard]] virtual std::optional<std::chrono::steady_clock::time_point> next_look() const {
    return limit_;
  }

 protected:
  static std::chrono::steady_clock::time_point after(std::chrono::duration<double> time) {
    return std::chrono::steady_clock::now() +
           std::chrono::ceil<std::chrono::nanoseconds>(std::min(time, longest_wait));
  }

  void end_within(std::chrono::duration<double> time) {
    const auto then = after(time);
    limit_ = std::min(limit_.value_or(then), then);
  }

 private:
  static constexpr std::chrono::duration<double> longest_wait{1e9};

  std::optional<std::chrono::steady_clock::time_point> limit_;
};

}  // namespace rondo::command
