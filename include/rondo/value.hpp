// What eager ops take and give: a tensor on a device, or one on each member of a group, which may
// still be being computed.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "rondo/attributes.hpp"
#include "rondo/capture.hpp"
#include "rondo/device.hpp"
#include "rondo/export.h"
#include "rondo/future.hpp"
#include "rondo/tensor.hpp"

namespace rondo {

class Handler;
class Runtime;
struct ValueData;

/// Immutable, cheap to copy, and safe to share among threads. It belongs to one runtime, and can
/// still be read after that has ended. Dropping it does not stop the work behind it.
class RONDO_API Value {
 public:
  /// No value at all. Any use of it is `invalid_argument`.
  Value() noexcept = default;
  Value(const Value& other) noexcept : data_(other.data_) { other.note_use(); }
  Value(Value&& other) noexcept : data_(std::move(other.data_)) { other.watch_.reset(); }
  Value& operator=(Value other) noexcept {
    if (data_ != other.data_) watch_.reset();
    data_.swap(other.data_);
    return *this;
  }
  ~Value() = default;

  [[nodiscard]] bool has_value() const noexcept {
    note_use();
    return data_ != nullptr;
  }

  /// `placement` and `type` never wait. An extent that depends on data is `unknown_extent`.
  [[nodiscard]] const Placement& placement() const;
  [[nodiscard]] const TensorType& type(std::size_t rank = 0) const;

  /// The components, in rank order, or the first failure among the ops that led to them. A cancel
  /// stops the op that gives this value. Those on a GPU are copied to the host.
  [[nodiscard]] Future<Tensors> future() const;
  /// The components, in rank order, or the first failure among the ops that led to them. Components
  /// on a GPU stay there.
  [[nodiscard]] Future<Tensors> future_on_gpu() const;

  /// Waits, and gives the only component, or that of one rank. Throws the failure of an op that led
  /// to the value.
  [[nodiscard]] Tensor get() const;
  [[nodiscard]] Tensor get(std::size_t rank) const;

 private:
  friend struct ValueData;

  /// Tells the function that this thread is tracing, if any, that its body uses this object.
  void note_use() const noexcept;

  std::shared_ptr<const ValueData> data_;
  detail::CaptureWatch watch_;
};

using Values = std::vector<Value>;

/// Where a call was written. Its messages start with this.
struct SourceLine {
  /// The text must last as long as the call.
  std::string_view file{};
  std::size_t line = 0;
};

/// The last argument of every op. It notes the caller's line, and may give this one call a
/// placement or a handler, as in `matmul(x, w, cpu(1))`.
struct Site {
  using Here = std::source_location;

  Site(Here here = Here::current()) noexcept : source{here.file_name(), here.line()} {}
  Site(Handler& sees_it, Here here = Here::current()) noexcept : Site(here) { handler = &sees_it; }
  template <class Where>
    requires std::is_convertible_v<const Where&, Placement>
  Site(const Where& where, Here here = Here::current()) noexcept : Site(here) {
    placement = where;
  }

  SourceLine source;
  std::optional<Placement> placement;
  Handler* handler = nullptr;
};

/// Calls any op of the runtime's registry, a user's too, and gives its results at once. What is
/// wrong with the call itself, such as shapes that do not fit, is thrown here; a failure while it
/// runs comes through the values. An op is placed as a graph's node is.
RONDO_API Values call_op(std::string op, Values inputs, Attributes attributes = {},
                         const Site& site = {});
/// For an op that has no inputs to name the runtime.
RONDO_API Values call_op(Runtime& runtime, std::string op, Values inputs = {},
                         Attributes attributes = {}, const Site& site = {});

}  // namespace rondo
