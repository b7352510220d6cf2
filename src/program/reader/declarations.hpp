// What a program declares ahead of its graphs, and the look-up of each by name.
#pragma once

#include <filesystem>
#include <span>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "program/definition.hpp"
#include "program/reader/dataset_reader.hpp"
#include "program/reader/graph_text.hpp"
#include "program/reader/initializer.hpp"
#include "program/reader/labels.hpp"
#include "program/yaml/document.hpp"
#include "program/yaml/names.hpp"
#include "rondo/sharding.hpp"

namespace rondo {

/// A look-up throws `not_found`, with the nearest name. The Document must outlive it.
class Declarations {
 public:
  /// Relative paths start at `folder`. Assign may change the shapes of the variables named.
  /// `may_train` says whether a graph may change a variable that no node of the long form names.
  Declarations(Document& document, const YamlValue& root, const std::filesystem::path& folder,
               const std::unordered_set<std::string_view>& reshapable, bool may_train);

  [[nodiscard]] Document& document() const noexcept { return document_; }
  /// Null if there are none.
  [[nodiscard]] const YamlValue* params() const { return root_.find("params"); }
  [[nodiscard]] std::int64_t seed() const noexcept { return seed_; }
  /// Set if the graphs are written for one device, and are to be split over this.
  [[nodiscard]] const std::optional<Mesh>& mesh() const noexcept { return mesh_; }
  /// Where layers' variables and the rows of a batch are.
  [[nodiscard]] Placement home() const { return mesh_ ? Placement(devices()[0]) : devices(); }

  [[nodiscard]] const Group& devices() const noexcept { return groups_.front(); }
  [[nodiscard]] const std::vector<Dataset>& datasets() const noexcept { return datasets_.all(); }
  [[nodiscard]] const Labels& labels() const noexcept { return labels_; }
  [[nodiscard]] std::vector<std::pair<std::string, Variable>> named_variables() const;

  [[nodiscard]] Device device(std::string_view name, const YamlValue& place) const;
  [[nodiscard]] const Group& group(const YamlValue& name) const;
  [[nodiscard]] Placement placement(const YamlValue& name) const;
  [[nodiscard]] const Variable& variable(const YamlValue& name) const;
  [[nodiscard]] bool has_variable(std::string_view name) const {
    return variable_names_.contains(name);
  }
  [[nodiscard]] std::span<const std::string_view> variable_names() const {
    return variable_names_.all();
  }
  /// The variable of that name, or else those of the layers of that name.
  [[nodiscard]] std::vector<Variable> variables_under(const YamlValue& name) const;
  [[nodiscard]] std::size_t dataset(const YamlValue& name) const;
  [[nodiscard]] std::size_t field(std::size_t dataset, const YamlValue& name) const;

  // Graphs add these as they are read.

  /// Declares the variable, unless there is one of that name, which must then have that type.
  [[nodiscard]] Variable layer_variable(const YamlValue& name, const TensorType& type,
                                        const Initializer& initializer, const Sharding& sharding);
  /// Whether it is a running mean or variance, which no optimiser trains.
  [[nodiscard]] static bool is_statistic(const Variable& variable);
  [[nodiscard]] std::string next_optimizer_name() const;
  void add_optimizer(const YamlValue& entry, const std::string& name,
                     const std::vector<Variable>& trained, const std::vector<Variable>& state);

  // The functions below are for when all the graphs have been read.

  /// Throws if the program trains or loads layers, and yet its `run` list would use one with its
  /// random first values. It adds to the program's warnings. There is a text for each graph.
  void check_layers(ProgramDefinition& program, std::span<const GraphText> texts) const;
  [[nodiscard]] const std::set<std::string>& optimizer_state() const noexcept {
    return optimizer_state_;
  }
  /// Marks every variable, and gives those that stand for them on the mesh.
  [[nodiscard]] std::vector<std::pair<std::string, Variable>> mark_variables(
      Partitioner& partitioner) const;

 private:
  /// What is known of a variable beyond its options.
  struct Origin {
    YamlValue place;
    Sharding sharding{};
    /// Whether a layer has drawn its first value.
    bool is_drawn = false;
  };

  void add(const YamlValue& name, VariableOptions options, Origin origin);
  [[nodiscard]] std::optional<Tensor> saved_weights(const YamlValue& name, const TensorType& type);
  [[nodiscard]] std::optional<std::filesystem::path> weights_path() const;
  void read_mesh();
  [[nodiscard]] static Sharding read_sharding(const YamlValue& marks);
  void add_group(const YamlValue& name, const YamlValue& members);
  void add_variable(const YamlValue& variable,
                    const std::unordered_set<std::string_view>& reshapable);

  Document& document_;
  const YamlValue& root_;
  bool may_train_;
  std::int64_t seed_ = 0;
  std::optional<Mesh> mesh_;
  /// The tensors of the file that the key `weights` names, if there is one.
  std::optional<std::vector<std::string>> saved_names_;
  /// By variable.
  std::vector<Origin> origins_;
  std::size_t optimizers_ = 0;
  std::set<std::string> optimizer_state_;
  Labels labels_;
  std::vector<Group> groups_;
  std::vector<Variable> variables_;
  DatasetReader datasets_;
  Names group_names_{"group"};
  Names variable_names_{"variable"};
};

}  // namespace rondo
