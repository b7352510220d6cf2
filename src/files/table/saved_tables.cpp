#include "files/table/saved_tables.hpp"

#include <nlohmann/json.hpp>
#include <set>

#include "files/safetensors.hpp"

namespace rondo {

std::string saved_tables_text(const SavedTables& tables) {
  nlohmann::json json = nlohmann::json::object();
  for (const auto& [names, field] : tables) {
    nlohmann::json& saved = json[names.first][names.second] = {
        {"label", field.is_label}, {"standardize", field.is_standardized}};
    for (const TableColumn& column : field.columns) {
      saved["columns"].push_back({{"name", column.name},
                                  {"classes", column.classes},
                                  {"mean", column.mean},
                                  {"subtract", column.center},
                                  {"divide_by", column.spread}});
    }
  }
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

SavedTables read_saved_tables(const std::filesystem::path& weights) try {
  if (weights.extension() == ".npz") return {};
  const SafetensorsReader reader(weights);
  const auto text = reader.metadata().find(saved_tables_key);
  if (text == reader.metadata().end()) return {};
  const nlohmann::json json = nlohmann::json::parse(text->second);
  SavedTables tables;
  for (const auto& dataset : json.items()) {
    for (const auto& saved : dataset.value().items()) {
      TableField& field = tables[{dataset.key(), saved.key()}];
      field.is_fitted = true;
      saved.value().at("label").get_to(field.is_label);
      saved.value().at("standardize").get_to(field.is_standardized);
      for (const nlohmann::json& each : saved.value().at("columns")) {
        TableColumn& column = field.columns.emplace_back();
        each.at("name").get_to(column.name);
        column.has_classes = !each.at("classes").get_to(column.classes).empty();
        each.at("mean").get_to(column.mean);
        each.at("subtract").get_to(column.center);
        each.at("divide_by").get_to(column.spread);
        const std::set<std::string> distinct(column.classes.begin(), column.classes.end());
        if (column.spread > 0 && distinct.size() == column.classes.size()) continue;
        refuse(
            "the {} of \"{}\" is malformed: column \"{}\" repeats a class, or has no positive "
            "\"divide_by\"",
            saved_tables_key, weights.string(), column.name);
      }
    }
  }
  return tables;
} catch (const nlohmann::json::exception& error) {
  refuse("the {} of \"{}\" is malformed: {:.200}", saved_tables_key, weights.string(),
         error.what());
}

}  // namespace rondo
