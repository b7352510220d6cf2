#include "program/checkpoint/program_state.hpp"

#include <algorithm>
#include <array>

#include "core/fail.hpp"
#include "core/holder.hpp"
#include "files/safetensors.hpp"
#include "graph/graph_data.hpp"
#include "program/checkpoint/unreceived.hpp"
#include "program/schedule/best_epoch.hpp"

namespace rondo {
namespace {

// The first check keeps the copying off a file that is cut short, and the second vouches for the
// copies, which members share.
void copy_mapped_tensors(Checkpoint& checkpoint, const MappedFiles& files) {
  files.check_unchanged();
  std::map<std::pair<const std::byte*, std::size_t>, Tensor> copies;
  for (const auto& [name, place] : tensors_of(checkpoint)) {
    Tensor& tensor = *place.tensor;
    if (!Buffer::is_borrowed(tensor)) continue;
    Tensor& copy = copies[{tensor.data(), tensor.bytes()}];
    if (!copy) copy = copy_of(tensor);
    tensor = copy.reshaped(tensor.shape());
  }
  if (!copies.empty()) files.check_unchanged();
}

std::set<std::string> written_variables(const ProgramDefinition& program) {
  std::set<const VariableOptions*> written;
  for (const ProgramGraph& graph : program.graphs) {
    for (const Node& node : GraphData::of(graph.graph)->nodes) {
      if (node.writes_variable()) written.insert(&node.variable->options());
    }
  }
  std::set<std::string> names;
  for (const auto& [name, variable] : program.variables) {
    if (written.contains(&variable.options())) names.insert(escape_tensor_name(name));
  }
  for (const auto& [name, copy] : program.best_copies) names.insert(escape_tensor_name(copy));
  return names;
}

bool has_begun(const StrandPosition& strand) { return strand.runs[0] > 0; }

}  // namespace

ProgramState::ProgramState(const ProgramDefinition& program, std::span<GraphRunner> graphs,
                           Runtime& runtime, bool takes_constants)
    : program_(program),
      graphs_(graphs),
      runtime_(runtime),
      written_(written_variables(program)),
      set_(runtime),
      proof_(program),
      position_(start_position(program)) {
  for (const auto& [name, variable] : program.variables) {
    if (!takes_constants && !written_.contains(escape_tensor_name(name))) continue;
    set_.add(name, variable);
    variables_.emplace(escape_tensor_name(name), variable);
  }
}

std::size_t ProgramState::written_bytes() const {
  std::size_t bytes = 0;
  for (const std::string& name : written_) {
    const Variable& variable = variables_.at(name);
    const auto devices = variable.options().placement.devices();
    for (std::size_t rank = 0; rank < devices.size(); ++rank) {
      if (runtime_.process_of(devices[rank]) == runtime_.process())
        bytes += checked_bytes({variable.options().dtype, variable.shape(rank)});
    }
  }
  return bytes;
}

void ProgramState::open_entry(std::size_t entry) {
  entry_ = entry;
  proof_.advance_to(entry);
}

bool ProgramState::has_entry_ended() const {
  return position_.empty() || std::ranges::all_of(position_[entry_], &StrandPosition::is_done);
}

bool ProgramState::has_ended() const {
  return std::ranges::all_of(std::span(position_).subspan(entry_), [](const auto& strands) {
    return std::ranges::all_of(strands, &StrandPosition::is_done);
  });
}

std::string ProgramState::describe_position() const {
  if (position_.empty() || std::ranges::none_of(position_[entry_], has_begun)) return "the start";
  const std::size_t graph = program_.schedule[entry_].strands[0].graphs[0];
  return fmt::format("step {} of graph \"{}\"", position_[entry_][0].runs[0],
                     program_.graphs[graph].name);
}

Future<Checkpoint> ProgramState::capture() {
  const Future<std::vector<SavedBacklog>> unreceived =
      collect_unreceived(runtime_, balance_of(graphs_));
  Checkpoint own;
  own.program = save_position(program_, position_, graphs_, proof_);
  own.program->backlogs = co_await unreceived;
  for (SavedBacklog& key : own.program->backlogs) {
    for (Tensor& value : key.values) value = value ? value.to_host() : value;
  }
  const Future<SavedVariables> variables = set_.collect();
  own.variables = co_await variables;
  for (auto& [name, saved] : own.variables) {
    saved.is_replicated =
        proof_.is_replicated(variables_.at(name), has_entry_ended()) && !unequal_.contains(name);
  }
  // A job that has diverged, and gone back to its best epoch, has left its NaN in these.
  for (const auto& [name, copy] : program_.best_copies)
    own.variables.at(escape_tensor_name(copy)).may_turn_nan = true;
  set_.drop_replicas(own.variables);
  copy_mapped_tensors(own, *program_.mapped_files);
  co_return own;
}

Checkpoint ProgramState::load(const std::filesystem::path& path, const std::stop_token& stop) {
  CheckpointFile file(path, stop);
  Checkpoint state = file.state();
  try {
    if (!state.program)
      fail(Code::failed_precondition, "save_checkpoint wrote it, so it has no place in a schedule");
    check_same_monitors(program_, *state.program);
    set_.check(state.variables);
    find_position(*state.program);
    if (const auto other = first_difference(program_.contents.get(), state.program->contents);
        !other.empty()) {
      fail(Code::failed_precondition,
           "it was saved with other data: the first value of {} has changed since; put the old "
           "one back, or start afresh",
           other);
    }
    recall_replicas(state, path);
    note_unequal_copies(state.variables);
    state.program->backlogs = unreceived_of(*state.program);
    set_.load(file, state.variables);
    fit_best_copies(state);
  } catch (const Error& error) {
    throw Error(
        with_context(fmt::format("cannot resume from \"{}\"", path.string()), error.status()));
  }
  return state;
}

void ProgramState::adopt(Checkpoint& state) {
  find_position(*state.program);
  note_unequal_copies(state.variables);
  state.program->backlogs = unreceived_of(*state.program);
}

void ProgramState::add_constants(Checkpoint& state, const std::filesystem::path& path,
                                 const std::stop_token& stop) const {
  if (written_.size() == variables_.size()) return;
  CheckpointFile file(path, stop);
  SavedVariables constants = file.state().variables;
  set_.check(constants);
  std::erase_if(constants, [&](const auto& entry) { return written_.contains(entry.first); });
  set_.load(file, constants);
  state.variables.merge(constants);
}

std::vector<SavedBacklog> ProgramState::unreceived_of(const SavedProgram& saved) const {
  if (has_ended()) return {};
  return match_unreceived(saved.backlogs, balance_of(graphs_));
}

void ProgramState::find_position(const SavedProgram& saved) {
  position_ = restore_position(program_, saved, graphs_);
  for (std::size_t entry = 0; entry < position_.size(); ++entry) {
    if (std::ranges::any_of(position_[entry], has_begun)) open_entry(entry);
  }
}

// The first release stored equal copies once, without saying whether they were replicas or how many
// there were. The program can prove the one, and the devices of its outputs may show the other.
void ProgramState::recall_replicas(Checkpoint& state, const std::filesystem::path& path) const {
  const bool has_other_ranks = std::ranges::any_of(graphs_, [&](const GraphRunner& graph) {
    const auto saved = state.program->graphs.find(escape_tensor_name(graph.graph().name));
    return saved != state.program->graphs.end() && graph.has_other_ranks(saved->second);
  });
  for (const auto& [name, variable] : program_.variables) {
    SavedVariable& saved = state.variables.at(escape_tensor_name(name));
    if (saved.is_replicated || saved.copies.empty() ||
        proof_.is_replicated(variable, has_entry_ended()))
      continue;
    if (has_other_ranks) {
      fail(Code::failed_precondition,
           "the copies of variable \"{}\" are each their rank's own, so it needs as many members "
           "as it had",
           name);
    }
    const std::size_t members = variable.options().placement.size();
    if (members > 1 && runtime_.process() == 0) {
      JobServices(runtime_).logger().write(
          LogLevel::warning,
          "\"{}\" does not say how many ranks had variable \"{}\", whose copies are each their "
          "rank's own; the results are right only if that was {}, as it is now",
          path.string(), name, members);
    }
    saved.is_replicated = false;
    saved.equal_members = members;
  }
}

void ProgramState::note_unequal_copies(const SavedVariables& variables) {
  for (const auto& [name, saved] : variables) {
    const Variable& variable = variables_.at(name);
    if (saved.copies.size() > 1 && variable.options().copies != VariableCopies::replicated &&
        proof_.is_replicated(variable, has_entry_ended()))
      unequal_.insert(name);
  }
  // A variable and its best copy take each other's values.
  for (const auto& [name, copy] : program_.best_copies) {
    const std::array both{escape_tensor_name(name), escape_tensor_name(copy)};
    if (unequal_.contains(both[0]) || unequal_.contains(both[1]))
      unequal_.insert(both.begin(), both.end());
  }
}

// With other epochs, steps or patience, an entry that had ended goes on from its last epoch's
// variables, and one that had not may now have ended with its best.
void ProgramState::fit_best_copies(Checkpoint& state) const {
  const std::vector<std::vector<SavedStrand>>& entries = state.program->entries;
  for (std::size_t entry = 0; entry < std::min(entries.size(), position_.size()); ++entry) {
    const ScheduleStrand& strand = program_.schedule[entry].strands[0];
    if (!strand.monitor || entries[entry].empty() || !entries[entry][0].monitor ||
        entries[entry][0].monitor->has_gone_back == goes_back(strand, position_[entry][0]))
      continue;
    for (const std::string& name : strand.monitor->kept) {
      std::swap(state.variables.at(escape_tensor_name(name)),
                state.variables.at(escape_tensor_name(program_.best_copies.at(name))));
    }
  }
}

Future<void> ProgramState::restore(const Checkpoint& state) {
  return set_.restore(state.variables).then([this, backlogs = state.program->backlogs] {
    return restore_unreceived(runtime_, balance_of(graphs_), backlogs);
  });
}

}  // namespace rondo
