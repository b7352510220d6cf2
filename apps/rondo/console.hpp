// Standard error: logs and progress, which must not write over each other.
#pragma once

#include <mutex>
#include <string_view>

#include "rondo/program.hpp"

namespace rondo::command {

/// A terminal gets a bar that is redrawn in place, and anything else only a line an epoch.
/// Every call is safe from any thread.
class Console {
 public:
  Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  /// Takes the bar away.
  ~Console();

  void print_line(std::string_view line);
  void show(const Progress& progress);

 private:
  void replace_bar(std::string_view text);

  std::mutex mutex_;
  bool is_terminal_;
  bool has_bar_ = false;
};

}  // namespace rondo::command
