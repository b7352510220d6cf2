#include "program/schedule/dataset.hpp"

#include <algorithm>
#include <numeric>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/text.hpp"
#include "program/schedule/row_order.hpp"

namespace rondo {

LoadedDataset::LoadedDataset(const Dataset& declared, std::shared_ptr<LoadedFields> fields,
                             const std::optional<ValidationSplit>& split)
    : declared_(declared), fields_(std::move(fields)) {
  try {
    if (split) part_ = split_rows(*split, fields_->rows(), declared.held_out_of.has_value());
    if (rows() > 0) return;
    refuse("it has {}, fewer than a batch of {}, so \"drop_last\" would drop them all",
           counted(static_cast<std::size_t>(own_rows()), "row"), declared.batch);
  } catch (const Error& error) {
    throw Error(about_dataset(declared, error.status()));
  }
}

std::optional<std::uint64_t> LoadedDataset::digest(std::size_t field) {
  std::optional<std::uint64_t> digest = fields_->digest(field);
  if (!digest) return std::nullopt;
  for (const std::int64_t row : part_) digest = mix(*digest, static_cast<std::uint64_t>(row));
  return digest;
}

Part LoadedDataset::batch(std::int64_t index) const noexcept {
  const std::int64_t begin = index * declared_.batch;
  return {begin, std::min(declared_.batch, rows() - begin)};
}

Tensor LoadedDataset::order(std::int64_t epoch) const {
  Tensor tensor(DType::i64, {own_rows()});
  const std::span<std::int64_t> numbers = tensor.mutable_elements<std::int64_t>();
  if (part_.empty()) std::iota(numbers.begin(), numbers.end(), std::int64_t{0});
  std::ranges::copy(part_, numbers.begin());
  if (declared_.shuffle_seed)
    shuffle_rows(numbers, mix(*declared_.shuffle_seed, static_cast<std::uint64_t>(epoch)));
  return tensor.view(0, {rows()});
}

std::shared_ptr<LoadedDataset> LoadedDatasets::load(const ProgramDefinition& program,
                                                    std::size_t index, const std::stop_token& stop,
                                                    bool with_elements) {
  std::shared_ptr<LoadedDataset>& dataset = loaded_[index];
  if (dataset && (!with_elements || dataset->has_elements())) return dataset;
  const std::size_t whole = program.datasets[index].held_out_of.value_or(index);
  return dataset = std::make_shared<LoadedDataset>(program.datasets[index],
                                                   load_fields(program, whole, stop, with_elements),
                                                   program.datasets[whole].validation);
}

SavedTables LoadedDatasets::tables(const ProgramDefinition& program) const {
  SavedTables all;
  for (std::size_t index = 0; index < program.datasets.size(); ++index) {
    const Dataset& dataset = program.datasets[index];
    if (dataset.like || dataset.held_out_of) continue;
    const auto loaded = fields_.find(index);
    const bool is_loaded = loaded != fields_.end() && loaded->second;
    for (std::size_t place = 0; place < dataset.fields.size(); ++place) {
      const Field& field = dataset.fields[place];
      if (!field.table || field.table->is_text || (!is_loaded && !field.table->is_fitted)) continue;
      all[{dataset.name, field.name}] = is_loaded ? loaded->second->table(place) : *field.table;
    }
  }
  return all;
}

std::shared_ptr<LoadedFields> LoadedDatasets::load_fields(const ProgramDefinition& program,
                                                          std::size_t index,
                                                          const std::stop_token& stop,
                                                          bool with_elements) {
  std::shared_ptr<LoadedFields>& fields = fields_[index];
  if (fields && (!with_elements || fields->has_elements())) return fields;
  const Dataset& declared = program.datasets[index];
  const auto needs_fitting = [](const Field& field) {
    return field.table && !field.table->is_fitted && !field.table->is_text;
  };
  const std::shared_ptr<LoadedFields> model =
      declared.like && std::ranges::any_of(declared.fields, needs_fitting)
          ? load_fields(program, *declared.like, stop, with_elements)
          : nullptr;
  return fields = std::make_shared<LoadedFields>(declared, model.get(), stop, with_elements);
}

}  // namespace rondo
