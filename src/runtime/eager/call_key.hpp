// The key under which a call's plan is cached: its op, its attributes, its placement, its inputs'
// forms, and its source line, since messages give that. A warm call builds no key. It hashes its
// parts where they lie, and compares them with the keys that it finds.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/eager/call_view.hpp"

namespace rondo {

class CallKey {
 public:
  /// Empty for a call that is not to be cached. Of the file's name, only the end is in it.
  [[nodiscard]] static std::optional<std::uint64_t> hash_of(const CallView& call);

  /// For a call that has a hash.
  explicit CallKey(const CallView& call);
  [[nodiscard]] bool matches(const CallView& call) const;

 private:
  std::string op_;
  std::string file_;
  std::size_t line_;
  std::vector<std::string> forms_;
  /// The attributes and the placement. Empty if it has neither.
  std::string settings_;
};

}  // namespace rondo
