#include "program/schedule/loaded_fields.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/digest.hpp"
#include "core/fail.hpp"
#include "core/stand_in.hpp"
#include "files/table/table.hpp"
#include "program/schedule/row_order.hpp"

namespace rondo {
namespace {

Status about_field(const Dataset& dataset, const Field& field, const Status& status) {
  return with_context(
      fmt::format("{}: data set \"{}\": field \"{}\"", field.origin, dataset.name, field.name),
      status);
}

void check_labels(const Field& field, const Tensor& labels) {
  visit_dtype(labels.dtype(), [&]<class T>(std::type_identity<T>) {
    if constexpr (is_integer(dtype_of<T>)) {
      for (std::int64_t place = 0; place < labels.count(); ++place) {
        // Mapped elements may be misaligned.
        T label = 0;
        std::memcpy(&label, labels.data() + static_cast<std::size_t>(place) * sizeof(T), sizeof(T));
        if (std::cmp_greater_equal(label, 0) && std::cmp_less(label, *field.classes)) continue;
        refuse("\"{}\" has the label {} in row {}, but the classes are 0 to {}",
               field.source.file.string(), +label, place / field.row.shape.count(),
               *field.classes - 1);
      }
    }
  });
}

// A plan needs only the type of what another process is fed.
Tensor stand_in_for(const Field& field, TensorReader& reader) {
  const TensorType type = reader.type(field.source);
  const bool is_widened = is_saved_as(field.row.dtype, type.dtype);
  return stand_in({is_widened ? field.row.dtype : type.dtype, type.shape});
}

Tensor elements_of(const Field& field, TensorReader& reader, MappedFiles& mapped) {
  const bool is_narrowed =
      field.row.dtype == DType::bf16 && reader.type(field.source).dtype != DType::bf16;
  return as_declared(reader.read(field.source, is_narrowed ? nullptr : &mapped), field.row.dtype);
}

void check_field(const Field& field, const Tensor& tensor, bool with_elements) {
  const Shape& shape = tensor.shape();
  if (shape.rank() == 0 || shape[0] == 0) refuse("\"{}\" has no rows", field.source.file.string());
  const TensorType row{tensor.dtype(), Shape(std::span(shape.begin() + 1, shape.end()))};
  if (row != field.row) {
    refuse("\"{}\" has rows of {}, but the field declares {}", field.source.file.string(),
           to_string(row), to_string(field.row));
  }
  if (field.classes && with_elements) check_labels(field, tensor);
}

}  // namespace

Status about_dataset(const Dataset& dataset, const Status& status) {
  return with_context(
      fmt::format("{}: data set \"{}\"", dataset.fields.front().origin, dataset.name), status);
}

LoadedFields::LoadedFields(const Dataset& declared, const LoadedFields* model,
                           const std::stop_token& stop, bool with_elements)
    : declared_(declared), has_elements_(with_elements), fields_(declared.fields.size()) {
  TensorReader reader(stop);
  for (std::size_t index = 0; index < fields_.size(); ++index) {
    const Field& field = declared.fields[index];
    if (field.table) continue;
    try {
      Tensor tensor =
          with_elements ? elements_of(field, reader, mapped_) : stand_in_for(field, reader);
      check_field(field, tensor, with_elements);
      fields_[index].tensor = std::move(tensor);
    } catch (const Error& error) {
      fields_[index].problem = about_field(declared, field, error.status());
      if (!declared.like || error.code() != Code::not_found) throw Error(fields_[index].problem);
    }
  }
  if (declared.table) load_table(model, stop);
  check_rows();
}

void LoadedFields::load_table(const LoadedFields* model, const std::stop_token& stop) try {
  std::vector<std::size_t> indices;
  std::vector<TableField> wanted;
  for (std::size_t index = 0; index < fields_.size(); ++index) {
    const std::optional<TableField>& table = declared_.fields[index].table;
    if (!table) continue;
    indices.push_back(index);
    wanted.push_back(*table);
    if (model != nullptr && !table->is_text) {
      wanted.back().columns = model->fields_[index].table.columns;
      wanted.back().is_fitted = true;
    }
    fields_[index].table = wanted.back();
  }
  const auto training_rows = [&](std::int64_t rows) {
    if (declared_.validation) return split_rows(*declared_.validation, rows, false);
    std::vector<std::int64_t> all(static_cast<std::size_t>(rows));
    std::iota(all.begin(), all.end(), std::int64_t{0});
    return all;
  };
  std::vector<TableTensor> read =
      declared_.like ? read_table_like(*declared_.table, std::move(wanted), stop)
                     : read_table(*declared_.table, std::move(wanted), training_rows, stop);
  for (std::size_t place = 0; place < read.size(); ++place) {
    Loaded& field = fields_[indices[place]];
    if (read[place].tensor) {
      field.tensor = std::move(read[place].tensor);
      field.table = std::move(read[place].field);
    } else {
      field.problem = about_field(declared_, declared_.fields[indices[place]], read[place].problem);
    }
  }
} catch (const Error& error) {
  throw Error(about_dataset(declared_, error.status()));
}

void LoadedFields::check_rows() {
  const Field* first = nullptr;
  for (std::size_t index = 0; index < fields_.size(); ++index) {
    if (!fields_[index].tensor) continue;
    const Field& field = declared_.fields[index];
    const std::int64_t count = fields_[index].tensor.shape()[0];
    if (first == nullptr) {
      first = &field;
      rows_ = count;
    }
    if (count == rows_) continue;
    const std::string problem =
        fmt::format("\"{}\" has {} rows, but \"{}\" has {}", field.source.file.string(), count,
                    first->source.file.string(), rows_);
    throw Error(about_field(declared_, field, {Code::invalid_argument, problem}));
  }
  if (first == nullptr) throw Error(fields_.front().problem);
}

const Tensor& LoadedFields::tensor(std::size_t field) const {
  if (!fields_[field].tensor) throw Error(fields_[field].problem);
  return fields_[field].tensor;
}

std::optional<std::uint64_t> LoadedFields::digest(std::size_t field) {
  Loaded& loaded = fields_[field];
  if (has_elements_ && loaded.tensor && !loaded.digest) loaded.digest = digest_of(loaded.tensor);
  return loaded.digest;
}

}  // namespace rondo
