// The files of /proc and /sys that a process sees, for a machine that is made up.
#pragma once

#include <filesystem>
#include <string>

#include "support/scratch.hpp"

namespace rondo::test {

class MachineFiles {
 public:
  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(scratch_.path(name)).parent_path());
    scratch_.write(name, text);
  }
  [[nodiscard]] std::string root() const { return scratch_.path(); }

 private:
  Scratch scratch_;
};

}  // namespace rondo::test
