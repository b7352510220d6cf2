#include "program/checkpoint/variable_set.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/same_bits.hpp"
#include "core/stand_in.hpp"
#include "core/text.hpp"
#include "files/safetensors.hpp"
#include "graph/graph_data.hpp"
#include "runtime/job_services.hpp"

namespace rondo {
namespace {

Future<Outputs> run_aside(Runtime& runtime, GraphBuilder builder, std::vector<Tensor> feeds = {}) {
  return JobServices(runtime).run_apart(std::move(builder).build(), std::move(feeds));
}

ValueRef add_read(GraphBuilder& builder, const std::string& name, const Variable& variable) {
  return builder.add({.name = name, .op = "Read", .attributes = {{"variable", variable}}});
}

// The shape of the one tensor that a variable is, whole or in shares. None if each copy is its own.
std::optional<Shape> whole_shape(const VariableOptions& options) {
  if (options.shares) return options.shares->whole;
  if (options.shapes.size() > 1 || options.copies == VariableCopies::per_rank) return std::nullopt;
  return options.shapes[0];
}

std::optional<Shape> whole_shape(const SavedVariable& stored) {
  if (stored.shares) return stored.shares->whole;
  if (stored.copies.size() != 1 || stored.equal_members > 1) return std::nullopt;
  return stored.copies[0].shape();
}

bool is_split_otherwise(const Variable& variable, const SavedVariable& stored) {
  const VariableOptions& options = variable.options();
  if (stored.copies.empty() || !whole_shape(options) || !whole_shape(stored)) return false;
  if (options.shares != stored.shares) return true;
  for (std::size_t rank = 0; stored.shares && rank < stored.copies.size(); ++rank) {
    if (stored.copies[rank].shape() != variable.shape(rank)) return true;
  }
  return false;
}

void check_type(const std::string& name, const TensorType& saved, const TensorType& declared) {
  if (saved == declared) return;
  fail(Code::failed_precondition,
       "it is of another model: variable \"{}\" is {} there, and {} here", name, to_string(saved),
       to_string(declared));
}

void check_copies(const std::string& name, const Variable& variable, const SavedVariable& stored) {
  const Copies& copies = stored.copies;
  if (copies.empty()) return;
  const VariableOptions& options = variable.options();
  if (is_split_otherwise(variable, stored)) {
    return check_type(name, {copies[0].dtype(), *whole_shape(stored)},
                      {options.dtype, *whole_shape(options)});
  }
  const std::size_t members = options.placement.size();
  const std::size_t had = std::max(copies.size(), stored.equal_members);
  if (options.copies != VariableCopies::replicated && !stored.is_replicated.value_or(true) &&
      had != members) {
    fail(Code::failed_precondition,
         "variable \"{}\" was saved as {} {}, and is not replicated, so it needs as many members, "
         "not {}",
         name, had, had == 1 ? "copy" : "copies", members);
  }
  for (std::size_t rank = 0; rank < members; ++rank) {
    const TensorType& saved = copies[rank % copies.size()].type();
    if (!options.is_reshapable || saved.dtype != options.dtype)
      check_type(name, saved, {options.dtype, variable.shape(rank)});
  }
}

// For a variable that is declared replicated, which is fed one copy for all its members.
Tensor read_equal_copies(CheckpointFile& file, const std::string& name, std::size_t copies) {
  Tensor first = file.read(copy_name(name, 0, copies));
  for (std::size_t copy = 1; copy < copies; ++copy) {
    if (same_bits(first, file.read(copy_name(name, copy, copies)))) continue;
    fail(Code::failed_precondition,
         "variable \"{}\" is declared replicated, but was saved as {} copies that differ", name,
         copies);
  }
  return first;
}

}  // namespace

void VariableSet::add(std::string_view name, const Variable& variable) {
  if (variables_.try_emplace(escape_tensor_name(name), variable).first->second != variable)
    refuse("two variables are called \"{}\"; a checkpoint needs a name for each", name);
}

std::uint64_t VariableSet::fingerprint() const {
  std::uint64_t hash = 0;
  for (const auto& [name, variable] : variables_) {
    hash = mix(mix(hash, hash_text(name)), hash_text(name_of(variable.options().dtype)));
    for (const Device device : variable.options().placement.devices())
      hash = mix(hash, hash_text(to_string(device)));
  }
  return hash;
}

void VariableSet::await_turns() const {
  // A run for each, since one that finds no value fails, and then waits for no other turn.
  const OpRegistry registry = OpRegistry::builtin();
  std::vector<Future<Outputs>> reads;
  for (const auto& [name, variable] : variables_) {
    GraphBuilder builder(runtime_.devices(), "checkpoint", registry);
    add_read(builder, name, variable);
    reads.push_back(run_aside(runtime_, std::move(builder)));
  }
  for (const Future<Outputs>& read : reads) {
    if (const Status outcome = read.wait(); !read.ready()) throw Error(outcome);
  }
}

Future<SavedVariables> VariableSet::collect() {
  const JobServices services(runtime_);
  SavedVariables empty;
  std::vector<std::string> read;
  for (const auto& [name, variable] : variables_) {
    empty[name] = {.copies = Copies(variable.options().placement.size()),
                   .is_replicated = services.is_replicated(variable),
                   .shares = variable.options().shares};
    // A spoilt variable is read too, which says what happened.
    if (services.is_initialised(variable)) read.push_back(name);
  }
  if (!reading_ || read != read_) {
    GraphBuilder builder(runtime_.devices(), "checkpoint");
    for (const std::string& name : read)
      builder.output(add_read(builder, name, variables_.at(name)));
    reading_ = std::move(builder).build();
    read_ = read;
  }
  return services.run_apart(*reading_).then([empty = std::move(empty),
                                             read = std::move(read)](const Outputs& outputs) {
    SavedVariables saved = empty;
    for (std::size_t index = 0; index < read.size(); ++index)
      std::ranges::transform(outputs[index], saved[read[index]].copies.begin(), &Component::tensor);
    return saved;
  });
}

void VariableSet::drop_replicas(SavedVariables& saved) const {
  // Processes must come to one answer, and do not know each other's cards.
  const auto is_gpu = [&](Device device) {
    return runtime_.processes() > 1 ? device.kind == DeviceKind::gpu
                                    : JobServices(runtime_).gpu(device) != nullptr;
  };
  for (auto& [name, variable] : saved) {
    const auto devices = variables_.at(name).options().placement.devices();
    const bool is_mixed =
        std::ranges::any_of(devices, is_gpu) && !std::ranges::all_of(devices, is_gpu);
    if (variable.is_replicated == true && !variable.shares && !is_mixed)
      keep_one_copy(variable.copies);
  }
}

void VariableSet::check(const SavedVariables& saved) const {
  for (const auto& [name, variable] : variables_) {
    const auto found = saved.find(name);
    if (found == saved.end())
      fail(Code::failed_precondition, "it is of another model: it has no variable \"{}\"", name);
    check_copies(name, variable, found->second);
  }
  for (const auto& [name, copies] : saved) {
    if (!variables_.contains(name))
      fail(Code::failed_precondition, "it is of another model: it also has variable \"{}\"", name);
  }
}

void VariableSet::load(CheckpointFile& file, SavedVariables& saved) const {
  for (auto& [name, stored] : saved) {
    if (stored.copies.empty()) continue;
    stored.copies = is_split_otherwise(variables_.at(name), stored)
                        ? load_resharded(file, name)
                        : load_copies(file, name, stored);
  }
}

Copies VariableSet::load_copies(CheckpointFile& file, const std::string& name,
                                const SavedVariable& stored) const {
  const VariableOptions& options = variables_.at(name).options();
  const auto devices = options.placement.devices();
  const bool has_member = std::ranges::any_of(devices, [&](Device each) { return is_here(each); });
  Copies copies = stored.copies;
  if (options.copies == VariableCopies::replicated)
    return {has_member ? read_equal_copies(file, name, copies.size()) : copies[0]};
  for (std::size_t copy = 0; copy < copies.size(); ++copy) {
    if (copies.size() == 1 ? has_member : is_here(devices[copy]))
      copies[copy] = file.read(copy_name(name, copy, copies.size()));
  }
  // One feed for all would make it count as replicated.
  if (stored.equal_members > 1) copies.resize(stored.equal_members, Tensor(copies[0]));
  return copies;
}

Copies VariableSet::load_resharded(CheckpointFile& file, const std::string& name) const {
  const Variable& variable = variables_.at(name);
  const VariableOptions& options = variable.options();
  const auto devices = options.placement.devices();
  const auto part = [&](bool is_needed, const Integers& starts, const Shape& shape) {
    return is_needed ? file.read_part(name, starts, shape) : stand_in({options.dtype, shape});
  };
  if (!options.shares) {
    return {part(std::ranges::any_of(devices, [&](Device each) { return is_here(each); }),
                 Integers(variable.shape(0).rank()), variable.shape(0))};
  }
  Copies copies;
  for (std::size_t rank = 0; rank < devices.size(); ++rank)
    copies.push_back(
        part(is_here(devices[rank]), options.shares->starts[rank], variable.shape(rank)));
  return copies;
}

Future<void> VariableSet::restore(const SavedVariables& saved) const {
  GraphBuilder builder(runtime_.devices(), "checkpoint");
  std::vector<Tensor> feeds;
  std::vector<Variable> uninitialised;
  for (const auto& [name, stored] : saved) {
    const Variable& variable = variables_.at(name);
    if (stored.copies.empty()) {
      uninitialised.push_back(variable);
      continue;
    }
    // One feed for all the members keeps the variable replicated.
    const bool is_declared = variable.options().copies == VariableCopies::replicated;
    const auto copies = std::span(stored.copies).first(is_declared ? 1 : stored.copies.size());
    std::vector<TensorType> types(copies.size());
    std::ranges::transform(copies, types.begin(), &Tensor::type);
    const VariableOptions& options = variable.options();
    builder.add(
        {.name = name,
         .op = "Assign",
         .inputs = {GraphData::add_input(builder, options.placement, types)},
         .attributes = {{"variable", variable}, {"validate_shape", !options.is_reshapable}}});
    feeds.insert(feeds.end(), copies.begin(), copies.end());
  }
  return run_aside(runtime_, std::move(builder), std::move(feeds))
      .then([services = JobServices(runtime_),
             uninitialised = std::move(uninitialised)](const Outputs&) {
        for (const Variable& variable : uninitialised) services.make_uninitialised(variable);
      });
}

}  // namespace rondo
