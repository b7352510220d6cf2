// Comparing names as people type them.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace rondo {

/// ASCII letters only, whatever the locale.
std::string lower_case(std::string_view text);
bool equal_in_any_case(std::string_view left, std::string_view right) noexcept;

/// As `1 input` or `2 inputs`.
std::string counted(std::size_t count, std::string_view noun);

/// Finds, among the names offered to it, the one nearest to a name that was not found. A name is
/// near if it differs by a slip or two, by letter case and underscores, or is a clear part of the
/// other.
class NearestName {
 public:
  explicit NearestName(std::string_view wanted);

  void offer(std::string_view name);

  /// `; did you mean "name"?` if a name is near. Otherwise `; the choices are "a" and "b"` if few
  /// were offered, or nothing.
  [[nodiscard]] std::string suggestion() const;

 private:
  std::string wanted_;
  std::string nearest_;
  std::size_t distance_ = std::string::npos;
};

}  // namespace rondo
