// The errors with which a run may fail of its own accord, and not by way of a partner.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "evaluator.hpp"

namespace rondo::stress {

struct Cause {
  /// For the table of coverage.
  std::string_view name;
  Code code = Code::ok;
  /// A part of the message.
  std::string words;

  [[nodiscard]] bool explains(const Status& status) const noexcept {
    return status.code() == code && status.message().find(words) != std::string::npos;
  }
};

/// By run.
std::vector<std::vector<Cause>> possible_causes(const Ledger& ledger, const Evaluation& evaluation);

}  // namespace rondo::stress
