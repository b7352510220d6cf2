// yaml-cpp's syntax errors, put in terms of what to do about them.
#pragma once

#include <yaml-cpp/exceptions.h>

#include <string>
#include <string_view>

namespace rondo {

/// `text` is what was being parsed.
std::string explain_syntax(const YAML::Exception& error, std::string_view text);

}  // namespace rondo
