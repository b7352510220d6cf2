// Running programs with checkpoints, and comparing what they give.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "rondo/program.hpp"
#include "support/catch.hpp"
#include "support/file_size_limit.hpp"
#include "support/scratch.hpp"

namespace rondo::test {

using Params = decltype(LoadOptions::params);

inline const std::string fixture_folder = RONDO_SOURCE_DIR "/tests/fixtures/checkpoint_v1/";

std::string bytes_of(const std::string& path);
std::string replaced(std::string text, std::string_view old, std::string_view with);

/// A program that may use the op Probe, which passes its input on.
struct Job {
  std::string text = bytes_of(fixture_folder + "program.yaml");
  Params params{{"probe", "Probe"}};
  ProgramRunOptions options{};
  /// That call of Probe, from 1, asks the program to stop.
  int stop_at = 0;
  /// What that call does next.
  std::function<void(KernelContext&)> after_stop{};
  std::size_t memory_limit = 0;

  [[nodiscard]] Job with(const std::string& param, const std::string& value) const;
  [[nodiscard]] Job saved_in(const std::string& path, std::int64_t every = 0) const;
  [[nodiscard]] Job stopped_at(int call) const;

  /// The outputs and the metrics, bit for bit, less `samples_per_second`.
  [[nodiscard]] std::string result() const;
  [[nodiscard]] ProgramResult run() const;
  [[nodiscard]] Status status() const;
};

}  // namespace rondo::test
