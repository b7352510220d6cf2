// The files that the options of `rondo run` name.
#pragma once

#include <filesystem>
#include <span>

#include "arguments.hpp"

namespace rondo::command {

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

struct OutputFile {
  std::filesystem::path path;
  /// If its path ends in .npy, there is just one.
  std::vector<std::string> names;
  /// Whether the outputs whose graphs have not run may be left out.
  bool takes_all = false;
};

/// From the values of --input, and of --output.
NamedTensors load_inputs(std::span<const std::string> given);
std::vector<OutputFile> name_output_files(const Program& program,
                                          std::span<const std::string> given);

/// Throws, before any work is done, if a file could not be written or would replace another.
void check_destinations(const Program& program, const Arguments& arguments,
                        std::span<const OutputFile> outputs);

/// Tries each file, and then throws the first failure.
void save_outputs(const ProgramResult& result, std::span<const OutputFile> files);
void write_text(const std::filesystem::path& file, std::string_view text);

}  // namespace rondo::command
