#include "files.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "job.hpp"
#include "option_values.hpp"
#include "rondo/tensor_file.hpp"

namespace rondo::command {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view many_tensors = ".safetensors";
constexpr std::string_view one_tensor = ".npy";
constexpr std::string_view table = ".csv";

[[noreturn]] void fail_to_write(const fs::path& file, int number) {
  throw Error(Code::unavailable, fmt::format("cannot write \"{}\": {}", file.string(),
                                             std::generic_category().message(number)));
}

struct InputFile {
  std::string node;
  std::string path;
  std::optional<std::string> tensor;
};

// A node's name may hold "=" too, so the one that counts is the first which a file follows.
InputFile name_input_file(const std::string& text) {
  const auto split_at = [&](std::size_t equals) {
    InputFile input{text.substr(0, equals), text.substr(equals + 1)};
    for (const std::string_view suffix : {many_tensors, std::string_view(".npz")}) {
      const std::size_t at = input.path.find(std::string(suffix) + ':');
      if (at == std::string::npos) continue;
      input.tensor = input.path.substr(at + suffix.size() + 1);
      input.path.resize(at + suffix.size());
      break;
    }
    return input;
  };
  const std::size_t first = text.find('=');
  if (first == std::string::npos) refuse_usage("--input takes NAME=FILE, not \"" + text + '"');
  std::error_code left_to_the_read;
  for (std::size_t at = first; at != std::string::npos; at = text.find('=', at + 1)) {
    if (fs::exists(split_at(at).path, left_to_the_read)) return split_at(at);
  }
  return split_at(first);
}

void check_writable(const fs::path& file) {
  std::error_code left_to_the_write;
  if (is_directory(file, left_to_the_write)) fail_to_write(file, EISDIR);
  const fs::path place = weakly_canonical(absolute(file, left_to_the_write), left_to_the_write);
  if (!is_other(status(file, left_to_the_write)) &&
      access((place.parent_path() / ".").c_str(), W_OK) != 0)
    fail_to_write(file, errno);
}

// Where an output goes whose members differ, and so do not fit in a .npy file.
fs::path file_for_members(fs::path file) { return file += many_tensors; }

bool holds_tensors(const fs::path& file) {
  return status_of([&] { std::ignore = tensor_names(file); }).ok();
}

OutputFile name_output_file(const std::vector<std::string>& all, const std::string& text) {
  const auto name =
      std::ranges::find_if(all, [&](auto& each) { return text.starts_with(each + '='); });
  if (name != all.end()) return {text.substr(name->size() + 1), {*name}};
  const bool is_path =
      text.find('=') == std::string::npos || text.starts_with('/') || text.starts_with("./");
  if (!is_path || all.empty()) {
    throw Error(Code::not_found,
                fmt::format("--output {}: the program has no such output; it has {}", text,
                            all.empty() ? "none" : fmt::to_string(fmt::join(all, ", "))));
  }
  return {text, all, true};
}

// A table has the rows of one data set, so it takes predictions of one graph.
void check_table(const Program& program, const OutputFile& file) {
  std::vector<std::string> all;
  for (const std::vector<std::string>& names : program.prediction_names()) {
    const auto is_there = [&](const std::string& name) {
      return std::ranges::count(names, name) > 0;
    };
    if (!file.names.empty() && std::ranges::all_of(file.names, is_there)) return;
    all.insert(all.end(), names.begin(), names.end());
  }
  refuse_usage(
      fmt::format("\"{}\" can hold only predictions, and of one graph; {}", file.path.string(),
                  all.empty() ? "list the values under \"predictions\" in a graph with a data set"
                              : fmt::format("write NAME=FILE.csv with those of {} that you want",
                                            fmt::join(all, ", "))));
}

bool all_agree(const std::vector<Component>& parts) {
  return std::ranges::all_of(parts, [&first = parts[0].tensor](const Component& part) {
    return detail::have_same_bits(part.tensor, first);
  });
}

const std::vector<Component>& components_of(const ProgramResult& result, const std::string& name) {
  const auto output = std::ranges::find(result.outputs, name, &NamedOutput::name);
  if (output != result.outputs.end()) return output->components;
  throw Error(Code::failed_precondition,
              fmt::format("--output: \"{}\" has no value, since its graph has not run", name));
}

void save_together(const ProgramResult& result, const OutputFile& file) {
  std::map<std::string, Tensor> tensors;
  for (const std::string& name : file.names) {
    if (file.takes_all && std::ranges::count(result.outputs, name, &NamedOutput::name) == 0)
      continue;
    const std::vector<Component>& parts = components_of(result, name);
    // The format keeps that name for itself.
    const bool is_one = all_agree(parts) && name != "__metadata__";
    for (const Component& part : parts)
      tensors[is_one ? name : name + '@' + to_string(part.device)] = part.tensor;
  }
  save_tensors(tensors, file.path);
}

void save_alone(const ProgramResult& result, const OutputFile& file) {
  const std::vector<Component>& parts = components_of(result, file.names[0]);
  if (all_agree(parts)) return save_tensor(parts[0].tensor, file.path);
  const fs::path instead = file_for_members(file.path);
  save_together(result, {instead, file.names});
  throw Error(Code::failed_precondition,
              fmt::format("--output: the members of \"{}\" differ, so they are in \"{}\" and not "
                          "in \"{}\"; for one tensor, use AllGather or output one member",
                          file.names[0], instead.string(), file.path.string()));
}

}  // namespace

NamedTensors load_inputs(std::span<const std::string> given) {
  NamedTensors inputs;
  for (const std::string& text : given) {
    const InputFile input = name_input_file(text);
    inputs.emplace_back(input.node, detail::load_input(input.path, input.tensor, input.node));
  }
  return inputs;
}

std::vector<OutputFile> name_output_files(const Program& program,
                                          std::span<const std::string> given) {
  std::vector<OutputFile> files;
  for (const std::string& text : given) {
    OutputFile file = name_output_file(program.output_names(), text);
    if (file.takes_all && file.path.extension() == table) {
      file.names.clear();
      for (const std::vector<std::string>& names : program.prediction_names())
        file.names.insert(file.names.end(), names.begin(), names.end());
    }
    const auto same = std::ranges::find(files, file.path, &OutputFile::path);
    OutputFile& whole =
        same != files.end() ? *same : files.emplace_back(OutputFile{file.path, {}, file.takes_all});
    whole.names.insert(whole.names.end(), file.names.begin(), file.names.end());
    if (file.path.extension() == table) check_table(program, whole);
    if (file.path.extension() == many_tensors || file.path.extension() == table) continue;
    if (file.path.extension() != one_tensor) {
      refuse_usage("--output takes a file that ends in .npy, .safetensors or .csv, not \"" + text +
                   '"');
    }
    if (whole.names.size() > 1) {
      refuse_usage(fmt::format("\"{}\" can hold only one of {}; write NAME=FILE.npy for each",
                               file.path.string(), fmt::join(whole.names, ", ")));
    }
  }
  return files;
}

void check_destinations(const Program& program, const Arguments& arguments,
                        std::span<const OutputFile> outputs) {
  std::vector<fs::path> read(arguments.plugins.begin(), arguments.plugins.end());
  for (const std::string& text : arguments.inputs) read.emplace_back(name_input_file(text).path);
  std::vector<fs::path> written;
  for (const OutputFile& output : outputs) {
    check_writable(output.path);
    written.push_back(output.path);
    if (output.path.extension() == one_tensor) written.push_back(file_for_members(output.path));
  }
  if (arguments.trace_file) written.push_back(*arguments.trace_file);
  program.check_destinations({.checkpoint = arguments.checkpoint,
                              .metrics_file = arguments.metrics_file,
                              .weights_file = arguments.weights_file},
                             written, read);
  for (const auto& path : {arguments.trace_file, arguments.metrics_file}) {
    if (!path) continue;
    check_writable(*path);
    if (holds_tensors(*path))
      refuse_usage('"' + path->string() + "\" holds tensors, which would be written over");
  }
}

void save_outputs(const ProgramResult& result, std::span<const OutputFile> files) {
  Status failure;
  for (const OutputFile& file : files) {
    const Status outcome = status_of([&] {
      if (file.path.extension() == table) return save_predictions(result, file.names, file.path);
      file.path.extension() == many_tensors ? save_together(result, file)
                                            : save_alone(result, file);
    });
    if (failure.ok()) failure = outcome;
  }
  if (!failure.ok()) throw Error(failure);
}

void write_text(const fs::path& file, std::string_view text) {
  if (!(std::ofstream(file) << text << std::flush)) fail_to_write(file, errno);
}

}  // namespace rondo::command
