// Turning a file's bytes into text that yaml-cpp reads as YAML says.
#pragma once

#include <string>
#include <string_view>

#include "program/yaml_value.hpp"

namespace rondo {

/// UTF-8 in which only a line feed ends a line. `place` is the file's start, and takes the blame
/// for bytes that are no text, and for a comment whose end is in doubt.
std::string yaml_text(std::string_view bytes, YamlValue place);

}  // namespace rondo
