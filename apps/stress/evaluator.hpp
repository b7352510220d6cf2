// The serial evaluator: the value that each cell has, if it has any.
//
// Who meets whom is settled at submission, so a failure takes values away but never changes one.
// Variables are the exception: a failed run may or may not have written them. There the evaluator
// takes the run's message at its word, and a message that lies shows as a wrong value later.
#pragma once

#include <optional>
#include <vector>

#include "ledger.hpp"
#include "value.hpp"

namespace rondo::stress {

struct Evaluation {
  /// By cell. One that fails or waits for ever has none, and nor have those that need it.
  std::vector<std::optional<Value>> values;
  /// By cell: whether it meets a variable that only some members updated.
  std::vector<bool> finds_uneven;
  /// By cell: whether it meets a variable whose last writer made only some of its writes.
  std::vector<bool> finds_torn;
  /// By instance: whether its members all come, and disagree.
  std::vector<bool> mismatched;
};

Evaluation evaluate(const Ledger& ledger);

}  // namespace rondo::stress
