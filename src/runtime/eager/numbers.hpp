// Plain numbers as values, as the 1 in `x + 1`.
#pragma once

#include <array>
#include <cstddef>
#include <memory>

#include "core/spin_lock.hpp"

namespace rondo {

class Form;
struct ValueData;

/// The last few numbers that stood beside values of one form, since a loop mostly repeats them.
/// Safe from any thread.
class RecentNumbers {
 public:
  /// The number, with the dtype and the placement of `like`, whose form has this object. Throws if
  /// that dtype cannot hold it. While a function is traced, each is a value of its own.
  [[nodiscard]] std::shared_ptr<const ValueData> value_of(long double number,
                                                          const ValueData& like);

 private:
  struct Entry {
    long double number = 0;
    std::shared_ptr<const ValueData> value;
  };

  [[nodiscard]] std::shared_ptr<const ValueData> add(long double number, const ValueData& like);

  SpinLock lock_{};
  std::array<Entry, 4> entries_;
  std::size_t added_ = 0;
  /// The form of all the numbers.
  std::shared_ptr<const Form> form_;
};

}  // namespace rondo
