// Small programs for jobs that heal, each with what one undisturbed runtime makes of it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "random.hpp"
#include "rondo/program.hpp"

namespace rondo::stress {

/// A folder that is removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }

 private:
  std::filesystem::path path_;
};

struct HealingProgram {
  /// A literal.
  std::string_view name;
  Program program;
  /// The devices that have the only copy of a variable, or of a part of one.
  std::vector<Device> sole_holders{};
  ProgramResult result{};
  /// As `timeless_metrics` gives them. Empty if it has no data set.
  std::string metrics{};

  /// Says how another result differs, if it does in any bit.
  [[nodiscard]] std::optional<std::string> difference(const ProgramResult& other) const;
  /// In one runtime.
  [[nodiscard]] ProgramResult run_undisturbed(const ProgramRunOptions& options) const;
};

/// The rows of a metrics file, without the two columns that depend on the clock.
std::string timeless_metrics(const std::filesystem::path& file);

/// Parsing takes longer than a scenario, so one of these serves many.
class HealingPrograms {
 public:
  HealingPrograms();

  [[nodiscard]] const HealingProgram& pick(Random& random) const;

 private:
  TemporaryFolder data_;
  std::vector<HealingProgram> programs_;
};

}  // namespace rondo::stress
