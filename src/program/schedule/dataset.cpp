#include "program/schedule/dataset.hpp"

#include <algorithm>
#include <numeric>

#include "core/digest.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/stand_in.hpp"

namespace rondo {
namespace {

void check_labels(const Field& field, const Tensor& labels) {
  visit_dtype(labels.dtype(), [&]<class T>(std::type_identity<T>) {
    if constexpr (is_integer(dtype_of<T>)) {
      const std::span<const T> all = labels.elements<T>();
      const auto stray = std::ranges::find_if(all, [&](T label) {
        return std::cmp_less(label, 0) || std::cmp_greater_equal(label, *field.classes);
      });
      if (stray == all.end()) return;
      refuse("\"{}\" has the label {} in row {}, but the classes are 0 to {}",
             field.source.file.string(), +*stray, (stray - all.begin()) / field.row.shape.count(),
             *field.classes - 1);
    }
  });
}

// A plan needs only the type of what another process is fed.
Tensor stand_in_for(const Field& field, TensorReader& reader) {
  const TensorType type = reader.type(field.source);
  const bool is_widened = is_saved_as(field.row.dtype, type.dtype);
  return stand_in({is_widened ? field.row.dtype : type.dtype, type.shape});
}

Tensor load_field(const Field& field, TensorReader& reader, bool with_elements) {
  Tensor tensor = with_elements ? as_declared(reader.read(field.source), field.row.dtype)
                                : stand_in_for(field, reader);
  const Shape& shape = tensor.shape();
  if (shape.rank() == 0 || shape[0] == 0) refuse("\"{}\" has no rows", field.source.file.string());
  const TensorType row{tensor.dtype(), Shape(std::span(shape.begin() + 1, shape.end()))};
  if (row != field.row) {
    refuse("\"{}\" has rows of {}, but the field declares {}", field.source.file.string(),
           to_string(row), to_string(field.row));
  }
  if (field.classes && with_elements) check_labels(field, tensor);
  return tensor;
}

}  // namespace

LoadedDataset::LoadedDataset(const Dataset& declared, const std::stop_token& stop,
                             bool with_elements)
    : declared_(declared), digests_(with_elements ? declared.fields.size() : 0) {
  TensorReader reader(stop);
  for (const Field& field : declared.fields) {
    try {
      const std::int64_t count =
          fields_.emplace_back(load_field(field, reader, with_elements)).shape()[0];
      if (count != rows()) {
        refuse("\"{}\" has {} rows, but \"{}\" has {}", field.source.file.string(), count,
               declared.fields.front().source.file.string(), rows());
      }
    } catch (const Error& error) {
      throw Error(with_context(
          fmt::format("{}: data set \"{}\": field \"{}\"", field.origin, declared.name, field.name),
          error.status()));
    }
  }
}

std::optional<std::uint64_t> LoadedDataset::digest(std::size_t field) {
  if (!has_elements()) return std::nullopt;
  if (!digests_[field]) digests_[field] = digest_of(fields_[field]);
  return digests_[field];
}

Part LoadedDataset::batch(std::int64_t index) const noexcept {
  const std::int64_t begin = index * declared_.batch;
  return {begin, std::min(declared_.batch, rows() - begin)};
}

Tensor LoadedDataset::order(std::int64_t epoch) const {
  Tensor tensor(DType::i64, {rows()});
  const std::span<std::int64_t> numbers = tensor.mutable_elements<std::int64_t>();
  std::iota(numbers.begin(), numbers.end(), std::int64_t{0});
  if (!declared_.shuffle_seed) return tensor;
  // Fisher and Yates's shuffle, spelt out because std::shuffle differs between libraries.
  const std::uint64_t stream = mix(*declared_.shuffle_seed, static_cast<std::uint64_t>(epoch));
  for (std::size_t left = numbers.size(); left > 1; --left) {
    std::swap(numbers[left - 1], numbers[mix(stream, left) % left]);
  }
  return tensor;
}

std::shared_ptr<LoadedDataset> LoadedDatasets::load(const ProgramDefinition& program,
                                                    std::size_t index, const std::stop_token& stop,
                                                    bool with_elements) {
  std::shared_ptr<LoadedDataset>& dataset = loaded_[index];
  if (!dataset || (with_elements && !dataset->has_elements()))
    dataset = std::make_shared<LoadedDataset>(program.datasets[index], stop, with_elements);
  return dataset;
}

}  // namespace rondo
