// Which line of the user's Python has made a call.
#pragma once

#include <string>

#include "module.hpp"

namespace rondo::python {

struct PythonSite {
  /// The file's name, without its folder.
  std::string file;
  int line = 0;
  /// As `train.py:14`.
  std::string text;
};

/// The innermost frame outside the files that `_core.hide_from_sites` was given, or else the
/// outermost. The caller holds the GIL, and the result lasts until Python's code runs again.
const PythonSite& caller_site();

}  // namespace rondo::python
