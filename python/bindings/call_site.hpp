// The user's line of Python, as the site of an eager call.
#pragma once

#include <cstddef>

#include "rondo/value.hpp"
#include "sites.hpp"

namespace rondo::python {

/// A call site has its own copy of the file's name, so the call may release the GIL.
class CallSite {
 public:
  CallSite() { site.source = {line_.file, static_cast<std::size_t>(line_.line)}; }
  CallSite(const CallSite&) = delete;
  CallSite& operator=(const CallSite&) = delete;
  ~CallSite() = default;

  Site site;

 private:
  PythonSite line_ = caller_site();
};

}  // namespace rondo::python
