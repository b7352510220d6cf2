// One value of a program file, which knows where it was written and so can take the blame.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/fail.hpp"

namespace rondo {

class Attachments;

/// The text that values came from: a file, or an override of a param.
struct Source {
  std::string name;
  bool has_lines = true;
  /// For a value that stands in for `$name`: which param that is, and where it got its value.
  std::string param;
  /// Whether the value was given in place of the file's, by an override.
  bool is_override = false;
  /// The attachments of the source's Document.
  Attachments* attachments = nullptr;
  /// For an included file: the folder at which its paths start.
  std::optional<std::filesystem::path> folder{};
};

struct KeyedValue;

/// Copies share their contents, which a Document owns. An accessor throws `invalid_argument` if the
/// value is of another kind.
struct YamlValue {
  enum class Kind : std::uint8_t { null, scalar, list, mapping };

  [[nodiscard]] bool is(Kind wanted) const noexcept { return kind == wanted; }

  [[nodiscard]] std::string_view text() const;
  /// `list` and `mapping` take null as empty, which is what remains when every line is commented
  /// out.
  [[nodiscard]] std::span<YamlValue> list() const;
  [[nodiscard]] std::span<KeyedValue> mapping() const;

  /// Null if the mapping has no such key.
  [[nodiscard]] YamlValue* find(std::string_view key) const;
  /// Throws if the mapping has no such key.
  [[nodiscard]] const YamlValue& at(std::string_view key) const;
  /// Empty if the mapping has no such key.
  [[nodiscard]] std::span<YamlValue> list_at(std::string_view key) const;
  [[nodiscard]] std::span<KeyedValue> mapping_at(std::string_view key) const;
  /// Throws if the mapping has any other key.
  void allow_keys(std::initializer_list<std::string_view> keys) const;

  /// As `train.yaml:14:5`.
  [[nodiscard]] std::string where() const;
  /// As `a list`, or a scalar's text in quotes, cut short if it is long.
  [[nodiscard]] std::string describe() const;

  [[noreturn]] void blame(Code code, const std::string& problem) const;
  template <class... Arguments>
  [[noreturn]] void fail(Code code, fmt::format_string<Arguments...> format,
                         Arguments&&... arguments) const {
    blame(code, fmt::format(format, std::forward<Arguments>(arguments)...));
  }
  template <class... Arguments>
  [[noreturn]] void refuse(fmt::format_string<Arguments...> format,
                           Arguments&&... arguments) const {
    fail(Code::invalid_argument, format, std::forward<Arguments>(arguments)...);
  }

  /// Runs `action`. An Error from it gains `noun "name"` as its subject, unless `noun` is empty,
  /// and this value's place, unless it has a place already.
  template <class Action>
  decltype(auto) about(std::string_view noun, std::string_view name, const Action& action) const {
    try {
      return action();
    } catch (const Error& error) {
      rethrow(error, noun, name);
    }
  }
  template <class Action>
  decltype(auto) here(const Action& action) const {
    return about({}, {}, action);
  }
  [[noreturn]] void rethrow(const Error& error, std::string_view noun, std::string_view name) const;

  const Source* source = nullptr;
  /// `size` letters, Values or KeyedValues.
  void* contents = nullptr;
  std::uint32_t size = 0;
  std::uint32_t line = 0;
  std::uint32_t column = 0;
  Kind kind = Kind::null;
  /// Whether a leading `$` has been dealt with, and is now plain text.
  bool is_literal = false;
};

struct KeyedValue {
  YamlValue key;
  YamlValue value;
};

}  // namespace rondo
