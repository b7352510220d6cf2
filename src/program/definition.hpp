// A program as plain data, once it is read and checked. Its parts refer to each other by index.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "files/table/csv_layout.hpp"
#include "files/table/table_field.hpp"
#include "files/tensor_file.hpp"
#include "program/contents.hpp"
#include "rondo/graph.hpp"
#include "rondo/program.hpp"
#include "rondo/variable.hpp"

namespace rondo {

/// One tensor of a data set, or some columns of its table. Its first axis counts the rows.
struct Field {
  std::string name;
  std::string origin;
  TensorSource source;
  /// The type of one row.
  TensorType row;
  /// If set, every element is a label from 0 up to this, which is left out.
  std::optional<std::int64_t> classes;
  /// Set if it takes columns of the data set's table.
  std::optional<TableField> table{};
};

/// How many of a data set's rows are held out for validation, and which.
struct ValidationSplit {
  double share = 0;
  std::uint64_t seed = 0;
};

struct Dataset {
  std::string name;
  std::vector<Field> fields;
  std::int64_t batch = 1;
  /// Without one, every epoch takes the rows in the files' order.
  std::optional<std::uint64_t> shuffle_seed;
  /// Whether an epoch leaves out a last batch that is short.
  bool drop_last = false;
  std::optional<CsvFile> table{};
  std::optional<ValidationSplit> validation{};
  /// For a validation set: the data set whose `validation` it is, and whose files it shares.
  std::optional<std::size_t> held_out_of{};
  /// The data set whose fields, classes and statistics it takes. That is like no other.
  std::optional<std::size_t> like{};
};

/// What a run is given for one Input node of its graph.
struct Feed {
  enum class Kind {
    /// An Input that the file itself has.
    input,
    /// Rows of `field`, for one member of a Batch.
    field,
    /// Where the batch's rows are among those.
    rows,
    batch_size,
    step,
    progress,
  };

  Kind kind = Kind::input;
  DType dtype = DType::i64;
  std::size_t field = 0;
  /// The node's place, op and name, as messages start.
  std::string subject;
  /// For an Input, the name that it has in the file.
  std::string name;
};

/// What the members' values of a metric are, in one batch.
enum class MetricKind {
  /// Together they give the sum over the rows.
  own_sum,
  /// Together they give the mean.
  part_of_mean,
  /// Each is the mean over its member's share.
  own_mean,
  /// Each is over the whole batch.
  batch_sum,
  batch_mean,
};

/// A value that is reported for every row of its graph's data set.
struct Prediction {
  /// As the result names it.
  std::string name;
  /// The place and the node, as messages start.
  std::string subject;
  /// Among the graph's outputs.
  std::size_t output = 0;
  /// The field of a table whose class names or units its values have.
  std::optional<std::size_t> field{};
};

/// A place where an expression takes a table's label to have certain classes, which are known only
/// once the table has been read.
struct LabelUse {
  std::string origin;
  std::size_t field = 0;
  /// None if the numbers of the classes are used as amounts.
  std::optional<std::int64_t> most_classes{};
};

using MetricFunction = double (*)(double);

/// What an expression says of its metric, beyond its nodes.
struct MetricForm {
  /// Whether it is a figure of the whole batch, to be averaged as it is however it was computed.
  bool is_of_batch = false;
  /// Null, or what is applied to its mean over the epoch.
  MetricFunction function = nullptr;
};

struct ProgramGraph {
  std::string name;
  /// The graph's outputs are those of `outputs`, `metrics` and `predictions`, then the conditions
  /// of `until`.
  Graph graph;
  std::vector<Feed> feeds;
  /// The names by which results are reported.
  std::vector<std::string> outputs;
  std::vector<std::string> metrics;
  std::vector<Prediction> predictions{};
  std::optional<std::size_t> dataset;
  bool changes_variables = false;
  /// Of the nodes' names, ops and inputs as the file has them. Checkpoints keep it, so it must be
  /// the same in every release.
  std::uint64_t fingerprint = 0;
  /// By metric.
  std::vector<MetricKind> metric_kinds{};
  /// A node that gives NaN for an empty share of a batch, as messages start, and its members.
  std::string mean_of_share{};
  std::size_t shares = 0;
  /// Of the tensors that its nodes take from files.
  LazyContents contents{};
  /// Whether a partitioner has spread it over the program's mesh.
  bool is_sharded = false;
  std::vector<LabelUse> label_uses{};
  /// By metric.
  std::vector<MetricForm> metric_forms{};
};

struct Condition {
  /// The place and the node, as messages start.
  std::string subject;
  /// Among the outputs of the strand's one graph.
  std::size_t output = 0;
};

/// What `early_stopping` and `keep_best` ask of a strand.
struct Monitor {
  /// The metric that decides: its name, its graph, and its place among that graph's.
  std::string name;
  std::size_t graph = 0;
  std::size_t metric = 0;
  bool is_higher_better = false;
  double min_delta = 0;
  /// The strand ends after this many epochs in a row that are not the best.
  std::optional<std::int64_t> patience{};
  bool keeps_best = true;
  /// The names of the variables that go back to the best epoch's values.
  std::vector<std::string> kept{};
  /// If there are any, the first graph sets their best copies, and the second swaps each with its
  /// best copy.
  std::optional<Graph> keeping{};
  std::optional<Graph> swapping{};
};

/// A *strand* is one loop of runs in an entry of `run`: in each round, each of its graphs takes a
/// turn. A `together` has a strand for each graph, and any other entry has one strand.
struct ScheduleStrand {
  std::vector<std::size_t> graphs;
  std::int64_t rounds = 1;
  /// Whether a turn lasts to the end of the graph's epoch, and not just for one run.
  bool by_epoch = false;
  /// The round in which the first graph has run this often is the last.
  std::optional<std::int64_t> steps;
  std::optional<Condition> until;
  std::optional<Monitor> monitor{};

  [[nodiscard]] bool is_skipped() const noexcept { return rounds == 0 || steps == 0; }
};

/// An entry's strands run side by side, and no graph is in two of them.
struct RunEntry {
  std::string origin;
  std::vector<ScheduleStrand> strands;
};

struct ProgramDefinition {
  static const std::shared_ptr<const ProgramDefinition>& of(const Program& program) noexcept {
    return program.definition_;
  }
  static Program program(ProgramDefinition definition) {
    return Program(std::make_shared<const ProgramDefinition>(std::move(definition)));
  }

  Group devices;
  /// By their names in the file, which differ even where their labels do not.
  std::vector<std::pair<std::string, Variable>> variables;
  std::vector<Dataset> datasets;
  std::vector<ProgramGraph> graphs;
  /// An entry starts when the one before it has ended.
  std::vector<RunEntry> schedule;
  /// What processes compare: the file, and the params that were given other values.
  std::uint64_t text_hash = 0;
  std::string settings{};
  /// Of the first values that variables take from files.
  LazyContents contents{};
  /// The program's own file, and every file that it names.
  std::vector<std::filesystem::path> files{};
  std::shared_ptr<const MappedFiles> mapped_files{};
  /// The names of the variables that optimisers have added, which are no part of the model.
  std::set<std::string> optimizer_state{};
  /// For each variable that a monitor keeps, the name of its *best copy*: a further variable, which
  /// holds the best epoch's value. Once the variable has gone back to that, the copy holds the last
  /// epoch's, from which a job goes on that is resumed with more epochs.
  std::map<std::string, std::string> best_copies{};
  /// What process 0 logs as the program starts.
  std::vector<std::string> warnings{};
};

}  // namespace rondo
