#include "program/reader/dataset_reader.hpp"

#include <algorithm>

#include "core/buffer.hpp"
#include "program/reader/attachments.hpp"
#include "program/reader/literal.hpp"
#include "program/reader/table_reader.hpp"

namespace rondo {
namespace {

// Reads the value of a key that may be left out, and names the key if that fails.
template <class Read, class Value>
void read_if_given(const YamlValue& mapping, std::string_view key, const Read& read, Value& into) {
  if (mapping.find(key) == nullptr) return;
  const YamlValue& value = mapping.at(key);
  into = value.about("key", key, [&] { return read(value); });
}

std::int64_t read_count(const YamlValue& value) { return read_at_least(value, 1); }

double read_share(const YamlValue& value) {
  const double share = read_number(value);
  if (share > 0 && share < 1) return share;
  value.refuse("expected a share of the rows between 0 and 1, such as 0.2, not {}",
               value.describe());
}

// A field that names no file has that of its data set.
TensorSource source_of_field(const YamlValue& declared, const YamlValue& dataset,
                             const std::filesystem::path& folder, const std::string& name) {
  const bool has_own = declared.find("file") != nullptr || dataset.find("file") == nullptr;
  TensorSource source{read_path(has_own ? declared : dataset, "file", folder), {}, name};
  if (declared.find("tensor") != nullptr) source.name = declared.at("tensor").text();
  return source;
}

TensorType row_in_file(const TensorSource& source, const std::stop_token& stop) {
  const TensorType type = TensorReader(stop).type(source);
  if (type.shape.rank() == 0) refuse("\"{}\" has no rows", source.file.string());
  return {type.dtype, Shape(std::span(type.shape.begin() + 1, type.shape.end()))};
}

void read_tensor_field(Field& field, const YamlValue& declared, const std::stop_token& stop) {
  declared.allow_keys({"file", "tensor", "dtype", "shape", "classes"});
  if (declared.find("dtype") == nullptr) field.row = row_in_file(field.source, stop);
  read_if_given(declared, "dtype", read_dtype, field.row.dtype);
  read_if_given(declared, "shape", read_shape, field.row.shape);
  check_size(field.row);
  read_if_given(declared, "classes", read_count, field.classes);
  if (field.classes && !is_integer(field.row.dtype))
    declared.refuse("\"classes\" needs an integer dtype, not {}", name_of(field.row.dtype));
}

}  // namespace

DatasetReader::DatasetReader(const YamlValue& root, const std::filesystem::path& folder,
                             SavedTables saved)
    : folder_(folder), saved_(std::move(saved)), stop_(root.source->attachments->stop()) {
  for (const KeyedValue& entry : root.mapping_at("datasets"))
    entry.value.about("data set", entry.key.text(), [&] { add(entry.key, entry.value); });
}

void DatasetReader::add(const YamlValue& name, const YamlValue& declared) {
  declared.allow_keys({"folder", "file", "fields", "like", "batch", "shuffle_seed", "drop_last",
                       "validation", "missing", "unknown", "separator", "decimal", "header",
                       "encoding"});
  Dataset dataset{.name = std::string(name.text())};
  Text text{&declared, folder_};
  if (declared.find("like") != nullptr) {
    const std::size_t named = find(declared.at("like"));
    const std::size_t whole = datasets_[named].held_out_of.value_or(named);
    dataset.like = datasets_[whole].like.value_or(whole);
    dataset.batch = datasets_[named].batch;
    text.folder = texts_[named].folder;
  } else {
    std::ignore = declared.at("batch");
  }
  names_.add(name);
  if (declared.find("folder") != nullptr) text.folder = read_path(declared, "folder", folder_);
  read_if_given(declared, "batch", read_count, dataset.batch);
  read_if_given(declared, "shuffle_seed", read_integer, dataset.shuffle_seed);
  read_if_given(declared, "drop_last", read_flag, dataset.drop_last);
  if (dataset.like) {
    copy_fields(dataset, text);
  } else {
    read_fields(dataset, text);
  }
  if (!dataset.table) refuse_table_keys(declared);
  datasets_.push_back(std::move(dataset));
  texts_.push_back(std::move(text));
  if (declared.find("validation") == nullptr) return;
  const YamlValue& validation = declared.at("validation");
  validation.about("key", "validation", [&] { add_validation(validation); });
}

void DatasetReader::read_fields(Dataset& dataset, Text& text) const {
  const YamlValue& declared = *text.declared;
  bool has_table = false;
  for (const KeyedValue& entry : declared.at("fields").mapping()) {
    text.field_names.add(entry.key);
    Field& field = dataset.fields.emplace_back();
    field.name = entry.key.text();
    field.origin = entry.key.where();
    entry.value.about("field", field.name, [&] {
      has_table = has_table || is_table_field(entry.value);
      if (is_table_field(entry.value)) return;
      field.source = source_of_field(entry.value, declared, text.folder, field.name);
      read_tensor_field(field, entry.value, stop_);
    });
  }
  if (dataset.fields.empty()) declared.refuse("it has no fields");
  if (has_table) read_table_fields(dataset, declared, text.folder, saved_, stop_);
}

void DatasetReader::copy_fields(Dataset& dataset, Text& text) const {
  const YamlValue& declared = *text.declared;
  const Dataset& model = datasets_[*dataset.like];
  const YamlValue& models_text = *texts_[*dataset.like].declared;
  if (const YamlValue* fields = declared.find("fields"))
    fields->refuse("it takes its fields from \"{}\", so leave \"fields\" out", model.name);
  const bool has_folder = declared.find("folder") != nullptr;
  const bool has_file = declared.find("file") != nullptr;
  if (!has_folder && !has_file) declared.refuse("it needs a \"file\" or a \"folder\" of its own");
  const YamlValue& naming_file = has_file ? declared : models_text;
  dataset.fields = model.fields;
  text.field_names = texts_[*dataset.like].field_names;
  for (Field& field : dataset.fields) {
    const YamlValue& written = *models_text.at("fields").find(field.name);
    field.origin = declared.where();
    field.source = source_of_field(written, naming_file, text.folder, field.name);
    if (written.find("file") == nullptr) continue;
    // Otherwise a model would be tested, unnoticed, on what it was trained on.
    if (!has_folder || std::filesystem::path(written.at("file").text()).is_absolute()) {
      declared.refuse(
          "field \"{}\" of \"{}\" names its own file, so this data set needs a \"folder\" that has "
          "a file of that relative name, or else its own \"fields\" in place of \"like\"",
          field.name, model.name);
    }
  }
  if (model.table) copy_table(dataset, *model.table, declared, models_text);
}

void DatasetReader::add_validation(const YamlValue& declared) {
  const std::size_t whole = datasets_.size() - 1;
  ValidationSplit split;
  std::string_view name = "valid";
  std::int64_t batch = datasets_[whole].batch;
  if (declared.is(YamlValue::Kind::mapping)) {
    declared.allow_keys({"share", "name", "seed", "batch"});
    split.share = read_share(declared.at("share"));
    read_if_given(declared, "seed", read_integer, split.seed);
    read_if_given(declared, "batch", read_count, batch);
    if (declared.find("name") != nullptr) name = declared.at("name").text();
  } else {
    split.share = read_share(declared);
  }
  if (name.empty() || names_.contains(name)) {
    declared.refuse("its rows cannot be called \"{}\"; write {{share: {}, name: OTHER_NAME}}", name,
                    split.share);
  }
  names_.add(name);
  datasets_[whole].validation = split;
  datasets_.push_back({.name = std::string(name),
                       .fields = datasets_[whole].fields,
                       .batch = batch,
                       .held_out_of = whole});
  texts_.push_back(texts_[whole]);
}

}  // namespace rondo
