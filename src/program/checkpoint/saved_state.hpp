// What a checkpoint holds, as plain data. Every name in it has been through `escape_tensor_name`.
// In one process's part of a checkpoint, a tensor of another process is empty, and so is a copy
// that has no value.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "program/contents.hpp"
#include "rondo/device.hpp"
#include "rondo/tensor.hpp"
#include "rondo/variable.hpp"
#include "runtime/job_services.hpp"

namespace rondo {

/// One a member, or one for all, or none for an uninitialised variable.
using Copies = std::vector<Tensor>;

struct SavedVariable {
  Copies copies;
  /// Whether they are provably equal, and so stand for any number of members. If not, there is one
  /// for each. A file of the first release does not say, where it has just one.
  std::optional<bool> is_replicated{};
  /// Above 0 if it is not replicated, but its one copy is that of this many members.
  std::size_t equal_members = 0;
  std::optional<VariableShares> shares{};
  /// Whether a save lets it turn NaN. A file does not keep this.
  bool may_turn_nan = false;
};

using SavedVariables = std::map<std::string, SavedVariable>;

struct SavedOutput {
  std::string name;
  std::vector<Device> devices;
  /// One for all, only if they are provably equal.
  Copies copies;
};

/// What fixes the rows of each batch.
struct DataOrder {
  std::int64_t rows = 0;
  std::int64_t batch = 0;
  std::optional<std::uint64_t> shuffle_seed;

  bool operator==(const DataOrder&) const = default;
};

struct SavedThroughput {
  std::int64_t samples = 0;
  std::int64_t nanoseconds = 0;
};

struct SavedPrediction {
  std::string name;
  /// See `Predictions::so_far`. Every process has them, and nothing writes to them.
  Tensor rows;
};

/// What a graph gave in the best epoch of its latest entry with a monitor.
struct SavedBestResults {
  std::vector<double> sums{};
  std::int64_t samples = 0;
  std::vector<SavedOutput> outputs{};
  std::vector<SavedPrediction> predictions{};
};

/// A graph that has run.
struct SavedGraph {
  std::uint64_t fingerprint = 0;
  std::optional<DataOrder> data;
  std::int64_t runs = 0;
  std::vector<double> sums;
  SavedThroughput epoch;
  SavedThroughput total;
  std::vector<SavedOutput> outputs;
  Contents contents{};
  /// The first release added up each member's metric as it was, whatever its kind.
  bool has_plain_sums = false;
  std::vector<SavedPrediction> predictions{};
  std::optional<SavedBestResults> best{};

  /// The outputs of the graph's latest run, and those of its best epoch.
  [[nodiscard]] std::vector<SavedOutput*> all_outputs();
};

/// The best of the epochs that a strand with a monitor has ended.
struct BestSoFar {
  /// From 1, and 0 if there is none. An epoch that `steps` has cut short is never this one, since a
  /// job that is resumed with more steps must forget it.
  std::int64_t epoch = 0;
  double value = 0;
  /// Whether the strand has ended with an epoch that was cut short, and is better still.
  bool is_beaten_by_last = false;
};

struct SavedMonitor {
  /// See `describe_rule`.
  std::string rule;
  BestSoFar best{};
  /// Whether the variables have been swapped with their best copies.
  bool has_gone_back = false;
};

struct SavedStrand {
  std::vector<std::string> graphs;
  bool by_epoch = false;
  /// Of each graph, in this strand. The round and the turn follow from them.
  std::vector<std::int64_t> runs;
  /// Whether the loop's `until` has been met.
  bool is_met = false;
  std::optional<SavedMonitor> monitor{};
};

/// What has been sent under one key and not yet received.
struct SavedBacklog {
  std::string key;
  Device from;
  Device to;
  /// How many have been sent in all, of which `values` are the last.
  std::uint64_t sent = 0;
  std::vector<Tensor> values;
};

struct SavedProgram {
  std::map<std::string, SavedGraph> graphs;
  /// The strands of each entry of `run`.
  std::vector<std::vector<SavedStrand>> entries;
  std::vector<SavedBacklog> backlogs{};
  /// Of the variables' first values.
  Contents contents{};
  /// See `MetricsFile::mark`.
  std::optional<std::string> metrics_mark{};
  /// The length of `MetricsFile::text`. A file does not keep it.
  std::size_t metrics_bytes = 0;
};

struct SavedHost {
  std::uint64_t step = 0;
  /// By process.
  std::vector<RandomCounters> counts{};
};

/// A checkpoint has the position of a program or that of a host.
struct Checkpoint {
  SavedVariables variables{};
  std::optional<SavedProgram> program{};
  std::optional<SavedHost> host{};
  /// Of the file that it was read from.
  std::string checksum{};
};

/// The place of one tensor in a checkpoint.
struct SavedTensor {
  Tensor* tensor = nullptr;
  /// For a variable's copy: which variable, and which of its copies.
  const SavedVariables::value_type* variable = nullptr;
  std::size_t copy = 0;
  /// For what changes only with a run of this graph.
  const SavedGraph* graph = nullptr;
};

/// The name that a file gives one of `copies`.
std::string copy_name(const std::string& name, std::size_t copy, std::size_t copies);
/// By the names that a file gives them.
std::map<std::string, SavedTensor> tensors_of(Checkpoint& checkpoint);

/// Keeps one of a variable's copies if all have the same type and bits, unless they are shares.
void merge_equal_copies(SavedVariables& variables);
/// For replicas, of which it keeps the first that this process has.
void keep_one_copy(Copies& copies);

}  // namespace rondo
