// How long a variable lives. A cache may hold it through an *unheld* copy, which keeps the variable
// usable, and is told to let go when the host's last copy has gone.
#pragma once

#include <memory>

#include "core/drop_notice.hpp"
#include "rondo/variable.hpp"

namespace rondo {

class VariableLifetime {
 public:
  /// Equal to the variable, but not counted by `on_last_held`.
  [[nodiscard]] static Variable unheld(const Variable& variable);
  /// Null if only unheld copies are left.
  [[nodiscard]] static std::shared_ptr<const DropNotice> on_last_held(const Variable& variable);
  /// For the last copy of either kind.
  [[nodiscard]] static const DropNotice& on_last(const Variable& variable) noexcept;
};

}  // namespace rondo
