#include "program/checkpoint/nan_guard.hpp"

#include <cmath>

#include "core/fail.hpp"
#include "program/checkpoint/checkpoint_file.hpp"

namespace rondo {
namespace {

bool had_only_numbers(CheckpointFile& file, const std::string& name) {
  const auto saved = file.state().variables.find(name);
  if (saved == file.state().variables.end() || saved->second.copies.empty()) return false;
  const Copies& copies = saved->second.copies;
  bool has_nan = false;
  for (std::size_t copy = 0; copy < copies.size() && !has_nan; ++copy) {
    const DType dtype = copies[copy].dtype();
    file.read_bytes(copy_name(name, copy, copies.size()), [&](std::span<const std::byte> block) {
      const auto count = static_cast<std::int64_t>(block.size() / size_of(dtype));
      has_nan = has_nan || holds_nan(Tensor::borrow(block.data(), dtype, {count}));
    });
  }
  return !has_nan;
}

}  // namespace

bool holds_nan(const Tensor& tensor) {
  return visit_dtype(tensor.dtype(), [&]<class T>(std::type_identity<T>) {
    // With no early exit, the loop is vectorised.
    int found = 0;
    if constexpr (is_float(dtype_of<T>)) {
      using Plain = std::conditional_t<std::is_arithmetic_v<T>, T, float>;
      for (const T each : tensor.elements<T>())
        found |= std::isnan(static_cast<Plain>(each)) ? 1 : 0;
    }
    return found != 0;
  });
}

void check_no_new_nan(const std::filesystem::path& path,
                      const std::set<std::string>& with_nan) try {
  if (with_nan.empty()) return;
  CheckpointFile last(path);
  for (const std::string& name : with_nan) {
    if (!had_only_numbers(last, name)) continue;
    fail(Code::failed_precondition,
         "variable \"{}\" has turned NaN since the last checkpoint, so \"{}\" is left as it was; "
         "mend the cause, such as too high a rate, and go on from that file",
         name, path.string());
  }
} catch (const Error& error) {
  // A file that is missing, or is no checkpoint, has nothing to keep.
  if (error.code() != Code::not_found && error.code() != Code::invalid_argument) throw;
}

}  // namespace rondo
