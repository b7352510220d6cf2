// Reading the members of a JSON object, such as config.json, by their expected kinds.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "generate/model/problems.hpp"

namespace rondo::generation {

/// A member that is absent or null gives the fallback. One that is of the wrong kind, or that is
/// absent and has no fallback, is noted as a problem, and gives a harmless value.
class Settings {
 public:
  /// Throws unless the file holds a JSON object.
  Settings(const std::filesystem::path& file, Problems& problems);

  [[nodiscard]] bool has(const std::string& key) const { return find(key) != nullptr; }
  [[nodiscard]] bool is_null(const std::string& key) const;
  [[nodiscard]] std::vector<std::string> keys() const;

  [[nodiscard]] bool flag(const std::string& key, bool fallback) const;
  /// A whole number from `least` to `most`.
  [[nodiscard]] std::int64_t count(const std::string& key,
                                   std::optional<std::int64_t> fallback = {},
                                   std::int64_t least = 1, std::int64_t most = INT32_MAX) const;
  /// A number above 0, or with `allows_zero` from 0 up.
  [[nodiscard]] double number(const std::string& key, std::optional<double> fallback = {},
                              bool allows_zero = false) const;
  [[nodiscard]] std::string text(const std::string& key,
                                 const std::optional<std::string>& fallback = {}) const;
  /// `integers` and `texts` take a list, or one element alone.
  [[nodiscard]] std::vector<std::int64_t> integers(const std::string& key) const;
  [[nodiscard]] std::vector<std::string> texts(const std::string& key) const;
  [[nodiscard]] Settings object(const std::string& key) const;

  /// Notes that the member is at fault, as in `config.json: "key" COMPLAINT`.
  void reject(const std::string& key, const std::string& complaint,
              Code code = Code::invalid_argument) const;

 private:
  [[nodiscard]] const nlohmann::json* find(const std::string& key) const;
  [[nodiscard]] std::vector<const nlohmann::json*> elements(const std::string& key) const;
  void reject_kind(const std::string& key, const std::string& wanted) const;

  /// The pointer shares the ownership of the whole document.
  std::shared_ptr<const nlohmann::json> object_;
  std::string file_;
  /// The keys that lead to this object, each with a dot after it.
  std::string parents_;
  Problems* problems_;
};

}  // namespace rondo::generation
