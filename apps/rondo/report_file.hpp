// How a job's result gets to standard output exactly once, whichever process is lost while it
// prints. A child prints into a file in memory and seals that, and the launcher copies one that is
// sealed.
#pragma once

#include <functional>

namespace rondo::command {

class ReportFile {
 public:
  ReportFile();
  ReportFile(const ReportFile&) = delete;
  ReportFile& operator=(const ReportFile&) = delete;
  ~ReportFile();

  [[nodiscard]] int descriptor() const noexcept { return descriptor_; }
  /// Gives false, and prints nothing, unless its child has finished it.
  [[nodiscard]] bool print_if_sealed() const;

  /// For the child: calls `print` with that file as standard output, and seals it.
  static void fill(int descriptor, const std::function<void()>& print);

 private:
  int descriptor_;
};

}  // namespace rondo::command
