#include "program/reader/table_reader.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/text.hpp"
#include "files/table/cells.hpp"
#include "files/table/table.hpp"
#include "files/unicode.hpp"
#include "program/reader/attachments.hpp"
#include "program/reader/literal.hpp"

namespace rondo {
namespace {

// One name stands for a list of it, and a mapping for its keys.
std::vector<YamlValue> column_list(const YamlValue& field, std::string_view key) {
  const YamlValue* value = field.find(key);
  if (value != nullptr && value->is(YamlValue::Kind::scalar)) return {*value};
  std::vector<YamlValue> names;
  if (value != nullptr && value->is(YamlValue::Kind::mapping) && key == "one_hot") {
    for (const KeyedValue& entry : value->mapping()) names.push_back(entry.key);
  } else {
    names.assign(field.list_at(key).begin(), field.list_at(key).end());
  }
  return names;
}

char read_separator(const YamlValue& value) {
  const std::string_view text = value.text();
  if (text == "tab" || text == "\\t") return '\t';
  if (text.size() == 1 && text.find_first_of("\"\r\n") == std::string_view::npos) return text[0];
  value.refuse("the separator is one character, such as \";\", or tab, not {}", value.describe());
}

void read_csv_keys(const YamlValue& declared, CsvFile& file) {
  if (declared.find("separator") != nullptr)
    file.separator = read_separator(declared.at("separator"));
  if (declared.find("header") != nullptr) file.has_header = read_flag(declared.at("header"));
  if (declared.find("encoding") != nullptr) file.encoding = declared.at("encoding").text();
  if (declared.find("decimal") == nullptr) return;
  const YamlValue& mark = declared.at("decimal");
  if (mark.text() != "." && mark.text() != ",")
    mark.refuse("the decimal mark is \".\" or \",\", in quotes, not {}", mark.describe());
  file.decimal = mark.text()[0];
}

void read_missing(const YamlValue& owner, TableField& field) {
  if (owner.find("missing") == nullptr || field.is_text) return;
  const YamlValue& value = owner.at("missing");
  if (equal_in_any_case(value.text(), "error")) {
    field.missing = MissingValues::refuse;
  } else if (equal_in_any_case(value.text(), "drop")) {
    field.missing = MissingValues::drop;
  } else if (equal_in_any_case(value.text(), "mean")) {
    field.missing = MissingValues::mean;
  } else {
    const std::optional<CellNumber> number = parse_cell_number(value.text(), '.');
    if (!number || !std::isfinite(static_cast<float>(number->value)))
      value.refuse("\"missing\" is error, drop, mean or a number, not {}", value.describe());
    field.missing = MissingValues::fill;
    field.fill = number->value;
  }
}

// A target that was filled in would be trained on, and tested on, as if it had been measured.
void read_missing_of_dataset(const YamlValue& declared, TableField& field) {
  read_missing(declared, field);
  if (field.may_be_target && field.missing != MissingValues::drop)
    field.missing = MissingValues::refuse;
}

void read_unknown(const YamlValue& declared, TableField& field) {
  if (declared.find("unknown") != nullptr)
    field.takes_unknown_values = read_choice(declared.at("unknown"), {"error", "zeros"}) == 1;
}

const TableColumn* saved_column(const TableField& saved, const TableColumn& column) {
  const auto same =
      std::ranges::find(saved.columns, folded_text(column.name),
                        [](const TableColumn& each) { return folded_text(each.name); });
  return same != saved.columns.end() ? &*same : nullptr;
}

// How a field differs from one that weights were trained with. Empty if it does not.
std::string difference_from_saved(const TableField& field, const TableField& saved) {
  for (const TableColumn& column : field.columns) {
    const TableColumn* const same = saved_column(saved, column);
    if (same == nullptr) return "without the column " + quote_cell(column.name);
    if (same->has_classes != column.has_classes ||
        (!column.classes.empty() && column.classes != same->classes))
      return "with other classes for " + quote_cell(column.name);
  }
  if (field.columns.size() != saved.columns.size()) return "with further columns in this field";
  return field.is_label != saved.is_label || field.is_standardized != saved.is_standardized
             ? "with another \"standardize\", or another kind of field"
             : "";
}

// A field is known by its name, or else by its columns, whatever its data set is called.
void adopt_saved_columns(TableField& field, const SavedTables::key_type& names,
                         const SavedTables& tables) {
  std::vector<const TableField*> found;
  const auto look_for = [&](const auto& matches) {
    if (!found.empty()) return;
    for (const auto& [its_names, saved] : tables) {
      if (matches(its_names, saved)) found.push_back(&saved);
    }
  };
  look_for([&](auto& its_names, auto&) { return its_names == names; });
  look_for([&](auto& its_names, auto&) { return its_names.second == names.second; });
  look_for([&](auto&, auto& saved) { return difference_from_saved(field, saved).empty(); });
  if (found.empty()) return;
  if (found.size() > 1)
    refuse(
        "the \"weights\" have several such fields; name the data set and the field as in training");
  if (const std::string how = difference_from_saved(field, *found[0]); !how.empty()) {
    refuse(
        "the \"weights\" were trained {}; declare the field as it was, or for a new layer, "
        "give the field and the layer new names",
        how);
  }
  field.columns = found[0]->columns;
  field.is_fitted = true;
}

std::vector<std::string> read_classes(const YamlValue& value) {
  std::vector<std::string> classes;
  if (value.is(YamlValue::Kind::scalar)) {
    constexpr std::int64_t most = 1 << 20;
    const std::int64_t count = read_at_least(value, 1);
    if (count > most) value.refuse("{} classes are past the limit of {}", count, most);
    for (std::int64_t each = 0; each < count; ++each) classes.push_back(std::to_string(each));
    return classes;
  }
  std::set<std::string> seen;
  for (const YamlValue& name : value.list()) {
    classes.push_back(class_name_of(name.text()));
    if (!seen.insert(classes.back()).second)
      name.refuse("the class {} is repeated", name.describe());
  }
  if (classes.empty()) value.refuse("the list of classes is empty");
  return classes;
}

class TableFieldReader {
 public:
  TableFieldReader(const YamlValue& declared, const CsvFile& file, const std::stop_token& stop)
      : declared_(declared), file_(file), stop_(stop) {
    std::vector<std::string> wanted;
    for (const KeyedValue& entry : declared.at("fields").mapping()) {
      for (const std::string_view key : {"column", "text", "columns", "except", "one_hot"}) {
        for (const YamlValue& name : column_list(entry.value, key))
          wanted.emplace_back(name.text());
      }
    }
    layout_ = declared.at("file").here([&] { return read_table_layout(file, wanted, stop); });
  }

  [[nodiscard]] bool has_header() const noexcept { return layout_.has_header; }

  [[nodiscard]] TableField read(const YamlValue& written, const SavedTables::key_type& names,
                                const SavedTables& saved) const {
    if (written.find("text") != nullptr) {
      written.allow_keys({"text"});
      return {{{layout_.names[place_of(written.at("text"))], true}}, true, true};
    }
    TableField field = written.find("column") != nullptr ? read_label(written) : read_row(written);
    written.here([&] { adopt_saved_columns(field, names, saved); });
    if (!field.is_label) find_one_hot_classes(file_, layout_, field, stop_);
    read_unknown(declared_, field);
    return field;
  }

 private:
  [[nodiscard]] std::size_t place_of(const YamlValue& name) const {
    return name.here([&] { return find_table_column(file_, layout_, std::string(name.text())); });
  }

  [[nodiscard]] TableField read_label(const YamlValue& written) const {
    for (const std::string_view key : {"columns", "except", "standardize", "one_hot", "dtype"}) {
      if (written.find(key) == nullptr) continue;
      written.refuse(
          "\"column\" gives a class label, which has no \"{}\"; for numbers write \"columns\"",
          key);
    }
    written.allow_keys({"column", "classes", "missing"});
    TableColumn column{layout_.names[place_of(written.at("column"))], true};
    if (written.find("classes") != nullptr) column.classes = read_classes(written.at("classes"));
    return {.columns = {std::move(column)}, .is_label = true};
  }

  [[nodiscard]] TableField read_row(const YamlValue& written) const {
    written.allow_keys({"columns", "except", "standardize", "one_hot", "missing"});
    const bool is_listed = written.find("columns") != nullptr;
    if (is_listed && written.find("except") != nullptr)
      written.refuse("it has both \"columns\" and \"except\"; give one");
    const std::vector<std::size_t> places = is_listed ? listed(written) : all_but_listed(written);
    if (places.empty()) written.refuse("it has no columns");
    TableField field;
    for (const std::size_t place : places) field.columns.push_back({layout_.names[place]});
    if (written.find("standardize") != nullptr)
      field.is_standardized = read_flag(written.at("standardize"));
    for (const YamlValue& name : column_list(written, "one_hot")) {
      const auto found = std::ranges::find(places, place_of(name));
      if (found == places.end()) name.refuse("{} is not one of its columns", name.describe());
      TableColumn& column = field.columns[static_cast<std::size_t>(found - places.begin())];
      column.has_classes = true;
      const YamlValue& all = written.at("one_hot");
      if (all.is(YamlValue::Kind::mapping) && !all.find(name.text())->is(YamlValue::Kind::null))
        column.classes = read_classes(all.at(name.text()));
    }
    return field;
  }

  [[nodiscard]] std::vector<std::size_t> listed(const YamlValue& written) const {
    std::vector<std::size_t> places;
    for (const YamlValue& name : column_list(written, "columns")) places.push_back(place_of(name));
    return places;
  }

  [[nodiscard]] std::vector<std::size_t> all_but_listed(const YamlValue& written) const {
    std::set<std::size_t> left_out;
    for (const YamlValue& name : column_list(written, "except")) left_out.insert(place_of(name));
    // A model that is given its target among its inputs trains well, and learns nothing.
    for (const KeyedValue& other : declared_.at("fields").mapping()) {
      for (const std::string_view key : {"column", "text", "columns"}) {
        for (const YamlValue& name : column_list(other.value, key)) {
          if (left_out.contains(place_of(name))) continue;
          written.refuse(
              "it would hold the column {} of field {} too; add that to \"except\", or if that is "
              "meant, list the \"columns\"",
              name.describe(), other.key.describe());
        }
      }
    }
    std::vector<std::size_t> places;
    for (std::size_t place = 0; place < layout_.names.size(); ++place) {
      const std::string& name = layout_.names[place];
      if (!name.empty() && !left_out.contains(place))
        places.push_back(find_table_column(file_, layout_, name));
    }
    return places;
  }

  const YamlValue& declared_;
  const CsvFile& file_;
  const std::stop_token& stop_;
  CsvLayout layout_;
};

}  // namespace

bool is_table_field(const YamlValue& field) {
  return field.find("column") != nullptr || field.find("columns") != nullptr ||
         field.find("except") != nullptr || field.find("text") != nullptr;
}

void read_table_fields(Dataset& dataset, const YamlValue& declared,
                       const std::filesystem::path& folder, const SavedTables& saved,
                       const std::stop_token& stop) {
  if (declared.find("file") == nullptr)
    declared.refuse("its fields take columns, so the data set needs the table as its \"file\"");
  CsvFile file{read_path(declared, "file", folder)};
  read_csv_keys(declared, file);
  const TableFieldReader reader(declared, file, stop);
  for (Field& field : dataset.fields) {
    const YamlValue& written = *declared.at("fields").find(field.name);
    if (!is_table_field(written)) continue;
    field.table = written.about("field", field.name, [&] {
      return reader.read(written, {dataset.name, field.name}, saved);
    });
    field.source.file = file.path;
    field.row = field.table->is_label ? TensorType{DType::i64, {}}
                                      : TensorType{DType::f32, {field.table->width()}};
  }
  const auto has_numbers = [](const Field& field) { return field.table && !field.table->is_label; };
  const bool has_several = std::ranges::count_if(dataset.fields, has_numbers) > 1;
  for (Field& field : dataset.fields) {
    if (!field.table) continue;
    const YamlValue& written = *declared.at("fields").find(field.name);
    field.table->may_be_target = has_several && written.find("columns") != nullptr;
    read_missing_of_dataset(declared, *field.table);
    written.about("field", field.name, [&] { read_missing(written, *field.table); });
  }
  // The rows are read by other names than the header was found by, if fields have "except".
  file.has_header = reader.has_header();
  dataset.table = std::move(file);
}

void copy_table(Dataset& dataset, CsvFile model, const YamlValue& declared,
                const YamlValue& models_text) {
  dataset.table = std::move(model);
  read_csv_keys(declared, *dataset.table);
  for (Field& field : dataset.fields) {
    if (!field.table) continue;
    dataset.table->path = field.source.file;
    // Predictions would no longer line up with the file's rows, so dropping must be asked for.
    if (field.table->missing == MissingValues::drop) field.table->missing = MissingValues::refuse;
    const YamlValue& written = *models_text.at("fields").find(field.name);
    if (written.find("missing") == nullptr || field.table->missing == MissingValues::refuse)
      read_missing_of_dataset(declared, *field.table);
    read_unknown(declared, *field.table);
  }
}

void refuse_table_keys(const YamlValue& declared) {
  for (const std::string_view key :
       {"missing", "unknown", "separator", "decimal", "header", "encoding"}) {
    if (const YamlValue* value = declared.find(key))
      value->refuse("\"{}\" is for a table, but no field has \"column\" or \"columns\"", key);
  }
}

}  // namespace rondo
