// Program files: devices, variables, data sets, graphs and the order to run them in, as YAML.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "rondo/device.hpp"
#include "rondo/export.h"
#include "rondo/future.hpp"
#include "rondo/op.hpp"
#include "rondo/runtime.hpp"

namespace rondo {

struct ProgramDefinition;

struct LoadOptions {
  /// Names of declared params, each with the YAML of its new value. The last for a name holds.
  std::vector<std::pair<std::string, std::string>> params{};
  OpRegistry registry = OpRegistry::builtin();
  /// A request makes the load throw `cancelled`.
  std::stop_token stop{};
};

struct Metric {
  std::string name;
  double value = 0;
};

/// The best epoch so far of an entry with `early_stopping` or `keep_best`.
struct BestEpoch {
  /// The name of the metric that decides.
  std::string metric;
  /// From 1. It is 0 until an epoch has ended with a metric that is not NaN.
  std::int64_t epoch = 0;
  /// The metrics of the entry's graphs in the best epoch.
  std::vector<Metric> metrics{};
  /// Whether the entry ends with the best epoch's variables.
  bool is_kept = false;
};

/// How far an entry of the program's `run` list has got.
struct Progress {
  /// The entry's first graph, whose runs are the steps.
  std::string graph;
  std::int64_t step = 0;
  std::int64_t steps = 0;
  /// The epoch under way, from 1. `epoch` and `epochs` are 0 for an entry without `epochs`.
  std::int64_t epoch = 0;
  std::int64_t epochs = 0;
  /// Whether every graph of the entry has finished the epoch under way.
  bool epoch_ended = false;
  /// Whether the entry has ended, or in a `together` this graph's part of it.
  bool entry_ended = false;
  /// Over the first graph's epoch so far; 0 if it has no data set.
  double samples_per_second = 0;
  double seconds_left = 0;
  /// The metrics of the entry's graphs, each over its latest epoch so far.
  std::vector<Metric> metrics;
  std::optional<BestEpoch> best{};
  /// Whether `early_stopping` has ended the entry before its last epoch.
  bool stopped_early = false;
};

/// A program saves its variables and its place when it ends, when it is stopped, and on the way.
struct CheckpointOptions {
  std::filesystem::path path{};
  /// Steps between the saves on the way, which are written in the background; 0 gives none.
  std::int64_t every = 0;
  /// Whether to go on from the file, if there is one. Without this, there must be none.
  bool resumes = false;
  /// How long a stop waits for the step in flight. After that it cancels the step, and saves a
  /// snapshot of the state from before it.
  std::chrono::duration<double> grace = std::chrono::milliseconds(500);
};

struct ProgramRunOptions {
  /// Called when an epoch or an entry ends, and otherwise about ten times a second: one call at a
  /// time, on any thread. The next step waits for it.
  std::function<void(const Progress&)> progress{};
  /// A request cancels the run, also while its data files are being read. With a checkpoint, the
  /// program saves first, which it does not for the future's `cancel`.
  std::stop_token stop{};
  /// If the program has not ended by then, it fails with `deadline_exceeded`.
  std::optional<std::chrono::steady_clock::time_point> deadline{};
  std::optional<CheckpointOptions> checkpoint{};
  /// The values of Input nodes, each named `node` or `graph/node`, and for one member of a
  /// `per_member` node `node@cpu:1`. The last that names a node holds.
  std::vector<std::pair<std::string, Tensor>> inputs{};
  /// Gets a row of CSV for each epoch. A program that resumes adds to it, and any other replaces
  /// it.
  std::optional<std::filesystem::path> metrics_file{};
  /// Gets the model's variables as safetensors, each under its own name, once the program has
  /// succeeded. Process 0 writes it.
  std::optional<std::filesystem::path> weights_file{};
};

struct NamedOutput {
  std::string name;
  std::vector<Component> components;
};

struct ProgramResult {
  /// From the last run of each graph that ran, in the file's order. Then come the predictions,
  /// each as one component with a row for each row of its data set.
  std::vector<NamedOutput> outputs;
  std::vector<Metric> metrics;
  /// For a prediction that is `as` a table's field: the names that its integers stand for, or those
  /// of its columns of floats.
  std::map<std::string, std::vector<std::string>> class_names{};
};

/// Writes those predictions, which must have equally many rows, as CSV with a header. It replaces a
/// file that is there in one step, or throws.
RONDO_API void save_predictions(const ProgramResult& result, std::span<const std::string> names,
                                const std::filesystem::path& file);

/// A program that has passed every check that needs no data. Immutable, cheap to copy, and safe to
/// share among threads and runtimes.
class RONDO_API Program {
 public:
  /// Throws an Error that gives the line and column at fault. It opens no data set.
  static Program load(const std::filesystem::path& file, const LoadOptions& options = {});
  /// Reads the program `text`, as `load` would if `file` held it: messages give that name, and
  /// relative paths start beside it.
  static Program parse(std::string_view text, const std::filesystem::path& file = "program",
                       const LoadOptions& options = {});

  /// What the runtime must have: see `RuntimeOptions::devices`.
  [[nodiscard]] const Group& devices() const noexcept;
  /// The names of the program's outputs and predictions, as `ProgramResult` has them.
  [[nodiscard]] std::vector<std::string> output_names() const;
  /// The names of the predictions: a list for each graph that has any.
  [[nodiscard]] std::vector<std::vector<std::string>> prediction_names() const;

  /// Throws `invalid_argument` if a file that `options` names or one of `also_written` would
  /// replace a file of the program's, one of `also_read` or each other, through links too. `run`
  /// makes this check for its options.
  void check_destinations(const ProgramRunOptions& options,
                          std::span<const std::filesystem::path> also_written = {},
                          std::span<const std::filesystem::path> also_read = {}) const;

  /// Reads the data files and any checkpoint, and plans the graphs, on the calling thread, and
  /// throws if that fails. Then it starts the `run` list, whose failures come through the future.
  ///
  /// The variables belong to `runtime`, so a second run there starts from what the first left.
  /// The keys are the program's: no other run may use them meanwhile, and its end resets them.
  /// With several processes, all call it, it waits for them, and each gets the whole result.
  Future<ProgramResult> run(Runtime& runtime, ProgramRunOptions options = {}) const;

 private:
  friend struct ProgramDefinition;
  explicit Program(std::shared_ptr<const ProgramDefinition> definition) noexcept
      : definition_(std::move(definition)) {}

  std::shared_ptr<const ProgramDefinition> definition_;
};

/// A picture of all the program's graphs and the keys that join them, in Graphviz's DOT language.
[[nodiscard]] RONDO_API std::string to_dot(const Program& program,
                                           GraphForm form = GraphForm::written);

namespace detail {
/// `registry`, and the ops that only program files have. Those have a schema and nothing else.
[[nodiscard]] RONDO_API OpRegistry with_program_ops(OpRegistry registry);
}  // namespace detail

}  // namespace rondo
