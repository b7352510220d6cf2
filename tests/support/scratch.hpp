// A folder for the files that a test writes.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace rondo::test {

/// New and empty when made, and removed with all that it holds.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] std::string path(std::string_view name = {}) const { return folder_ / name; }
  /// Gives the file's path.
  std::string write(std::string_view name, std::string_view bytes) const;
  [[nodiscard]] std::string read(std::string_view name) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace rondo::test
