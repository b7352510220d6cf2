// A program's place in its schedule: as a checkpoint has it, and found again under a schedule that
// may since have been given more epochs, steps or repeats.
#pragma once

#include <span>
#include <vector>

#include "program/checkpoint/saved_state.hpp"
#include "program/checks/key_balance.hpp"
#include "program/checks/replication_proof.hpp"
#include "program/schedule/strand_runner.hpp"

namespace rondo {

/// By entry of `run`, and by strand.
using Position = std::vector<std::vector<StrandPosition>>;

Position start_position(const ProgramDefinition& program);

SavedProgram save_position(const ProgramDefinition& program, const Position& position,
                           std::span<const GraphRunner> graphs, const ReplicationProof& proof);

/// Throws `failed_precondition` if an entry that has run has judged its epochs by another rule.
void check_same_monitors(const ProgramDefinition& program, const SavedProgram& saved);

/// Gives the saved position, and puts `graphs`, which must not have run, where they were. Runs that
/// a longer schedule has later than they were made, such as an evaluation at the old end, are
/// dropped if they changed no variable. Throws `failed_precondition` if this program could not have
/// come to that place.
Position restore_position(const ProgramDefinition& program, const SavedProgram& saved,
                          std::span<GraphRunner> graphs);

/// After the graphs' runs so far.
KeyBalance balance_of(std::span<const GraphRunner> graphs);

}  // namespace rondo
