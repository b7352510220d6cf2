#include "sites.hpp"

#include <fmt/format.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

namespace rondo::python {
namespace {

constexpr std::size_t most_known_codes = 4096;

/// Finding a line's number means decoding a table, so what is known of each function is kept.
struct KnownCode {
  /// Held, so that no other code takes its address.
  nb::object code;
  std::string file;
  bool is_hidden = false;
  std::unordered_map<int, PythonSite> by_instruction;
};

struct KnownSites {
  std::vector<std::string> hidden_prefixes;
  std::unordered_map<PyObject*, KnownCode> codes;
};

// The table is never freed, since static objects outlast the interpreter.
KnownSites& known_sites() {
  static KnownSites* const known = std::make_unique<KnownSites>().release();
  return *known;
}

KnownCode& code_of(PyFrameObject* frame) {
  KnownSites& known = known_sites();
  nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  if (const auto found = known.codes.find(code.ptr()); found != known.codes.end())
    return found->second;
  const nb::bytes encoded(code.attr("co_filename").attr("encode")("utf-8", "replace"));
  const std::string path = encoded.c_str();
  const bool is_hidden = std::ranges::any_of(
      known.hidden_prefixes, [&](const std::string& prefix) { return path.starts_with(prefix); });
  if (known.codes.size() >= most_known_codes) std::exchange(known.codes, {}).clear();
  KnownCode& made = known.codes[code.ptr()];
  made = {std::move(code), path.substr(path.rfind('/') + 1), is_hidden, {}};
  return made;
}

PyFrameObject* frame_in(const nb::object& object) noexcept {
  return reinterpret_cast<PyFrameObject*>(object.ptr());
}

}  // namespace

const PythonSite& caller_site() {
  static const PythonSite nowhere;
  nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  if (!frame.is_valid()) return nowhere;
  while (code_of(frame_in(frame)).is_hidden) {
    PyFrameObject* const outer = PyFrame_GetBack(frame_in(frame));
    if (outer == nullptr) break;
    frame = nb::steal(reinterpret_cast<PyObject*>(outer));
  }
  KnownCode& code = code_of(frame_in(frame));
  PythonSite& site = code.by_instruction[PyFrame_GetLasti(frame_in(frame))];
  if (site.text.empty()) {
    const int line = PyFrame_GetLineNumber(frame_in(frame));
    site = {code.file, line, fmt::format("{}:{}", code.file, line)};
  }
  return site;
}

void bind_sites(nb::module_& module) {
  using namespace nb::literals;
  module.def("caller_site", [] { return caller_site().text; });
  module.def(
      "hide_from_sites",
      [](std::string prefix) {
        known_sites().hidden_prefixes.push_back(std::move(prefix));
        std::exchange(known_sites().codes, {}).clear();
      },
      "prefix"_a);
}

}  // namespace rondo::python
