// A scenario's *story*: its events, a line each, which a failure prints in place of a file.
#pragma once

#include <string>

#include "violation.hpp"

namespace rondo::stress {

inline Violation with_story(const Violation& violation, const std::string& story) {
  constexpr std::string_view separator = ": ";
  const std::string detail = violation.what() + violation.kind().size() + separator.size();
  return {violation.kind(), detail + story};
}

}  // namespace rondo::stress
