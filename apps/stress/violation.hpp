// A promise of the runtime's that a trial found broken.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace rondo::stress {

class Violation : public std::runtime_error {
 public:
  /// `kind` must be a literal.
  Violation(std::string_view kind, const std::string& detail)
      : std::runtime_error(std::string(kind) + ": " + detail), kind_(kind) {}

  /// A few fixed words, such as "wrong result". Shrinking keeps to one kind.
  [[nodiscard]] std::string_view kind() const noexcept { return kind_; }

 private:
  std::string_view kind_;
};

}  // namespace rondo::stress
